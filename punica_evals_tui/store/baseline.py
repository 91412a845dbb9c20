"""`baseline.json`: all that a comparison needs, since run records are not in git."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, TypeVar

from pydantic import Field, SkipValidation
from typing_extensions import TypedDict

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, bad
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.jsontext import is_number, readable
from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.store.versions import VERSION, require_version
from punica_evals_tui.workspace import evals_yaml, git
from punica_evals_tui.workspace.disk import File, editing, write_atomically
from punica_evals_tui.workspace.yamlfile import parse_yaml

_FORCE = "To replace it with a run of yours, use `punica-evals baseline --force`."
_CONFLICT_MARK = re.compile(r"^(?:<{7}|>{7})", re.MULTILINE)
_MOST_SHARED = 10_000
_NO_MEANS: Mapping[str, float] = {}

# One suite's entry as the file has it, except that each case is a CaseEntry.
Entry = Mapping[str, object]
Value = TypeVar("Value")


class CaseEntry(NamedTuple):
    """The hashes of a case's input and expectation, and its mean of each metric."""

    input: str
    expect: str
    means: dict[str, float]
    # For a case that a pinned baseline took in later: the run that its means are from.
    run_id: str | None = None

    def to_json(self) -> dict[str, object]:
        fields: dict[str, object] = {"input": self.input, "expect": self.expect, "means": self.means}
        if self.run_id:
            fields["runId"] = self.run_id
        return fields


class SharedMeans:
    """Most cases of a large suite have the same few means, so equal ones are kept as one object."""

    def __init__(self) -> None:
        self._known: dict[tuple[tuple[str, float], ...], dict[str, float]] = {}

    def one_copy_of(self, means: dict[str, float]) -> dict[str, float]:
        if len(self._known) >= _MOST_SHARED:
            return means
        return self._known.setdefault(tuple(means.items()), means)


def parse_json(text: str) -> object:
    """Each case becomes a CaseEntry as soon as it is read, which takes far less memory. Raises ValueError."""
    shared = SharedMeans()

    def read(found: dict[str, object]) -> object:
        match found:
            case {"input": str(asked), "expect": str(expect), "means": dict(means)} if all(
                map(is_number, means.values())
            ):
                run_id = found.get("runId")
                return CaseEntry(asked, expect, shared.one_copy_of(means), run_id if isinstance(run_id, str) else None)
        return found

    return json.loads(text, object_hook=read)


class MetricEntry(TypedDict):
    """A metric's mean over the suite, and the number of scores behind it."""

    mean: float
    n: int


class Baseline(Record):
    """One suite's entry."""

    run_id: str
    started_at: str
    # Whether the run passed the gate. None where that isn't known.
    passed: bool | None = Field(None, alias="pass")
    # The suite had noRegression, so a merge never picks between this entry and another.
    pinned: bool = False
    samples: int = 1
    target: JsonObject = Field(default_factory=dict)
    # The models that answered, as their servers name them. Empty where that isn't known.
    models: list[str] = Field(default_factory=list)
    engines: dict[str, JsonObject] = Field(default_factory=dict)
    metrics: dict[str, MetricEntry]
    engine_settings: dict[str, JsonObject] = Field(default_factory=dict)
    # The run whose place this one took, where it was measurably worse than that.
    worse_than: str | None = None
    cases: SkipValidation[dict[str, CaseEntry]]

    @classmethod
    def from_entry(cls, entry: object) -> "Baseline":
        """Raises ValueError."""
        baseline = cls.model_validate(entry)
        if not isinstance(baseline.cases, dict) or not all(isinstance(c, CaseEntry) for c in baseline.cases.values()):
            raise ValueError("a case lacks its hashes or its means")
        return baseline

    def to_entry(self) -> Entry:
        empty = {name for name in ("pinned", "models", "engine_settings") if not getattr(self, name)}
        fields = self.model_dump(by_alias=True, exclude={"cases", *empty})
        return {key: value for key, value in fields.items() if value is not None} | {"cases": self.cases}

    def to_bytes(self) -> bytearray:
        """`parse_entry` reads it."""
        return _encoded(render_entry(self.to_entry()))

    def paired_means(self, case: Case) -> Mapping[str, float]:
        """Empty where the case is new, or was edited."""
        old = self.cases.get(case.id)
        return old.means if old and (old.input, old.expect) == (case.input_hash, case.expect_hash) else _NO_MEANS

    def cases_with(self, metric: str) -> int:
        return self._cases_by_metric[metric]

    @cached_property
    def _cases_by_metric(self) -> Counter[str]:
        return Counter(metric for case in self.cases.values() for metric in case.means)

    def run_of(self, case_id: str) -> str:
        case = self.cases.get(case_id)
        return case.run_id if case and case.run_id else self.run_id

    def with_cases(self, taken: Mapping[str, CaseEntry]) -> "Baseline":
        """Pinned, with those cases taken in, and each metric's mean over all its cases."""
        cases, means = self.cases | dict(taken), defaultdict(list)
        for case in cases.values():
            for name, mean in case.means.items():
                means[name].append(mean)
        metrics = {name: MetricEntry(mean=fmean(found), n=len(found) * self.samples) for name, found in means.items()}
        return Baseline.from_entry(
            {**self.to_entry(), "pinned": True, "metrics": self.metrics | metrics, "cases": cases}
        )

    def has_the_figures_of(self, old: "Baseline") -> bool:
        """Then the file is left as it is. What `old` doesn't know is no difference."""
        same = ("samples", "target", "engines", "engine_settings", "metrics", "cases")
        if old.passed not in (None, self.passed) or (old.models and old.models != self.models):
            return False
        return all(getattr(self, name) == getattr(old, name) for name in same)


