"""`agreement --against`: scoring every answer that people decided, by today's engines and by an earlier run's."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case, Decision, by_answer, majority
from punica_evals_tui.datatypes.errors import BadInput, Unfinished, bad, some
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.messages import ToolCall
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.datatypes.traces import SampleKey, Trace
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.hub.review.agreement import Agreement, Judged, agreement_against, vote_of
from punica_evals_tui.hub.running.engine_checks import EngineFinder
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.scoring import Engine, five_fields
from punica_evals_tui.hub.targets.resolving import Callables
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.workspace.evals_yaml import EngineConfig
from punica_evals_tui.workspace.prompt_files import dataset_with_files
from punica_evals_tui.workspace.suite import Suite

_AT_ONCE = 64


class _Decided(NamedTuple):
    case: Case
    # The one that counts.
    decision: Decision


class _Pairing(NamedTuple):
    """One of today's engines, and the earlier run's engine that it is measured against."""

    today: Engine
    earlier_name: str
    # None where it can't be run as it was, since its code or its model has changed. Its stored verdicts then stand in.
    earlier: Engine | None


@dataclass
class DecidedAnswers:
    """Measures one suite's engines against those of an earlier run. It calls no target."""

    suite: Suite
    record: SuiteRecord
    gateway: Gateway
    pairings: list[_Pairing]

    @classmethod
    async def plan(cls, suite: Suite, record: SuiteRecord, callables: Callables, gateway: Gateway) -> "DecidedAnswers":
        """Raises BadInput before any answer is scored."""
        suite = replace(suite, dataset=dataset_with_files(suite.dataset, callables.workspace.root))
        cases = list(suite.dataset.cases.values())
        if not any(case.decisions for case in cases):
            raise bad(f"nobody has decided an answer of '{suite.id}' yet", "See `punica-evals awaiting`.")
        finder = EngineFinder(callables, gateway, gateway.prepare, dry=False)
        await finder.attach(today := Plan(suite, cases, SuiteSetup(id=suite.id)))
        earlier = await _engines_of_the_run(suite, record, finder)
        names = _earlier_names([engine.name for engine in today.engines], list(record.setup.engines))
        if not names:
            message = (
                f"run {record.header.id} has none of today's engines; it has {some(record.setup.engines) or 'none'}"
            )
            raise bad(message, "Name another run, or give an engine its earlier name with `as`.")
        paired = [engine for engine in today.engines if engine.name in names]
        pairings = [_Pairing(engine, names[engine.name], earlier.get(names[engine.name])) for engine in paired]
        return cls(suite, record, gateway, pairings)

    @property
    def warnings(self) -> list[str]:
        return [
            f"the code or the model of {pairing.earlier_name} has changed since run {self.record.header.id},"
            " so only the answers which that run scored are compared"
            for pairing in self.pairings
            if pairing.earlier is None
        ]

    async def measure(self) -> dict[str, Agreement]:
        """Raises Unfinished where the calls were stopped."""
        decided = list(_decided(self.suite))
        total = len(decided) + sum(map(_for_other_inputs, self.suite.dataset.cases.values()))
        found = {}
        for pairing in self.pairings:
            pairs = await self._judged_twice(pairing, decided)
            found[pairing.today.name] = agreement_against(pairs, left_out=total - len(pairs))
        return found

    async def _judged_twice(self, pairing: _Pairing, decided: list[_Decided]) -> list[tuple[Judged, Judged]]:
        rules, waiting = self.suite.config.rules(), enumerate(decided)
        pairs: dict[int, tuple[Judged, Judged]] = {}

        async def work() -> None:
            for index, (case, decision) in waiting:
                earlier = vote_of(await self._earlier_verdicts(pairing, case, decision), self.record.setup.rules)
                if earlier and (today := vote_of(await self._score(pairing.today, case, decision), rules)):
                    pairs[index] = Judged(case.id, decision, today), Judged(case.id, decision, earlier)

        try:
            async with self.gateway.stopper.until_given_up(), asyncio.TaskGroup() as tasks:
                for _ in range(_AT_ONCE):
                    tasks.create_task(work())
        except* Unfinished as stops:
            raise stops.exceptions[0] from None
        return [pairs[index] for index in sorted(pairs)]

    async def _earlier_verdicts(self, pairing: _Pairing, case: Case, decision: Decision) -> list[Verdict]:
        if pairing.earlier:
            return await self._score(pairing.earlier, _with_earlier_expect(case, self.record), decision)
        _, input_hash = self.record.position_and_hash(case.id) or (None, None)
        samples = self.record.samples(case.id) if input_hash == case.input_hash else []
        name, answer = pairing.earlier_name, decision.answer_hash
        return [sample.verdicts[name] for sample in samples if name in sample.verdicts and sample.answer_hash == answer]

    async def _score(self, engine: Engine, case: Case, decision: Decision) -> list[Verdict]:
        """Empty where a model would have to judge a conversation, of which a decision keeps only the end."""
        if engine.model_calls and (decision.tool_calls or "turns" in (case.script or {})):
            return []
        target = self.record.setup.target
        trace = Trace(
            output=decision.output,
            tool_calls=tuple(map(ToolCall.from_json, decision.tool_calls)),
            calls_are_known=bool(target.get("messages")),
            ended_at_tool=bool(decision.tool_calls),
        )
        scope = self.gateway.scope(SampleKey(self.suite.id, None, case.id, 1), engine.name)
        return [await engine.score(scope, five_fields(self.suite.id, target, case, trace))]


