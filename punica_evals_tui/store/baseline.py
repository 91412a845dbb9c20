"""`baseline.json`: all that a comparison needs, since run records are not in git."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import Field, SkipValidation
from typing_extensions import TypedDict

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, bad
from punica_evals_tui.datatypes.jsontext import Json, dumps, is_number, readable
from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.store.versions import VERSION, parse_stored
from punica_evals_tui.workspace import evals_yaml, git
from punica_evals_tui.workspace.disk import File, editing, write_atomically
from punica_evals_tui.workspace.yamlfile import parse_yaml

_FORCE = "To replace it with a run of yours, use `punica-evals baseline --force`."
_CONFLICT = re.compile(r"\n(?:<{7}|>{7})")
_CASES_OPEN, _CASES_CLOSE = b'\n      "cases": {', b"\n      }"


class CaseEntry(NamedTuple):
    """The hashes of a case's input and expectation, and its mean of each metric."""

    input: str
    expect: str
    means: dict[str, float]


class SharedMeans(dict[tuple[tuple[str, float], ...], dict[str, float]]):
    """Most cases of a large suite have the same few means, so equal ones are kept as one object."""

    def entry(self, input_hash: str, expect_hash: str, means: dict[str, float]) -> CaseEntry:
        key = tuple(means.items())
        return CaseEntry(input_hash, expect_hash, self.setdefault(key, means) if len(self) < 10_000 else means)

    def from_json(self, found: dict[str, Json]) -> Json:
        """For the JSON parser: a case's object becomes a CaseEntry as soon as it is read."""
        if found.keys() == {"input", "expect", "means"} and _is_case(found):
            return self.entry(found["input"], found["expect"], found["means"])
        return found


def _is_case(found: Json) -> bool:
    means = found.get("means") if isinstance(found, dict) else None
    hashes = isinstance(means, dict) and isinstance(found.get("input"), str) and isinstance(found.get("expect"), str)
    return hashes and all(is_number(mean) for mean in found["means"].values())


class MetricEntry(TypedDict):
    """A metric's mean over the suite, and the number of scores behind it."""

    mean: float
    n: int


class Baseline(Record):
    """One suite's entry."""

    run_id: str
    started_at: str
    samples: int = 1
    target: dict[str, Json] = Field(default_factory=dict)
    engines: dict[str, dict[str, Json]] = Field(default_factory=dict)
    metrics: dict[str, MetricEntry]
    engine_settings: dict[str, dict[str, Json]] = Field(default_factory=dict)
    # The run whose place this one took, where it was measurably worse than that.
    worse_than: str | None = None
    cases: SkipValidation[dict[str, CaseEntry]]

    @classmethod
    def from_entry(cls, entry: dict[str, Json]) -> "Baseline":
        """Raises ValueError."""
        if not isinstance(cases := entry.get("cases"), dict):
            raise ValueError("no cases")
        for case_id in [case_id for case_id, case in cases.items() if not isinstance(case, CaseEntry)]:
            if not _is_case(case := cases[case_id]):
                raise ValueError(case_id)
            cases = cases | {case_id: CaseEntry(case["input"], case["expect"], case["means"])}
        return cls.model_validate(entry | {"cases": cases})

    def to_entry(self) -> dict[str, Json]:
        unset = {name for name in ("engine_settings", "worse_than") if not getattr(self, name)}
        return self.model_dump(by_alias=True, exclude={"cases", *unset}) | {"cases": self.cases}

    def to_text(self) -> str:
        cases = ",".join(f"{dumps(case_id)}:{dumps(case._asdict())}" for case_id, case in self.cases.items())
        return dumps(self.to_entry() | {"cases": {}}).removesuffix("}}") + cases + "}}"

    def has_the_figures_of(self, other: "Baseline") -> bool:
        same = ("samples", "target", "engines", "engine_settings", "metrics", "cases")
        return all(getattr(self, name) == getattr(other, name) for name in same)


def parse_entry(text: str) -> Baseline:
    return Baseline.from_entry(json.loads(text, object_hook=SharedMeans().from_json))