def parse_entry(text: str) -> Baseline:
    return Baseline.from_entry(parse_json(text))


class Baselines:
    """Every suite's entry. Each stays raw until asked for, so that writing one leaves the others as they are."""

    def __init__(self, file: File | None = None, text: str | None = None) -> None:
        self.file = file
        self.entries: dict[str, Entry] = {} if file is None or text is None else _read_entries(file, text)
        self.changed = False

    def get(self, suite: str) -> Baseline | None:
        if self.file is None or suite not in self.entries:
            return None
        try:
            return Baseline.from_entry(self.entries[suite])
        except ValueError:
            raise bad(f"the baseline of '{suite}' is damaged", _FORCE, self.file.at()) from None

    def put(self, suite: str, baseline: Baseline) -> None:
        self.entries[suite], self.changed = baseline.to_entry(), True

    def remove(self, suite: str) -> None:
        self.changed |= self.entries.pop(suite, None) is not None


def _read_entries(file: File, text: str) -> dict[str, Entry]:
    if conflict := _CONFLICT_MARK.search(text):
        line = text.count("\n", 0, conflict.start()) + 1
        remedy = f"Keep one side (git checkout --ours, or --theirs). {_FORCE}"
        raise bad("the baseline holds merge-conflict marks", remedy, file.at(line))
    try:
        content = parse_json(text)
    except (ValueError, RecursionError) as error:
        raise bad("the file is damaged: not JSON", _FORCE, file.at(getattr(error, "lineno", 1))) from None
    content = content if isinstance(content, dict) else {}
    require_version(content, file.name, _FORCE)
    suites = content.get("suites")
    if not isinstance(suites, dict) or not all(isinstance(entry, dict) for entry in suites.values()):
        raise bad("the baseline is damaged: it lists no suites", _FORCE, file.at(1))
    return suites


def read_baselines(file: File | None) -> Baselines:
    if file is None or not file.path.exists():
        return Baselines(file)
    return Baselines(file, file.read_text(limits.DATA_FILE_BYTES))


def read_baselines_at(root: Path, ref: str) -> Baselines:
    """The baseline at a git ref, from where that ref's own evals.yaml keeps it."""
    path = evals_yaml.EvalsConfig().baseline
    if (config := git.file_at(root, ref, evals_yaml.PATH)) is not None:
        source = File(root / evals_yaml.PATH, f"{ref}:{evals_yaml.PATH}")
        path = evals_yaml.parse_evals(parse_yaml(source.decode(config), source.name)).baseline
    name = File.under(root, path).name
    file, data = File(root / path, f"{ref}:{name}"), git.file_at(root, ref, name)
    return Baselines(file, None if data is None else file.decode(data))


def baseline_runs(baselines: Baselines) -> dict[str, str]:
    """The runs that a baseline names, each with what it is to that baseline."""
    runs = {}
    for suite, entry in baselines.entries.items():
        if better := entry.get("worseThan"):
            runs[str(better)] = f"the better run before the baseline of {suite}"
        cases = entry.get("cases")
        for case in cases.values() if isinstance(cases, dict) else ():
            if isinstance(case, CaseEntry) and case.run_id:
                runs[case.run_id] = f"the baseline of some cases of {suite}"
        runs[str(entry.get("runId"))] = f"the baseline of {suite}"
    return runs


@contextmanager
def editing_baselines(file: File, runs: Path, *, force: bool = False) -> Iterator[Baselines]:
    """Read under a lock, and written back if changed. With `force`, a file that can't be read counts as empty."""
    with editing(file, runs):
        try:
            baselines = read_baselines(file)
        except BadInput:
            if not force:
                raise
            baselines = Baselines(file)
        yield baselines
        if baselines.changed:
            if file.path.exists():
                file.require_writable()
            write_atomically(file.path, render_baselines(baselines.entries))


def render_baselines(entries: Mapping[str, Entry]) -> bytearray:
    """Indented, but with each case and each metric on one line, so a diff reads by case."""
    opening = f'{{\n  "version": {VERSION},\n  "suites": '
    return _encoded(chain([opening], _object(sorted(entries.items()), 1, render_entry), ["\n}\n"]))


def _encoded(parts: Iterable[str]) -> bytearray:
    """Joining them first would hold a large baseline in memory several times."""
    data = bytearray()
    for part in parts:
        data += part.encode()
    return data


def render_entry(entry: Entry) -> Iterable[str]:
    return _object(entry.items(), 2, _field)


def _field(value: object) -> Iterable[str]:
    if isinstance(value, dict):
        return _object(((key, value[key]) for key in sorted(value)), 3, _line)
    return _line(value)


def _line(value: object) -> Iterable[str]:
    return [readable(value.to_json() if isinstance(value, CaseEntry) else value)]


def _object(pairs: Iterable[tuple[str, Value]], depth: int, render: Callable[[Value], Iterable[str]]) -> Iterator[str]:
    """A JSON object with a line for each key."""
    before = "{"
    for key, value in pairs:
        yield f"{before}\n{'  ' * (depth + 1)}{readable(key)}: "
        yield from render(value)
        before = ","
    yield "{}" if before == "{" else f"\n{'  ' * depth}}}"
