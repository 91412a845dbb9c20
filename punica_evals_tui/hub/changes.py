"""What has changed? One fingerprint of a suite, and one diff of two fingerprints.

A report compares a run with its baseline. `resume`, `rescore`, `--reuse` and the panel's "stale" compare a stored
run with today's files.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.results import Change
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.footprint import file_hash
from punica_evals_tui.store.baseline import Baseline
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.store.rows import recorded_hashes

Settings = Mapping[str, Json]

# The setting that holds a hash of each file that a Python target read while it ran, by path.
FILES_READ = "filesRead"
# These hold one entry for each param or file, and each entry is a change of its own, such as `params.k`.
_BY_ENTRY = {"params": "params.", "dependsOn": "files.", FILES_READ: "files."}


class CasePrint(NamedTuple):
    """The hashes of what a case asks and of what it expects. A baseline knows only these two."""

    input: str
    expect: str
    category: str | None = None
    # For a recorded target, the hash of each reply.
    replies: Json = None


class Fingerprint(NamedTuple):
    """All that shapes the answers and the scores of one target in one suite."""

    target: Settings
    samples: int
    # By engine: its options, and what else shapes its verdicts, such as its code or the model that it asks.
    engines: Mapping[str, Settings]
    engine_settings: Mapping[str, Settings]
    cases: Mapping[str, CasePrint]
    # A trial holds only some of the dataset's cases, so one that it lacks was not removed.
    has_all_cases: bool = True
    # The models that answered, as their servers name them. Empty where that isn't known.
    answering_models: Sequence[str] = ()

    @classmethod
    def of_files(cls, setup: SuiteSetup, cases: Iterable[Case]) -> Self:
        """`cases` are as the dataset has them."""
        prints = {case.id: _case_print(case, recorded_hashes(case) if setup.is_recorded else None) for case in cases}
        return cls._of(setup, prints)

    @classmethod
    def of_record(cls, record: SuiteRecord) -> Self:
        setup, cases = record.setup, record.cases(content=False)
        return cls._of(
            setup, {case.id: _case_print(case, case.recorded if setup.is_recorded else None) for case in cases}
        )

    @classmethod
    def _of(cls, setup: SuiteSetup, cases: Mapping[str, CasePrint]) -> Self:
        return cls(setup.target, setup.samples, setup.engines, setup.engine_settings, cases, not setup.some_cases)

    @classmethod
    def of_baseline(cls, baseline: Baseline, left_out: Collection[str]) -> Self:
        prints = {
            name: CasePrint(old.input, old.expect) for name, old in baseline.cases.items() if name not in left_out
        }
        engines = baseline.engines, baseline.engine_settings
        return cls(baseline.target, baseline.samples, *engines, prints, answering_models=baseline.models)


def _case_print(case: Case, replies: Json) -> CasePrint:
    return CasePrint(case.input_hash, case.expect_hash, case.category, replies)


class Diff(NamedTuple):
    """How two fingerprints differ."""

    target: list[Change]
    samples: Change | None
    # An engine was added or removed.
    engine_list: Change | None
    # Only the engines that both sides have, and that differ.
    engines: dict[str, list[Change]]
    added_cases: list[str]
    removed_cases: list[str]
    # The cases that ask something else now, and those of which only the expectation changed.
    new_inputs: list[str]
    new_expectations: list[str]
    # A report lists neither of these: new recorded replies are new answers, and a category shapes no score.
    new_replies: list[str]
    new_categories: list[str]

    @property
    def changes(self) -> list[Change]:
        """Everything, as a report lists it."""
        found = list(self.target)
        found += [change for change in (self.samples, self.engine_list) if change]
        for of_engine in self.engines.values():
            found += of_engine
        if self.added_cases:
            found.append(Change.of("cases.added", None, self.added_cases))
        if self.removed_cases:
            found.append(Change.of("cases.removed", self.removed_cases, None))
        if edited := self.new_inputs + self.new_expectations:
            found.append(Change.of("cases.edited", None, edited))
        return found


def diff(before: Fingerprint, after: Fingerprint) -> Diff:
    in_both = [(name, before.cases[name], now) for name, now in after.cases.items() if name in before.cases]
    same_engines = before.engines.keys() == after.engines.keys()
    by_engine = {name: _engine_changes(name, before, after) for name in after.engines if name in before.engines}
    return Diff(
        target=target_changes(before.target, after.target) + _answering_model_changes(before, after),
        samples=None if before.samples == after.samples else Change.of("samples", before.samples, after.samples),
        engine_list=None if same_engines else Change.of("engines", list(before.engines), list(after.engines)),
        engines={name: changes for name, changes in by_engine.items() if changes},
        added_cases=[name for name in after.cases if name not in before.cases],
        removed_cases=[name for name in before.cases if name not in after.cases] if after.has_all_cases else [],
        new_inputs=[name for name, old, now in in_both if old.input != now.input],
        new_expectations=[name for name, old, now in in_both if old.input == now.input and old.expect != now.expect],
        new_replies=[name for name, old, now in in_both if old.replies and old.replies != now.replies],
        new_categories=[name for name, old, now in in_both if old.category and old.category != now.category],
    )


def since_baseline(
    baseline: Baseline, setup: SuiteSetup, cases: Sequence[Case], target: Settings, models: Sequence[str] = ()
) -> list[Change]:
    """A result's `changes`. `target` is the run's own, or that of one of its variants."""
    # Most cases of a large suite are unchanged, and their prints would only take memory.
    unchanged = {case.id for case in cases if baseline.paired_means(case)}
    prints = {case.id: CasePrint(case.input_hash, case.expect_hash) for case in cases if case.id not in unchanged}
    now = Fingerprint(target, setup.samples, setup.engines, setup.engine_settings, prints, not setup.some_cases, models)
    changes = diff(Fingerprint.of_baseline(baseline, unchanged), now).changes
    if setup.edited_since_answers:
        changes.append(Change.of("target.editedSinceAnswers", None, [*setup.edited_since_answers]))
    return changes


def target_changes(before: Settings, after: Settings) -> list[Change]:
    changes = _setting_changes(before, after)
    renamed = {"kind": "target.kind", "id": "target.id"}
    return [Change.of(renamed.get(change.field, change.field), change.before, change.after) for change in changes]


def changes_since(stored: Settings, today: Settings, root: Path) -> list[Change]:
    """Between a stored target and one that has not run yet, and so has read no file."""
    read_now: JsonObject = {path: file_hash(root, path) for path in object_or_empty(stored.get(FILES_READ))}
    return target_changes(stored, with_known_model(today, stored) | {FILES_READ: read_now})


def with_known_model(today: Settings, stored: Settings, prefix: str = "") -> JsonObject:
    """A profile that names no model takes its server's, which only a run asks for. The stored one stands in."""
    provider, model = f"{prefix}provider", f"{prefix}model"
    if provider in today and not today.get(model):
        return {**today, model: stored.get(model)}
    return {**today}


