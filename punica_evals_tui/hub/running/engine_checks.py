"""Finding a suite's engines, and asking each what it reads and reports before any call is paid for."""

from collections import Counter
from dataclasses import dataclass

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.engine_answers import CheckAnswer, Finding, MalformedAnswer
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, collecting, count, suggest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, text_or_none
from punica_evals_tui.datatypes.messages import attachments_in
from punica_evals_tui.datatypes.rules import DeclaredMetric, Rules
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.traces import SampleKey
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.python_checks import check_answer
from punica_evals_tui.hub.running.scoring import Engine
from punica_evals_tui.hub.running.threshold_checks import threshold_problems
from punica_evals_tui.hub.targets.base import MakeReady
from punica_evals_tui.hub.targets.resolving import Callables
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.workspace.capabilities import CapabilityConfig
from punica_evals_tui.workspace.dataset import remedy_for_stray
from punica_evals_tui.workspace.evals_yaml import EngineConfig
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS
from punica_evals_tui.workspace.suite import Suite

# Starts the name of each setting of the model that an engine calls.
_USES = "uses."


@dataclass(frozen=True)
class EngineFinder:
    """Attaches a plan's engines. Under `check` (dry), none of the workspace's code runs."""

    callables: Callables
    gateway: Gateway
    make_ready: MakeReady
    dry: bool
    # False where the engines that call a model will not be used, so that their models need no key.
    ask_models: bool = True

    async def attach(self, plan: Plan, *, vet_cases: bool = True) -> None:
        """Raises BadInput with every problem that the engines found, in the cases too unless told otherwise."""
        problems: list[Problem] = []
        answers: list[tuple[int, Engine, CheckAnswer]] = []
        owners: dict[str, str] = {}
        for index, config in enumerate(plan.suite.config.engines):
            with collecting(problems):
                engine, answer = await self._find(plan, index, config, owners)
                plan.engines.append(engine)
                engine.keys, engine.model_calls = answer.keys, answer.model_calls
                answers.append((index, engine, answer))
        declared: dict[str, list[DeclaredMetric]] = {}
        for index, engine, answer in answers:
            plan.warn(*(str(_located(plan, index, warning)) for warning in answer.warnings))
            engine.options = answer.options | engine.options
            if answer.metrics is not None:
                declared[engine.name] = [_renamed(metric, engine) for metric in answer.metrics]
            if vet_cases:
                problems += [_located(plan, index, found) for found in _refusals(answer, plan.engines)]
            with collecting(problems):
                await self._attach_model(plan, engine, answer)
        plan.update_setup(rules=Rules(**dict(plan.setup.rules) | {"declared": declared}))
        if not problems:
            problems += threshold_problems(plan)
            _note_unread_keys(plan)
        if problems:
            raise BadInput(*problems)

    async def _find(
        self, plan: Plan, index: int, config: EngineConfig, owners: dict[str, str]
    ) -> tuple[Engine, CheckAnswer]:
        endpoint = _scoring_endpoint(plan.suite, self.callables, index)
        if settings := _own_settings(config, endpoint):
            plan.setup.engine_settings[config.name] = settings
        if config.python:
            source = endpoint.source()
            endpoint.verify()
            file = self.callables.workspace.file(source.file) if source and source.file.endswith(".py") else None
            answer = check_answer(config.name, config.python.rpartition(":")[2], file, plan.suite)
            return Engine(config.name, config.name, {}, await self.make_ready(endpoint), owners=owners), answer
        engine = Engine(config.id, config.name, config.options, await self.make_ready(endpoint), owners=owners)
        engine.summary = await self._stage(engine, "summary")
        return engine, await self._ask(plan, index, engine)

    async def _stage(self, engine: Engine, stage: str) -> Endpoint | None:
        catalog, name = self.callables.catalog, f"evals.{engine.id}.{stage}"
        # An installed stage knows nothing of a workspace's engine that has taken its name.
        if name not in catalog or (catalog.get(name).kind == "installed" and engine.endpoint.kind != "installed"):
            return None
        return await self.make_ready(catalog.get(name))

    async def _ask(self, plan: Plan, index: int, engine: Engine) -> CheckAnswer:
        if (check := await self._stage(engine, "check")) is None:
            return CheckAnswer()
        if self.dry and check.kind != "installed":
            plan.warn(f"{check.id} is the workspace's own code, so only a run calls it")
            return CheckAnswer()
        scope = self.gateway.scope(SampleKey(plan.suite.id, None, "", 0))
        reply = await scope.call(check, _check_payload(plan) | engine.options, is_step=False)
        fault = reply.error
        if fault is None:
            try:
                return CheckAnswer.read(secrets.redact_answer(reply.value))
            except MalformedAnswer as error:
                fault = str(error)
        raise bad(f"{check.id} failed: {fault}", "Fix it.", plan.suite.locate(["engines", index]))

    async def _attach_model(self, plan: Plan, engine: Engine, answer: CheckAnswer) -> None:
        if answer.model_calls <= 0 or not self.ask_models:
            return
        plan.engine_model_calls += answer.model_calls
        model = self.callables.models.named(answer.model or "")
        await self.make_ready(model)
        # Only now, since a server may first have had to name its model.
        plan.setup.engine_settings.setdefault(engine.name, {}).update(_model_settings(model))
        sent = set(answer.sends_files_of)
        for attachment in {file for case in plan.cases if case.id in sent for file in attachments_in(case.input)}:
            model.require_attachment(attachment)