class Baselines:
    """Every suite's entry. Each stays raw until asked for, so that writing one leaves the others as they are."""

    def __init__(self, file: File | None = None, text: str | None = None) -> None:
        self.file = file
        self.entries: dict[str, Json] = {}
        if file is None or text is None:
            return
        if conflict := _CONFLICT.match(f"\n{text[:7]}") or _CONFLICT.search(text):
            line = text.count("\n", 0, conflict.end() - 1) + 1
            remedy = f"Keep one side (git checkout --ours, or --theirs). {_FORCE}"
            raise bad("the baseline holds merge-conflict marks", remedy, file.at(line))
        self.entries = parse_stored(text, file.name, _FORCE, SharedMeans().from_json).get("suites")  # type: ignore[assignment]
        if not isinstance(self.entries, dict) or not all(isinstance(e, dict) for e in self.entries.values()):
            raise bad("the baseline is damaged: it lists no suites", _FORCE, file.at(1))

    def get(self, suite: str) -> Baseline | None:
        if self.file is None or suite not in self.entries:
            return None
        try:
            return Baseline.from_entry(self.entries[suite])
        except ValueError:
            raise bad(f"the baseline of '{suite}' is damaged", _FORCE, self.file.at()) from None


def read_baselines(file: File | None, *, with_cases: bool = True) -> Baselines:
    """Leaving the cases out is much quicker on a large file, and enough to see which run each entry is from."""
    if file is None or not file.path.exists():
        return Baselines(file)
    if with_cases:
        return Baselines(file, file.read_text(limits.DATA_FILE_BYTES))
    return Baselines(file, file.decode(_without_cases(file.read_bytes(limits.DATA_FILE_BYTES))))


def _without_cases(data: bytes) -> bytes:
    """Finds them by the indentation that we write. A file that was laid out anew comes back whole."""
    kept, start = [], 0
    while (opening := data.find(_CASES_OPEN, start)) >= 0 and (closing := data.find(_CASES_CLOSE, opening)) >= 0:
        inside = opening + len(_CASES_OPEN)
        kept.append(data[start:inside])
        start = inside if data[inside] == ord("}") else closing
    return b"".join([*kept, data[start:]])


def read_baselines_at(root: Path, ref: str) -> Baselines:
    """The baseline at a git ref, from where that ref's own evals.yaml keeps it."""
    path = evals_yaml.EvalsConfig().baseline
    if (config := git.file_at(root, ref, evals_yaml.PATH)) is not None:
        source = File(root / evals_yaml.PATH, f"{ref}:{evals_yaml.PATH}")
        path = evals_yaml.parse_evals(parse_yaml(source.decode(config), source.name)).baseline
    name = File.under(root, path).name
    file, data = File(root / path, f"{ref}:{name}"), git.file_at(root, ref, name)
    return Baselines(file, None if data is None else file.decode(data))


def update_baselines(
    file: File,
    runs: Path,
    suites: Iterable[str],
    replace: Callable[[str, Baseline | None], Baseline | None],
    *,
    force: bool = False,
) -> set[str]:
    """Under a lock, give `replace` each suite's present entry, and write those that it returns. Gives their ids."""
    with editing(file, runs):
        try:
            baselines = read_baselines(file)
        except BadInput:
            if not force:
                raise
            baselines = Baselines()
        changed = set()
        for suite in suites:
            try:
                present = baselines.get(suite)
            except BadInput:
                if not force:
                    raise
                present = None
            if entry := replace(suite, present):
                baselines.entries[suite] = entry.to_entry()
                changed.add(suite)
        if changed:
            if file.path.exists():
                file.require_writable()
            write_atomically(file.path, render_baselines(baselines.entries))
        return changed


def render_baselines(entries: dict[str, Json]) -> bytearray:
    """Indented, but with each case and each metric on one line, so a diff reads by case."""

    def block(pairs: Iterable[tuple[str, Json]], depth: int, render: Callable[[Json], Iterable[str]]) -> Iterator[str]:
        before = "{"
        for key, value in pairs:
            yield f"{before}\n{'  ' * (depth + 1)}{readable(key)}: "
            yield from render(value)
            before = ","
        yield "{}" if before == "{" else f"\n{'  ' * depth}}}"

    def line(value: Json) -> Iterable[str]:
        return [readable(value._asdict() if isinstance(value, CaseEntry) else value)]

    def field(value: Json) -> Iterable[str]:
        return block(((key, value[key]) for key in sorted(value)), 3, line) if isinstance(value, dict) else line(value)

    data = bytearray(f'{{\n  "version": {VERSION},\n  "suites": '.encode())
    for part in block(sorted(entries.items()), 1, lambda entry: block(entry.items(), 2, field)):
        data += part.encode()
    data += b"\n}\n"
    return data
