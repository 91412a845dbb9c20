"""Making the trials of one `blame` through the gateway, and putting what they show into words."""

import asyncio
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from punica_evals_tui.datatypes.blame import Blame, BlamedChange, BlameOptions, Cause
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Unfinished, clip, count, some
from punica_evals_tui.datatypes.events import BlameProgress, BlameStarted, Listener
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.results import Change
from punica_evals_tui.datatypes.samples import OK_RATE, Sample
from punica_evals_tui.datatypes.traces import SampleKey
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Callee
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.gateway.scope import Call
from punica_evals_tui.hub.blame.search import RISK, Finding, OutOfCalls, Trial, Undone, search
from punica_evals_tui.hub.blame.suspects import Comparison, Suspects
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.sampling import ask
from punica_evals_tui.hub.running.scoring import five_fields
from punica_evals_tui.hub.targets.base import MakeReady, Target
from punica_evals_tui.llm.providers.base import ProfileEndpoint

_CASES_IN_A_COMMAND = 10
_MOVED = "the model, a service or the judge has moved"


class Trials:
    """Asks the regressed cases again, with some changes undone. Only the audit trail is stored."""

    def __init__(
        self, suspects: Suspects, plan: Plan, gateway: Gateway, make_ready: MakeReady, options: BlameOptions
    ) -> None:
        """`plan` has the suite's engines."""
        self._suspects, self._plan, self._gateway = suspects, plan, gateway
        self._make_ready, self._options = make_ready, options
        # By the hash of their settings. None for a mix of changes that can't be sent.
        self._targets: dict[str, Target | None] = {}
        self._samples = Counter[str]()
        self._calls = 0
        self._stopped_because: str | None = None
        self._first_error: str | None = None

    async def prepare(self) -> BlameStarted:
        """Makes both ends ready, so that a missing key shows before any call. Raises BadInput."""
        comparisons, ends = self._suspects.comparisons, list[Target]()
        for comparison in comparisons:
            for undone in (Undone(), Undone(range(len(comparison.pieces.all)))):
                ends.append(await self._ready(comparison, undone))
        models = [end.endpoint for end in ends if isinstance(end.endpoint, ProfileEndpoint)]
        return BlameStarted(
            suite=self._plan.suite.id,
            cases=len(self._suspects.drops),
            changes=max(len(comparison.pieces.all) for comparison in comparisons),
            most_calls=self._options.max_calls,
            cost_usd=self._most_cost(),
            local=self._plan.is_local and all(model.is_local for model in models),
        )

    def _most_cost(self) -> float | None:
        """Going by what a call cost in the run."""
        result, cap = self._suspects.result, self._options.max_cost
        spends = [spend for spend in (result.target_spend, result.engine_spend) if spend.calls]
        if not spends or any(spend.cost_usd is None for spend in spends):
            return cap
        of_one_call = sum(spend.known_cost_usd for spend in spends) / sum(spend.calls for spend in spends)
        most = round(of_one_call * self._options.max_calls, 6)
        return most if cap is None else min(most, cap)

    async def _ready(self, comparison: Comparison, undone: Undone) -> Target:
        target = self._suspects.maker.make(comparison.pieces.undone(undone))
        target.check(comparison.cases)
        await target.prepare(self._make_ready)
        return target

    async def _target(self, comparison: Comparison, undone: Undone) -> Target | None:
        key = digest([comparison.pieces.undone(undone), comparison.cases[0].id])
        if key not in self._targets:
            try:
                self._targets[key] = await self._ready(comparison, undone)
            except BadInput:  # such as a line that uses a variable, with the line that sets it undone
                self._targets[key] = None
        return self._targets[key]

    async def run(self, listener: Listener) -> Blame:
        """Raises Unfinished for what would also stop a run, such as a refused key or a missing approval."""
        self._gateway.before_call = self._count
        comparisons, findings = self._suspects.comparisons, []
        for comparison in comparisons:
            case_ids, asking = [case.id for case in comparison.cases], partial(self._ask, comparison, listener)
            findings.append(await search(len(comparison.pieces.all), case_ids, asking, RISK / len(comparisons)))
        return _Report(self._suspects, findings, self._stopped_because, self._first_error).blame(self._calls)

    def _count(self, endpoint: Callee, call: Call) -> None:
        """Calls to a model count, and those to the target. A check or a tool that is plain code doesn't."""
        is_counted = endpoint.is_model or not (call.scope.engine or call.caller or call.as_tool)
        if is_counted and not self._gateway.stopper.reason:  # after a stop, the gateway doesn't send it
            if self._calls >= self._options.max_calls:
                self._stopped_because = f"it reached --max-calls ({self._options.max_calls:,})"
                raise Unfinished(self._stopped_because)
            self._calls += 1

    async def _ask(
        self, comparison: Comparison, listener: Listener, trials: Sequence[Trial], doing: str
    ) -> list[bool | None]:
        cases = {case.id: case for case in comparison.cases}

        async def one(target: Target | None, trial: Trial) -> bool | None:
            outcome = None if target is None else await self._is_back(target, cases[trial.case], trial.undone)
            listener(BlameProgress(self._calls, self._options.max_calls, doing))
            return outcome

        try:
            if self._stopped_because:
                raise Unfinished(self._stopped_because)
            async with self._gateway.stopper.until_given_up():
                mixes = {
                    undone: await self._target(comparison, undone) for undone in dict.fromkeys(t.undone for t in trials)
                }
                outcomes = await asyncio.gather(*(one(mixes[t.undone], t) for t in trials), return_exceptions=True)
            for outcome in outcomes:
                if isinstance(outcome, BaseException):
                    raise outcome
        except Unfinished:
            stop = self._gateway.stopper.reason
            if stop and stop.by_person:
                self._stopped_because = "it was interrupted"
            elif stop and stop.keeps_finished_suites:  # the budget
                self._stopped_because = stop.text
            if self._stopped_because is None:
                raise
            raise OutOfCalls from None
        return [outcome if isinstance(outcome, bool) else None for outcome in outcomes]

    async def _is_back(self, target: Target, case: Case, undone: Undone) -> bool | None:
        """Whether one fresh answer scores more like the baseline's than like the run's."""
        drop = self._suspects.drops[case.id]
        self._samples[case.id] += 1
        # The audit trail shows this as the variant. The changes count from 1, as they are listed.
        mix = "undone: " + (",".join(str(number + 1) for number in sorted(undone)) or "nothing")
        key = SampleKey(self._plan.suite.id, mix, case.id, self._samples[case.id])
        score = await self._score(target, case, key, drop.metric)
        return None if score is None else abs(score - drop.before) < abs(score - drop.after)

    async def _score(self, target: Target, case: Case, key: SampleKey, metric: str) -> float | None:
        """Only the engine that reports the metric is called. An error is no score."""
        trace = await ask(target, case, key.number, self._gateway.scope(key), self._gateway)
        if trace.denied or trace.user_error:
            self._first_error = self._first_error or trace.user_error or trace.error
            return None
        if metric == OK_RATE:
            return float(Sample(case.id, key.number, trace).answers(case))
        owner = self._suspects.result.metrics[metric].engine
        engine = next((engine for engine in self._plan.engines if engine.name == owner), None)
        if trace.error is not None or engine is None:
            self._first_error = self._first_error or trace.error or f"no check reports {metric} any more"
            return None
        fields = five_fields(key.suite, target.settings, case, trace)
        verdict = await engine.score(self._gateway.scope(key, engine.name), fields)
        self._first_error = self._first_error or verdict.error
        return verdict.scores.get(metric)


