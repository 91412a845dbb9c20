"""Going on from a stored run: `resume` keeps what still holds, and `rescore` keeps the answers."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, clip, count, some
from punica_evals_tui.datatypes.json_values import JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.hub.changes import FILES_READ, Diff, Fingerprint, changes_since, diff
from punica_evals_tui.hub.running.earlier_answers import RescoredAnswers
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.targets.replies import picking_settings
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS
from punica_evals_tui.workspace.targets import TargetConfig


def _since(record: SuiteRecord, plan: Plan) -> Diff:
    return diff(Fingerprint.of_record(record), Fingerprint.of_files(plan.setup, plan.cases))


def resume(plan: Plan, rescored: SuiteRecord | None, root: Path) -> None:
    """`rescored` is where the answers come from, if the run that is resumed is a rescore."""
    if record := plan.resumed or rescored:
        for variant in (None, *record.setup.variants):
            _take_over_target(plan, record, variant, root)
    if rescored:
        _refuse_new_inputs(plan, rescored, _since(rescored, plan))
        plan.earlier = rescored_answers(plan, rescored)
    # The run itself may have become the baseline since, and can't be measured against itself.
    if plan.resumed and plan.baseline and plan.baseline.run_id == plan.resumed.header.id:
        plan.baseline = plan.resumed.baseline()


def _take_over_target(plan: Plan, record: SuiteRecord, variant: str | None, root: Path) -> None:
    """Refuses a target that has changed since it answered. Else what the run had learnt about it carries over."""
    stored, now, run_id = record.setup, plan.setup, record.header.id
    if variant is not None and variant not in now.variants:
        raise bad(f"run {run_id} has the variant '{variant}', which is gone", "Put it back to resume.")
    if not record.has_answers(variant):
        return
    if changes := changes_since(stored.target_of(variant), now.target_of(variant), root):
        what = "; ".join(f"{c.field}: {clip(as_text(c.before), 40)} -> {clip(as_text(c.after), 40)}" for c in changes)
        whose = f"the target of '{record.id}'" if variant is None else f"the variant '{variant}' of '{record.id}'"
        message = f"{whose} changed since run {run_id} ({what}), so answers would be mixed"
        raise bad(message, "Change it back to resume, or start a new run.", plan.suite.locate(["target"]))
    name = variant or ""
    files = object_or_empty(stored.target_of(variant).get(FILES_READ))
    plan.note_footprint(variant, files, reached_outside=name in stored.reached_outside)
    if (stored.surroundings.get(name), stored.capabilities) != (now.surroundings.get(name), now.capabilities):
        now.surroundings.pop(name, None)  # no one state of the files is behind all the answers, so none is reused


class Leftovers:
    """What a resumed suite's record holds that today's files no longer stand behind."""

    def __init__(self, plan: Plan, record: SuiteRecord) -> None:
        self._plan, self._record = plan, record
        self._diff = found = _since(record, plan)
        planned = {case.id for case in plan.cases}
        edited = list(dict.fromkeys(found.new_inputs + found.new_replies))
        # The cases whose answers go.
        self.cases = edited + [name for name in record.case_ids() if name not in planned]
        if answered := [name for name in edited if any(answer for _, _, answer in record.marks(name))]:
            plan.warn(f"asked again, as their input changed since the run began: {some(answered)}")

    def remarked(self) -> Iterator[Sample]:
        """The samples whose verdicts or marks change, without the verdicts that must be made again."""
        plan, found = self._plan, self._diff
        everything = found.engines or found.engine_list or self._record.setup.rules != plan.setup.rules
        new_expectations = set(found.new_expectations)
        for case in plan.cases:
            if not (everything or case.id in new_expectations):
                continue
            for variant in plan.variants:
                for sample in self._record.samples(case.id, variant, most=limits.SAMPLES):
                    yield replace(sample, verdicts={} if case.id in new_expectations else self._kept(sample))

    def _kept(self, sample: Sample) -> dict[str, Verdict]:
        # Only the first scoring of a struck answer saw the secret, so that verdict stands.
        return {
            engine: verdict
            for engine, verdict in sample.verdicts.items()
            if engine in self._plan.setup.engines and (sample.trace.struck or engine not in self._diff.engines)
        }


def rescore(plan: Plan, record: SuiteRecord) -> None:
    stored, asked = record.setup, record.case_ids()
    available = plan.suite.dataset.cases
    is_trial = record.header.options.picks_cases
    current = [available[name] for name in asked if name in available] if is_trial else plan.cases
    known = set(asked)
    plan.cases = [case for case in current if case.id in known]
    if new := [case.id for case in current if case.id not in known]:
        plan.warn(f"left out {count(len(new), 'case')} that the run did not ask: {some(new)}")
    configs = _picking_configs(plan, record)

    def settings(variant: str | None) -> JsonObject:
        picking = picking_settings(configs[variant]) if variant in configs else {}
        return {name: value for name, value in (stored.target_of(variant) | picking).items() if value is not None}

    plan.update_setup(
        target=settings(None),
        variants={variant: settings(variant) for variant in stored.variants},
        samples=stored.samples,
        private=stored.private,
        same_requests=stored.same_requests,
    )
    found = _since(record, plan)
    _refuse_new_inputs(plan, record, found)
    if found.new_replies:
        raise bad(f"recorded replies changed since run {record.header.id}", "Use `run`, which makes no target call.")
    plan.earlier = RescoredAnswers(record, configs)


def rescored_answers(plan: Plan, record: SuiteRecord) -> RescoredAnswers:
    """The run's answers, with today's `output` picked from each reply."""
    return RescoredAnswers(record, _picking_configs(plan, record))


def _picking_configs(plan: Plan, record: SuiteRecord) -> dict[str | None, TargetConfig]:
    """Today's `target` for each stored variant whose output is picked from a reply."""
    config = plan.suite.config
    today: dict[str | None, TargetConfig] = {None: config.target}
    today |= {variant.id: variant.target or config.target for variant in config.variants}
    return {
        variant: today[variant]
        for variant in (None, *record.setup.variants)
        if variant in today and record.setup.target_of(variant).get("kind") != "instructionClass"
    }


def _refuse_new_inputs(plan: Plan, record: SuiteRecord, found: Diff) -> None:
    dataset = plan.suite.dataset
    remedy = "Its stored answers are to another question. Change it back, or start a new run."
    problems = [
        Problem(
            f"the input of case '{case.id}' changed since run {record.header.id}", remedy, dataset.file.at(case.line)
        )
        for case in (dataset.cases[name] for name in found.new_inputs[:MOST_PROBLEMS])
    ]
    if problems:
        raise BadInput(*problems)
