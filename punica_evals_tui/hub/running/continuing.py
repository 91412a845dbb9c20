"""Going on from a stored run: `resume` keeps what still holds, and `rescore` keeps the answers."""

from collections.abc import Iterator
from dataclasses import replace

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, clip, count, some
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.hub.analysis.compare import setting_changes
from punica_evals_tui.hub.running.earlier_answers import RescoredAnswers
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.targets.replies import picking_settings
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.store.rows import recorded_hashes
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS
from punica_evals_tui.workspace.targets import TargetConfig


def resume(plan: Plan, rescored: SuiteRecord | None) -> None:
    """`rescored` is where the answers come from, if the run that is resumed is a rescore."""
    if record := plan.resumed or rescored:
        _require_same_targets(plan, record)
        plan.update_setup(some_cases=plan.setup.some_cases or record.setup.some_cases)
    if rescored:
        _require_same_inputs(plan, rescored)
        plan.earlier = RescoredAnswers(rescored, _picking_configs(plan, rescored))
    # The run itself may have become the baseline since, and can't be measured against itself.
    if plan.resumed and plan.baseline and plan.baseline.run_id == plan.resumed.header.id:
        plan.baseline = plan.resumed.baseline()


def _require_same_targets(plan: Plan, record: SuiteRecord) -> None:
    stored, now = record.setup, plan.setup
    for variant in (None, *stored.variants):
        if variant is not None and variant not in now.variants:
            raise bad(f"run {record.header.id} has the variant '{variant}', which is gone", "Put it back to resume.")
        changes = setting_changes(stored.target_of(variant), now.target_of(variant))
        if changes and record.has_answers(variant):
            what = "; ".join(f"{c.field}: {_brief(c.before)} -> {_brief(c.after)}" for c in changes)
            whose = f"the target of '{record.id}'" if variant is None else f"the variant '{variant}' of '{record.id}'"
            message = f"{whose} changed since run {record.header.id} ({what}), so answers would be mixed"
            raise bad(message, "Change it back to resume, or start a new run.", plan.suite.locate(["target"]))


def _brief(setting: Json) -> str:
    return clip(as_text(setting), 40)


def _engine_changed(engine: str, before: SuiteSetup, now: SuiteSetup) -> bool:
    settings = now.engine_settings.get(engine, {})
    # A version 1 record has no settings to compare.
    changes = setting_changes(before.engine_settings.get(engine, settings), settings)
    return now.engines.get(engine) != before.engines[engine] or bool(changes)


class Outdated:
    """What a resumed suite's record holds that today's files no longer stand behind."""

    def __init__(self, plan: Plan, record: SuiteRecord) -> None:
        self._plan, self._record = plan, record
        before, now = record.setup, plan.setup
        self._changed_engines = {engine for engine in before.engines if _engine_changed(engine, before, now)}
        self._marks_may_differ = (before.engines.keys(), before.rules) != (now.engines.keys(), now.rules)
        current = {case.id: case for case in plan.cases}
        # The cases whose answers go, and those whose verdicts go.
        self.cases: list[str] = []
        self._rescored: set[str] = set()
        for old in record.cases(content=False):
            if (new := current.get(old.id)) is None or not self._asks_the_same(old, new):
                self.cases.append(old.id)
            elif old.expect_hash != new.expect_hash:
                self._rescored.add(old.id)
        edited = [name for name in self.cases if name in current and any(m[2] for m in record.marks(name))]
        if edited:
            plan.warn(f"asked again, as their input changed since the run began: {some(edited)}")

    def _asks_the_same(self, old: Case, new: Case) -> bool:
        same_replies = not self._plan.setup.is_recorded or old.recorded == recorded_hashes(new)
        return old.input_hash == new.input_hash and same_replies

    def remarked(self) -> Iterator[Sample]:
        """The samples whose verdicts or marks change, without the verdicts that must be made again."""
        everything = bool(self._changed_engines) or self._marks_may_differ
        for case in self._plan.cases:
            if everything or case.id in self._rescored:
                for variant in self._plan.variants:
                    for sample in self._record.samples(case.id, variant, most=1 << 30):
                        yield replace(sample, verdicts=self._kept(case, sample))

    def _kept(self, case: Case, sample: Sample) -> dict[str, Verdict]:
        if case.id in self._rescored:
            return {}
        # Only the first scoring of a struck answer saw the secret.
        dropped = self._changed_engines - (self._plan.setup.engines.keys() if sample.trace.struck else set())
        return {engine: verdict for engine, verdict in sample.verdicts.items() if engine not in dropped}


def rescore(plan: Plan, record: SuiteRecord) -> None:
    stored, asked = record.setup, record.case_ids()
    available = plan.suite.dataset.cases
    current = [available[name] for name in asked if name in available] if stored.some_cases else plan.cases
    known = set(asked)
    plan.cases = [case for case in current if case.id in known]
    _require_same_inputs(plan, record)
    if new := [case.id for case in current if case.id not in known]:
        plan.warn(f"left out {count(len(new), 'case')} that the run did not ask: {some(new)}")
    if stored.is_recorded:
        replies = {case.id: case.recorded for case in record.cases(content=False)}
        if any(recorded_hashes(case) != replies[case.id] for case in plan.cases):
            raise bad(
                f"recorded replies changed since run {record.header.id}", "Use `run`, which makes no target call."
            )
    configs = _picking_configs(plan, record)

    def settings(variant: str | None) -> dict[str, Json]:
        picking = picking_settings(configs[variant]) if variant in configs else {}
        return {name: value for name, value in (stored.target_of(variant) | picking).items() if value is not None}

    plan.update_setup(
        target=settings(None),
        variants={variant: settings(variant) for variant in stored.variants},
        samples=stored.samples,
        some_cases=stored.some_cases or bool(new),
    )
    plan.earlier = RescoredAnswers(record, configs)


def _picking_configs(plan: Plan, record: SuiteRecord) -> dict[str | None, TargetConfig]:
    """Today's `target` for each stored variant whose output is picked from a reply."""
    config = plan.suite.config
    today = {variant.id: variant.target or config.target for variant in config.variants}
    return {
        variant: today.get(variant or "", config.target)
        for variant in (None, *record.setup.variants)
        if record.setup.target_of(variant).get("kind") != "instructionClass" and (variant is None or variant in today)
    }


def _require_same_inputs(plan: Plan, record: SuiteRecord) -> None:
    available, held = plan.suite.dataset.cases, {case.id for case in plan.cases}
    stored = (old for old in record.cases(content=False) if old.id in held)
    if edited := [available[old.id] for old in stored if old.input_hash != available[old.id].input_hash]:
        remedy = "Its stored answers are to another question. Change it back, or start a new run."
        since, file = f"changed since run {record.header.id}", plan.suite.dataset.file
        raise BadInput(
            *(Problem(f"the input of case '{c.id}' {since}", remedy, file.at(c.line)) for c in edited[:MOST_PROBLEMS])
        )