def todays_engine_settings(suite: Suite, callables: Callables, stored: SuiteSetup) -> dict[str, JsonObject]:
    """What a run would store as `engine_settings` now. It runs no code and needs no key. Raises BadInput."""
    found = {}
    for index, config in enumerate(suite.config.engines):
        settings = _own_settings(config, _scoring_endpoint(suite, callables, index))
        if any(name.startswith(_USES) for name in stored.engine_settings.get(config.name, ())):
            settings |= _model_settings(callables.models.named(text_or_none(config.options.get("model")) or ""))
        if settings:
            found[config.name] = settings
    return found


def _scoring_endpoint(suite: Suite, callables: Callables, index: int) -> Endpoint:
    catalog, config, place = callables.catalog, suite.config.engines[index], suite.locate(["engines", index])
    if config.python:
        function = CapabilityConfig(
            id=f"evals.{config.name}.score", python=config.python, interpreter=config.interpreter
        )
        return catalog.declare_check(function, place, config.name)
    scorer = f"evals.{config.id}.score"
    if scorer in suite.capabilities:
        return catalog.declare(suite.capabilities[scorer], place)
    if scorer in catalog:
        return catalog.get(scorer)
    remedy = f"{suggest(config.id, catalog.engines_with('score'))} Your own goes in as {{python: FILE:FUNCTION}}."
    raise bad(f"there is no engine '{config.id}'", remedy, place)


def _own_settings(config: EngineConfig, endpoint: Endpoint) -> JsonObject:
    # An installed engine's version is left out, or each upgrade would be listed as a change.
    own_code = {} if endpoint.kind == "installed" else endpoint.settings()
    settings: JsonObject = {name: value for name, value in own_code.items() if value is not None}
    if config.python:  # not a capability, which has `python` too
        settings["function"] = settings.pop("python")
    elif config.alias:
        settings["id"] = config.id
    return settings


def _model_settings(model: ModelEndpoint) -> JsonObject:
    return {_USES + name: value for name, value in model.settings().items() if value is not None}


def _check_payload(plan: Plan) -> JsonObject:
    payload: JsonObject = {
        "suite": plan.suite.id,
        "engines": [config.python or config.id for config in plan.suite.config.engines],
        "cases": [_case_to_check(plan, case) for case in plan.cases],
    }
    if left_out := _cases_left_out(plan):
        payload["otherCases"] = [{"caseId": case.id, "expect": case.expect} for case in left_out]
    return payload


def _cases_left_out(plan: Plan) -> list[Case]:
    held = {case.id for case in plan.cases}
    return [case for case in plan.suite.dataset.cases.values() if case.id not in held and not case.skip]


def _case_to_check(plan: Plan, case: Case) -> Json:
    described: JsonObject = {"caseId": case.id, "expect": case.expect}
    if attachments := [attachment.to_json() for attachment in attachments_in(case.input)]:
        described["attachments"] = [*attachments]
    offered = [target.tool_names(case) for target in plan.targets.values()]
    if offered and None not in offered:
        described["tools"] = [*dict.fromkeys(name for names in offered for name in names or ())]
    return described


def _renamed(metric: DeclaredMetric, engine: Engine) -> DeclaredMetric:
    return metric.model_copy(update={"name": engine.metric_name(metric.name)})


def _refusals(answer: CheckAnswer, engines: list[Engine]) -> list[Finding]:
    if not answer.problems and not answer.passed:
        return [Finding(message=answer.reason or "the engine refused the expectations")]
    # A key that looks misspelt to one engine may be just what another reads.
    read = _ignored_keys(engines).union(*(engine.keys or () for engine in engines))
    return [found for found in answer.problems if found.key not in read][:MOST_PROBLEMS]


def _ignored_keys(engines: list[Engine]) -> set[str]:
    return {str(key) for engine in engines for key in list_or_empty(engine.options.get("ignoreKeys"))}


def _located(plan: Plan, index: int, found: Finding) -> Problem:
    dataset, remedy = plan.suite.dataset, found.remedy or ""
    if found.case_id is not None and (case := dataset.cases.get(str(found.case_id))):
        return Problem(f"case '{case.id}': {found.message}", remedy, dataset.file.at(case.line))
    return Problem(found.message, remedy, plan.suite.locate(["engines", index]))


def _note_unread_keys(plan: Plan) -> None:
    """Part of a case's expectation is then never checked, so the gate fails."""
    # An engine with the option `expect` gets that in place of a case's own.
    readers = [engine for engine in plan.engines if "expect" not in engine.options]
    all_say = all(engine.keys is not None for engine in readers)
    ignored = _ignored_keys(plan.engines)
    read = ignored.union(*(engine.keys or () for engine in readers))
    unread: Counter[str] = Counter()
    first: dict[str, Case] = {}
    for case in plan.cases:
        keys = [key for key in case.stray_keys if key not in ignored]
        if all_say and case.expect is not None:
            keys += [key for key in (case.expect if isinstance(case.expect, dict) else ["expect"]) if key not in read]
        for key in keys:
            unread[key] += 1
            first.setdefault(key, case)
    plan.update_setup(unread_keys=dict(unread.most_common(MOST_PROBLEMS)))
    for key, cases in plan.setup.unread_keys.items():
        message = f"no engine of this suite reads '{key}' ({count(cases, 'case')}), so the gate fails"
        remedy = f"{_remedy_for_unread(plan, key, first[key])} Or list it in an engine's option ignoreKeys."
        plan.warn(str(Problem(message, remedy, plan.suite.dataset.file.at(first[key].line))))


def _remedy_for_unread(plan: Plan, key: str, case: Case) -> str:
    if key in case.stray_keys:
        return remedy_for_stray(key)
    if hiding := next((engine for engine in plan.engines if key in (engine.keys or ())), None):
        return f"The option `expect` of {hiding.name} replaces it: list that engine once more, named with `as`."
    return "Add the engine that reads it."
