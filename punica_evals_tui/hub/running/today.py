"""A run against the files as they are today. This reads files, but runs no code and makes no call."""

from collections.abc import Iterable
from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, bad, count, some
from punica_evals_tui.datatypes.json_values import JsonObject, object_or_empty
from punica_evals_tui.datatypes.runs import RunOptions, SuiteSetup
from punica_evals_tui.gateway import secrets
from punica_evals_tui.hub.changes import Fingerprint, changes_since, diff, with_known_model
from punica_evals_tui.hub.running.engine_checks import todays_engine_settings
from punica_evals_tui.hub.targets.resolving import Callables, resolve_target
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.workspace.evals_yaml import SuiteConfig
from punica_evals_tui.workspace.suite import Suite
from punica_evals_tui.workspace.workspace import Workspace

# These only pick from a reply, and a run keeps the whole reply. So a change to one needs no new answer.
_PICKING = ("output", "messages", "usage", "cost")


def engine_options(config: SuiteConfig) -> dict[str, JsonObject]:
    return {engine.name: object_or_empty(secrets.strike(engine.options)) for engine in config.engines}


def edits_to_target(record: SuiteRecord, suite: Suite, callables: Callables, variant: str | None = None) -> list[str]:
    """The settings in which today's target differs from the one that gave the run's answers."""
    written = next((config for config in suite.config.variants if config.id == variant), None)
    if variant is not None and written is None:  # made by --against, so no file holds it
        return []
    today = resolve_target(suite, callables, record.header.options.model, written).settings
    changes = changes_since(record.setup.target_of(variant), today, callables.workspace.root)
    return [change.field for change in changes]


def new_answers_needed(record: SuiteRecord, suite: Suite, callables: Callables) -> list[str]:
    """Those of the edits to the suite's own target that would change its replies."""
    try:
        return [field for field in edits_to_target(record, suite, callables) if field not in _PICKING]
    except BadInput:
        return ["target"]


def another_targets(record: SuiteRecord, edits: Iterable[str], command: str) -> BadInput:
    run_id = record.header.id
    message = (
        f"the answers of run {run_id} are another target's: since then, '{record.id}' has changed in {some(edits)}"
    )
    return bad(message, f"Start a new run. To take those answers anyway, name it: punica-evals {command} {run_id}")


def why_not_own(
    was: Suite, setup: SuiteSetup, asked: list[Case], workspace: Workspace, options: RunOptions
) -> str | None:
    """What has changed under a suite while it ran, as after a `git checkout`. `workspace` is read anew."""
    try:
        workspace.require_suites()
        suite = workspace.suite(was.source, options.judge)
        target = resolve_target(suite, Callables.of(workspace), options.model)
    except BadInput:
        return "its files can no longer be read"
    edits = [change.field for change in changes_since(setup.target, target.settings, workspace.root)]
    if suite.config != was.config:
        edits.append("its entry in evals.yaml")
    if suite.dataset.cases is not was.dataset.cases:
        cases = (case for case in suite.dataset.cases.values() if not case.skip)
        found = diff(Fingerprint.of_files(setup, asked), Fingerprint.of_files(setup, cases))
        if found.changes or found.new_replies:
            edits.append("its cases")
    return f"{some(edits)} changed while it ran" if edits else None


class Stale(NamedTuple):
    """What was edited since a run."""

    # Such as "systemPrompt", "checks" or "2 cases". Empty where the run is up to date.
    parts: list[str]
    # The answers still hold, so scoring them again brings the run up to date.
    only_scoring: bool


def stale(record: SuiteRecord, suite: Suite, callables: Callables) -> Stale:
    """Raises BadInput where today's target can't be made."""
    setup, config = record.setup, suite.config
    of_target = edits_to_target(record, suite, callables)
    if not of_target:
        of_target = [f"variant {name}" for name in setup.variants if edits_to_target(record, suite, callables, name)]
    then, options = Fingerprint.of_record(record), record.header.options
    if options.picks_cases:
        cases = [case for case in suite.dataset.cases.values() if case.id in then.cases]
    else:
        cases = [case for case in suite.dataset.cases.values() if not case.skip]
    now = Fingerprint.of_files(_todays_setup(setup, options, suite, callables), cases)
    found = diff(then, now._replace(has_all_cases=True))

    to_ask = {*found.added_cases, *found.new_inputs, *found.new_replies}
    edited = {*to_ask, *found.removed_cases, *found.new_expectations, *found.new_categories}
    parts = list(of_target)
    if found.samples:
        parts.append("samples")
    if found.engine_list or found.engines:
        parts.append("checks")
    if setup.rules.model_dump(exclude={"declared"}) != config.rules().model_dump(exclude={"declared"}):
        parts.append("thresholds")
    if edited:
        parts.append(count(len(edited), "case"))
    needs_answers = to_ask or found.samples or any(field not in _PICKING for field in of_target)
    return Stale(parts, only_scoring=bool(parts) and not needs_answers)


def _todays_setup(stored: SuiteSetup, options: RunOptions, suite: Suite, callables: Callables) -> SuiteSetup:
    """What a flag or the recorded replies decided stays as the run had it."""
    today: dict[str, object] = {}
    if not (options.samples or stored.is_recorded):
        today["samples"] = suite.config.samples
    if options.judge is None:
        today["engines"] = engine_options(suite.config)
        today["engine_settings"] = {
            engine: with_known_model(settings, stored.engine_settings.get(engine, {}), "uses.")
            for engine, settings in todays_engine_settings(suite, callables, stored).items()
        }
    return stored.model_copy(update=today)