def _decided(suite: Suite) -> Iterator[_Decided]:
    for case in suite.dataset.cases.values():
        for decisions in by_answer(case.decisions, case.input_hash).values() if case.decisions else ():
            if decision := majority(decisions):
                yield _Decided(case, decision)


def _for_other_inputs(case: Case) -> int:
    """The decided answers to an input that the case no longer has."""
    return len(
        {(each.answer_hash, each.input_hash) for each in case.decisions if not each.is_for_input(case.input_hash)}
    )


def _with_earlier_expect(case: Case, record: SuiteRecord) -> Case:
    """A case that the run didn't have keeps today's."""
    earlier = record.case(case.id)
    return replace(case, expect=earlier.expect, known_expect_hash="") if earlier else case


def _earlier_names(today: list[str], earlier: list[str]) -> dict[str, str]:
    """By today's name. Where one engine has gone and one has come, the new one has taken the old one's place."""
    names = {name: name for name in today if name in earlier}
    new, gone = [name for name in today if name not in names], [name for name in earlier if name not in names]
    return names | {new[0]: gone[0]} if len(new) == len(gone) == 1 else names


async def _engines_of_the_run(suite: Suite, record: SuiteRecord, finder: EngineFinder) -> dict[str, Engine]:
    """By name, those that can still be run as they were."""
    stored = record.setup
    cases = [_with_earlier_expect(case, record) for case in suite.dataset.cases.values()]
    dataset = replace(suite.dataset, cases={case.id: case for case in cases})
    found = {}
    for name in stored.engines:
        # Today's thresholds may name metrics that it lacks.
        config = suite.config.model_copy(update={"engines": [_config_of(stored, name)], "thresholds": {}})
        plan = Plan(replace(suite, config=config, dataset=dataset), cases, SuiteSetup(id=suite.id))
        with suppress(BadInput):
            await finder.attach(plan, vet_cases=False)
            if _agree(plan.setup.engine_settings.get(name, {}), stored.engine_settings.get(name, {})):
                found[name] = plan.engines[0]
    return found


def _config_of(stored: SuiteSetup, name: str) -> EngineConfig:
    settings = stored.engine_settings.get(name, {})
    if "function" in settings:
        entry = {"python": settings["function"], "interpreter": settings.get("interpreter"), "as": name}
    else:
        entry = {"id": settings.get("id", name), "as": name if "id" in settings else None}
        entry["options"] = stored.engines[name]
    return EngineConfig.model_validate(entry)


def _agree(now: JsonObject, then: JsonObject) -> bool:
    return bool(now) == bool(then) and all(now[name] == then[name] for name in now.keys() & then.keys())
