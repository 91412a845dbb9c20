"""Finding a suite's engines, and asking each what it reads and reports before any call is paid for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, collecting, count, suggest
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.datatypes.rules import DeclaredMetric, Rules, name_fits
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.datatypes.traces import SampleKey
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.scoring import Engine
from punica_evals_tui.hub.targets.base import MakeReady
from punica_evals_tui.hub.targets.resolving import Callables
from punica_evals_tui.workspace.evals_yaml import EngineConfig
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS


@dataclass(frozen=True)
class EngineFinder:
    """Attaches a plan's engines. Under `check` (dry), none of the workspace's code runs."""

    callables: Callables
    gateway: Gateway
    make_ready: MakeReady
    dry: bool

    async def attach(self, plan: Plan) -> None:
        """Raises BadInput with every problem that the engines found."""
        problems: list[Problem] = []
        answers: list[tuple[int, Engine, dict[str, Json]]] = []
        owners: dict[str, str] = {}
        for index, config in enumerate(plan.suite.config.engines):
            with collecting(problems):
                engine = await self._find(plan, index, config, owners)
                plan.engines.append(engine)
                answers.append((index, engine, await self._ask(plan, index, engine)))
        read = {
            key
            for _, engine, answer in answers
            for key in _texts(answer, "keys") + _texts(engine.options, "ignoreKeys")
        }
        declared: dict[str, list[DeclaredMetric]] = {}
        for index, engine, answer in answers:
            with collecting(problems):
                await self._apply_check(plan, index, engine, answer)
                if answer.get("metrics") is not None:
                    declared[engine.name] = _declared_metrics(plan, index, engine, answer["metrics"])
                _refuse_problems(plan, index, answer, read)
        plan.update_setup(rules=Rules(**dict(plan.setup.rules) | {"declared": declared}))
        if not problems:
            problems += _threshold_problems(plan)
            plan.warn(*_reversed_thresholds(plan), *_replaced_expectations(plan))
            _note_unread_keys(plan, read, all(isinstance(answer.get("keys"), list) for _, _, answer in answers))
        if problems:
            raise BadInput(*problems)

    async def _find(self, plan: Plan, index: int, config: EngineConfig, owners: dict[str, str]) -> Engine:
        catalog, place = self.callables.catalog, plan.suite.locate(["engines", index])
        scorer = f"evals.{config.id}.score"
        if scorer in plan.suite.capabilities:
            endpoint = catalog.declare(plan.suite.capabilities[scorer], place)
        elif scorer in catalog:
            endpoint = catalog.get(scorer)
        else:
            known = catalog.engines_with("score")
            remedy = f"{suggest(config.id, known)} To add your own, declare {scorer} in capabilities.yaml."
            raise bad(f"there is no engine '{config.id}'", remedy, place)
        # An installed engine's version is left out, or each upgrade would be listed as a change.
        own_code = {} if endpoint.kind == "installed" else endpoint.settings()
        settings = {name: value for name, value in own_code.items() if value is not None and name != "python"}
        if settings := settings | ({"id": config.id} if config.alias else {}):
            plan.setup.engine_settings[config.name] = settings
        engine = Engine(config.id, config.name, config.options, await self.make_ready(endpoint), owners=owners)
        engine.summary = await self._stage(engine, "summary")
        return engine

    async def _stage(self, engine: Engine, stage: str) -> Endpoint | None:
        catalog, name = self.callables.catalog, f"evals.{engine.id}.{stage}"
        # An installed stage knows nothing of a workspace's engine that has taken its name.
        if name not in catalog or (catalog.get(name).kind == "installed" and engine.endpoint.kind != "installed"):
            return None
        return await self.make_ready(catalog.get(name))

    async def _ask(self, plan: Plan, index: int, engine: Engine) -> dict[str, Json]:
        if (check := await self._stage(engine, "check")) is None:
            return {}
        if self.dry and check.kind != "installed":
            plan.warn(f"{check.id} is the workspace's own code, so only a run calls it")
            return {}
        payload = {
            "suite": plan.suite.id,
            "engines": [config.id for config in plan.suite.config.engines],
            "cases": [{"caseId": case.id, "expect": case.expect} for case in plan.cases],
        }
        if plan.setup.some_cases:
            held = {case.id for case in plan.cases}
            others = (case for case in plan.suite.dataset.cases.values() if case.id not in held and not case.skip)
            payload["otherCases"] = [{"caseId": case.id, "expect": case.expect} for case in others]
        scope = self.gateway.scope(SampleKey(plan.suite.id, None, "", 0))
        reply = await scope.call(check, payload | engine.options, is_step=False)
        if reply.error is not None or not isinstance(reply.value, dict | None):
            place = plan.suite.locate(["engines", index])
            raise bad(f"{check.id} failed: {reply.error or 'its answer is not an object'}", "Fix it.", place)
        answer: dict[str, Json] = secrets.redact_answer(reply.value) or {}
        return answer

    async def _apply_check(self, plan: Plan, index: int, engine: Engine, answer: dict[str, Json]) -> None:
        plan.warn(*(str(_located(plan, index, warning)) for warning in _listed(answer, "warnings")))
        if isinstance(answer.get("options"), dict):
            engine.options = answer["options"] | engine.options
        if isinstance(calls := answer.get("modelCalls"), int) and calls > 0:
            plan.engine_model_calls += calls
            model = self.callables.models.named(str(answer.get("model") or ""))
            asked = {f"uses.{name}": value for name, value in model.settings().items() if value is not None}
            plan.setup.engine_settings.setdefault(engine.name, {}).update(asked)
            await self.make_ready(model)


def _texts(mapping: dict[str, Json], key: str) -> list[str]:
    return [text for text in mapping[key] if isinstance(text, str)] if isinstance(mapping.get(key), list) else []


def _listed(answer: dict[str, Json], key: str) -> list[Json]:
    found = answer.get(key) or []
    return found if isinstance(found, list) else [found]


def _located(plan: Plan, index: int, found: Json) -> Problem:
    found = found if isinstance(found, dict) else {"message": found}
    message, remedy = as_text(found.get("message", found)), as_text(found.get("remedy", ""))
    if case := plan.suite.dataset.cases.get(str(found.get("caseId"))):
        return Problem(f"case '{case.id}': {message}", remedy, plan.suite.dataset.file.at(case.line))
    return Problem(message, remedy, plan.suite.locate(["engines", index]))


def _refuse_problems(plan: Plan, index: int, answer: dict[str, Json], read: set[str]) -> None:
    refusal = [answer.get("reason") or "the engine refused the expectations"] * (answer.get("pass") is False)
    # A key that looks misspelt to one engine may be just what another reads.
    found = [
        p for p in _listed(answer, "problems") or refusal if not (isinstance(p, dict) and str(p.get("key")) in read)
    ]
    if found:
        raise BadInput(*(_located(plan, index, problem) for problem in found[:MOST_PROBLEMS]))


def _declared_metrics(plan: Plan, index: int, engine: Engine, listed: Json) -> list[DeclaredMetric]:
    try:
        metrics = [DeclaredMetric.model_validate({"name": m} if isinstance(m, str) else m) for m in listed]
    except (ValidationError, TypeError):
        remedy = 'Answer like {"metrics": [{"name": "x.score", "unit": true}]}.'
        place = plan.suite.locate(["engines", index])
        raise bad(f"evals.{engine.id}.check gave `metrics` in another shape", remedy, place) from None
    return [metric.model_copy(update={"name": engine.metric_name(metric.name)}) for metric in metrics]


def _threshold_problems(plan: Plan) -> Iterator[Problem]:
    rules = plan.setup.rules
    known = [*(metric for metrics in rules.declared.values() for metric in metrics), DeclaredMetric(name=OK_RATE)]
    for name in rules.names:
        place = plan.suite.locate(["thresholds", name])
        fitting = [metric for metric in known if name_fits(metric.name, name) or name_fits(name, metric.name)]
        if not fitting and not name.endswith("*") and 0 < len(rules.declared) == len(plan.engines):
            yield Problem(f"no engine of this suite reports '{name}'", suggest(name, (m.name for m in known)), place)
        bounds = rules.written_under(name)
        summary = next((metric for metric in fitting if metric.summary), None)
        if summary and any(bound.no_regression or not bound.on_suite_mean for bound in bounds):
            message = (
                f"{summary.name} is one figure for the whole suite, so it takes no noRegression, category or figure"
            )
            yield Problem(message, "Give it a min or a max.", place)


def _reversed_thresholds(plan: Plan) -> Iterator[str]:
    rules = plan.setup.rules
    for name in rules.names:
        bounds, known = rules.written_under(name), rules.declaration(name)
        only_min = any(bound.min is not None for bound in bounds) and all(bound.max is None for bound in bounds)
        if known and known.lower_is_better and only_min:
            message = f"lower is better for {name}, but its threshold is a minimum, so any higher figure passes"
            yield str(Problem(message, "For a limit, write {max: ...}.", plan.suite.locate(["thresholds", name])))


def _replaced_expectations(plan: Plan) -> Iterator[str]:
    """An option named `expect` takes the place of a case's own, which only another engine can then read."""
    replaced = plan.engines and all("expect" in engine.options for engine in plan.engines)
    if replaced and (cases := sum(bool(case.expect) for case in plan.cases)):
        message = f"the option 'expect' replaces the expectations of {count(cases, 'case')}, so nothing checks those"
        remedy = "To check both, list the engine twice, and give one entry a name with `as:`."
        yield str(Problem(message, remedy, plan.suite.locate(["engines", 0])))


def _note_unread_keys(plan: Plan, read: set[str], known: bool) -> None:
    unread: Counter[str] = Counter()
    first: dict[str, Case] = {}
    for case in plan.cases:
        for key in case.expect if isinstance(case.expect, dict) else ["expect"] * (case.expect is not None):
            if key not in read and known:
                unread[key] += 1
                first.setdefault(key, case)
        for key in case.stray_keys:
            if not any(key in _texts(engine.options, "ignoreKeys") for engine in plan.engines):
                unread[key] += 1
                first.setdefault(key, case)
    plan.update_setup(unread_keys=dict(unread.most_common(MOST_PROBLEMS)))
    for key, cases in plan.setup.unread_keys.items():
        place = plan.suite.dataset.file.at(first[key].line)
        remedy = "Add the engine that reads it, or list it in an engine's option ignoreKeys."
        plan.warn(
            f"{place}: no engine of this suite reads '{key}' ({count(cases, 'case')}), so the gate fails. {remedy}"
        )