class _Report:
    """The findings of all the comparisons, as one answer."""

    def __init__(
        self, suspects: Suspects, findings: list[Finding], stopped_because: str | None, first_error: str | None
    ) -> None:
        self._suspects, self._stopped_because = suspects, stopped_because
        self._first_error = first_error and clip(secrets.redact(first_error))
        self._whole = whole = Finding()
        # Several comparisons may have the same change.
        self._changes: dict[str, BlamedChange] = {}
        for comparison, finding in zip(suspects.comparisons, findings, strict=True):
            self._add(comparison, finding)
            whole.chance += finding.chance
            whole.failing_anyway += finding.failing_anyway
            whole.unexplained += finding.unexplained
            whole.suspects |= finding.suspects
            whole.broke |= finding.broke
        of_checks = [change for change in suspects.result.changes if change.field.startswith("engines")]
        for change in [*(change for each in suspects.comparisons for change in each.pieces.left), *of_checks]:
            self._changes.setdefault(change.field + " left", _cannot_undo(change))
        self._left = [change.field for change in self._changes.values() if not change.can_undo]

    def _add(self, comparison: Comparison, finding: Finding) -> None:
        seen = Counter[str]()
        for number, piece in enumerate(comparison.pieces.all):
            same = digest([piece.field, piece.before, piece.after, piece.line])
            seen[same] += 1  # two equal lines can go from one place
            known = self._changes.get(key := f"{same} {seen[same]}")
            self._changes[key] = BlamedChange.model_validate(
                {
                    "field": piece.field,
                    "from": piece.before,
                    "to": piece.after,
                    "line": piece.line,
                    "broke": self._in_order([*(known.broke if known else ()), *finding.broke.get(number, ())]),
                    "suspect": number in finding.suspects or bool(known and known.suspect),
                    "earlier_target": comparison.earlier_target,
                }
            )

    def _in_order(self, case_ids: Iterable[str]) -> list[str]:
        """As the dataset has them."""
        cases = self._suspects.suite.dataset.cases
        return sorted(case_ids, key=lambda case_id: cases[case_id].line)

    def blame(self, calls: int) -> Blame:
        suspects, whole, cause = self._suspects, self._whole, self._cause()
        return Blame(
            suite=suspects.record.id,
            cause=cause,
            calls=calls,
            changes=list(self._changes.values()),
            reason=self._reason(cause),
            run_id=suspects.record.header.id,
            baseline_run_id=suspects.baseline.run_id,
            cases=self._in_order(suspects.drops),
            passing_again=self._in_order(whole.chance),
            failing_anyway=self._in_order(whole.failing_anyway),
            unexplained=self._in_order(whole.unexplained),
            bisect=self._bisect() if self._left and whole.failing_anyway and cause in ("code", "changes") else None,
            stopped_because=self._stopped_because,
        )

    def _cause(self) -> Cause:
        verdict = self._whole.verdict
        if verdict == "failing anyway":
            return "code" if self._left else "elsewhere"
        return verdict

    def _reason(self, cause: Cause) -> str:
        whole, tried = self._whole, count(len(self._suspects.drops), "case")
        can_undo = any(change.can_undo for change in self._changes.values())
        asked = "With the baseline's settings put back" if can_undo else "Asked again"
        still_fail = f"{asked}, it still fails {len(whole.failing_anyway):,} of the {tried} tried"
        if cause == "changes":
            guilty = [change for change in self._changes.values() if change.broke]
            broken = {case for change in guilty for case in change.broke}
            return f"{count(len(guilty), 'change')} broke {len(broken):,} of the {tried} tried."
        if cause == "code":
            return f"Something changed that can't be undone here: {some(self._left)}. {still_fail}."
        if cause == "elsewhere":
            moved = next((change for change in self._suspects.result.changes if change.field == "answeringModel"), None)
            what = f"the server answers with {moved.after}, no longer {moved.before}" if moved else _MOVED
            return f"No change of yours did it: {what}. {still_fail}."
        if cause == "chance":
            return f"It was chance: asked again, today's target passes {len(whole.chance):,} of the {tried} tried."
        if self._stopped_because:
            return f"It can't tell which change it was, as {self._stopped_because}."
        if self._first_error:
            return f"It can't tell which change it was, and some trials failed: {self._first_error}"
        return "It can't tell which change it was: undoing none of them brings the cases back beyond chance."

    def _bisect(self) -> str:
        record, earlier = self._suspects.record, self._suspects.stored_run(self._suspects.baseline.run_id)
        good = (earlier and earlier.header.commit) or "LAST_GOOD_COMMIT"
        cases = [f"--case={case}" for case in self._whole.failing_anyway[:_CASES_IN_A_COMMAND]]
        command = shlex.join(["punica-evals", "run", record.source, *cases])
        start = f"git bisect start {record.header.commit or 'HEAD'} {good}"
        return f"{start} && git bisect run {command}; git bisect reset"


def _cannot_undo(change: Change) -> BlamedChange:
    return BlamedChange.model_validate(change.to_json() | {"can_undo": False})
