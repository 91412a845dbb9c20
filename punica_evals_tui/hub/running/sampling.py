"""One sample, from its target's call to its last verdict. Each part is stored as soon as it is known."""

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Unfinished
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.datatypes.traces import SampleKey, Trace
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.gateway.scope import CallScope
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.scoring import Engine, five_fields, struck
from punica_evals_tui.hub.targets.base import Target
from punica_evals_tui.store.writer import RunWriter

_CANNOT_SEE = "a secret was struck from this answer, so it can't be scored again; make a new run"


def _is_broken_off(sample: Sample) -> bool:
    return sample.error is not None or sample.trace.user_error is not None


def _needs_verdict(verdict: Verdict | None) -> bool:
    return verdict is None or (verdict.error is not None and not verdict.denied)


async def ask(target: Target, case: Case, number: int, scope: CallScope, gateway: Gateway) -> Trace:
    """One answer. Secrets are not yet struck from it."""
    try:
        trace = await target.run(case, number, scope)
    except BadInput as error:  # from a capability that starts a run of its own
        return Trace(error=str(error))
    for spent in trace.spent:
        # What an app says it spent has not passed the gateway, and counts toward --max-cost too.
        if spent.cost_usd is not None and spent not in scope.model_calls:
            gateway.on_spend(spent)
    return trace


class Sampler:
    """Makes and scores the samples of one suite."""

    def __init__(self, plan: Plan, gateway: Gateway, writer: RunWriter) -> None:
        self._plan, self._gateway, self._writer = plan, gateway, writer
        self._asking: set[CallScope] = set()

    def needs_answer(self, sample: Sample | None) -> bool:
        """Missing or failed, also by its simulated user. A person's denial is final."""
        return sample is None or (_is_broken_off(sample) and not sample.trace.denied)

    def is_finished(self, sample: Sample | None) -> bool:
        if sample is None or _is_broken_off(sample):
            return not self.needs_answer(sample)
        return not any(_needs_verdict(sample.verdicts.get(engine.name)) for engine in self._plan.engines)

    def stop_asking(self, why: str) -> None:
        """Target calls that have not gone out yet never will."""
        for scope in self._asking:
            scope.stopped = Unfinished(why)

    async def finish(self, key: SampleKey, case: Case, samples: dict[int, Sample], earlier: Sample | None) -> None:
        """Leaves the sample in `samples`, also where it raises Unfinished before every engine has seen it."""
        sample, as_answered = samples.get(key.number), None
        if sample is None or self.needs_answer(sample):
            if sample is None and earlier:
                sample = earlier
            else:
                as_answered = await self._ask(key, case)
                sample = Sample(key.case, key.number, struck(as_answered), {}, key.variant)
            self._writer.add_answer(key, sample, case, self._plan.setup)
            for attachment in sample.trace.attachments:
                self._writer.add_attachment(attachment, self._gateway.catalog.root)
            samples[key.number] = sample
        if _is_broken_off(sample):
            return
        setup = self._plan.setup
        fields = five_fields(key.suite, setup.target_of(key.variant), case, as_answered or sample.trace)
        for engine in self._plan.engines:
            if not _needs_verdict(sample.verdicts.get(engine.name)):
                continue
            if sample.trace.struck and as_answered is None and engine.endpoint.sees_secrets:
                sample.verdicts[engine.name] = Verdict(error=_CANNOT_SEE)
            else:
                sample.verdicts[engine.name] = await self._score(key, engine, fields)
            self._writer.set_verdicts(key, sample, setup)

    def _scope(self, key: SampleKey, engine: str = "") -> CallScope:
        record = self._plan.resumed
        return self._gateway.scope(
            key, engine, record.steps(key.case, key.number, key.variant, engine) if record else ()
        )

    async def _ask(self, key: SampleKey, case: Case) -> Trace:
        scope = self._scope(key)
        self._asking.add(scope)
        try:
            trace = await ask(self._plan.targets[key.variant], case, key.number, scope, self._gateway)
        finally:
            self._asking.discard(scope)
        footprint = scope.footprint()
        if self._plan.note_footprint(key.variant, footprint.files, reached_outside=footprint.reached_outside):
            self._writer.note_setup(self._plan.setup)
        return trace

    async def _score(self, key: SampleKey, engine: Engine, fields: JsonObject) -> Verdict:
        scope = self._scope(key, engine.name)
        verdict = await engine.score(scope, fields)
        if scope.has_steps:
            # After an engine error, replaying the same replies would only give the same error.
            self._writer.drop_steps(key, engine.name)
        return verdict