def _answering_model_changes(before: Fingerprint, after: Fingerprint) -> list[Change]:
    """A server can put another model behind the same name."""
    old, new = sorted(before.answering_models), sorted(after.answering_models)
    asks_the_same = all(before.target.get(name) == after.target.get(name) for name in ("id", "provider", "model"))
    if old and new and old != new and asks_the_same:
        return [Change.of("answeringModel", ", ".join(old), ", ".join(new))]
    return []


def _engine_changes(engine: str, before: Fingerprint, after: Fingerprint) -> list[Change]:
    now = after.engine_settings.get(engine, {})
    # Where the earlier side doesn't say which code or model the engine used, no change of those is known.
    earlier = before.engine_settings.get(engine, now)
    changes = _setting_changes({**earlier, **before.engines[engine]}, {**now, **after.engines[engine]})
    return [Change.of(f"engines.{engine}.{change.field}", change.before, change.after) for change in changes]


def _setting_changes(before: Settings, after: Settings) -> list[Change]:
    changes: dict[str, Change] = {}
    for name in {**after, **before}:
        for change in _changes_of_one(name, before.get(name), after.get(name)):
            changes.setdefault(change.field, change)  # a file may be both read and named in dependsOn
    if code := changes.get("code"):  # a function's own file is also among those that it read
        same = (code.before, code.after)
        return [change for change in changes.values() if change is code or (change.before, change.after) != same]
    return list(changes.values())


def _changes_of_one(name: str, old: Json, new: Json) -> list[Change]:
    if is_hidden(old) or is_hidden(new):
        old, new = hidden(old), hidden(new)
    if old != new:
        # A key that is struck from today's settings may still stand in a stored one.
        old = object_or_empty(secrets.strike({name: old}))[name]
    if old == new:
        return []
    if name in ("imports", "python") and old is None:
        # What gains a function, or its first import, has a new `code` too. Else this was just not written down.
        return []
    if name not in _BY_ENTRY or not (isinstance(old, dict | None) and isinstance(new, dict | None)):
        return [Change.of(name, old, new)]
    old_entries, new_entries = old or {}, new or {}
    differing = [key for key in new_entries | old_entries if old_entries.get(key) != new_entries.get(key)]
    if name == FILES_READ:
        # Which files a target opens depends on the cases that it is asked, so only those that both read can tell.
        differing = [key for key in differing if key in old_entries and key in new_entries]
    return [Change.of(_BY_ENTRY[name] + key, old_entries.get(key), new_entries.get(key)) for key in differing]


def hidden(setting: Json) -> Json:
    """What stands for a setting whose text must stay on this machine."""
    return setting if setting is None or is_hidden(setting) else {"$hash": digest(setting)}


def is_hidden(setting: Json) -> bool:
    return isinstance(setting, dict) and setting.keys() == {"$hash"}


def shareable(target: Settings, private: Collection[str]) -> JsonObject:
    """A target's settings for the baseline or a mirror. Of those named in `private`, only the hash is left."""
    return {name: hidden(value) if name in private else value for name, value in target.items()}
