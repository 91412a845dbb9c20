"""What `blame` starts from: a run's regressed cases, and the targets that they last did better with."""

from dataclasses import dataclass

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, bad, some, suggest
from punica_evals_tui.datatypes.json_values import JsonObject, object_or_empty, text_or_none
from punica_evals_tui.datatypes.jsontext import digest, dumps
from punica_evals_tui.datatypes.results import Drop, SuiteResult
from punica_evals_tui.gateway import secrets
from punica_evals_tui.hub.blame.pieces import MODEL_SETTINGS, PROMPTS, Pieces
from punica_evals_tui.hub.changes import Settings, changes_since, is_hidden, target_changes
from punica_evals_tui.hub.targets.base import Target
from punica_evals_tui.hub.targets.resolving import Callables, resolve_target, restored_target
from punica_evals_tui.llm.providers import CHAT, connect
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.store.baseline import Baseline
from punica_evals_tui.store.records import SuiteRecord, suite_of
from punica_evals_tui.store.run_store import RunStore
from punica_evals_tui.workspace.instructions import PROMPT_MESSAGES
from punica_evals_tui.workspace.profiles import Profile
from punica_evals_tui.workspace.suite import Suite
from punica_evals_tui.workspace.workspace import Workspace


def run_to_blame(workspace: Workspace, store: RunStore, suite: str | None) -> SuiteRecord:
    """The suite's last whole run. Without a suite, that of the only one in which cases regressed."""
    workspace.require_suites()
    latest = next((run.header.suites for run in store.newest_first() if run.header.suites), [])
    known = list(dict.fromkeys([*workspace.suite_ids, *(listed.id for listed in latest)]))
    records = [record for name in ([suite] if suite else known) if (record := store.last_whole(name))]
    if not records and suite and suite not in known:
        raise bad(f"there is no suite '{suite}'", suggest(suite, known))
    if not records:
        raise bad("there is no whole run to blame yet", "Start one with `punica-evals run`.")
    results = [(record, result) for record in records if (result := record.result())]
    beyond_noise = [record for record, result in results if any(drop.confirmed for drop in result.drops)]
    regressed = beyond_noise or [record for record, result in results if result.drops]
    if len(regressed) > 1:
        raise bad(f"cases regressed in several suites: {some(record.id for record in regressed)}", "Name one.")
    return (regressed or records)[0]


class TargetMaker:
    """Makes a suite's target with stored settings in place of today's. It edits no file."""

    def __init__(self, suite: Suite, callables: Callables) -> None:
        self._suite, self._callables = suite, callables
        self.today = resolve_target(suite, callables, None)
        self._models: dict[str, ModelEndpoint] = {}

    def make(self, settings: JsonObject) -> Target:
        """Raises BadInput."""
        today = self.today.endpoint
        model = self._model(settings, today) if isinstance(today, ModelEndpoint) else None
        return restored_target(self._suite, self._callables, settings, model)

    def can_make(self, settings: JsonObject, run: Settings) -> bool:
        """Whether a target can be made that has these settings where they differ from the run's."""
        wanted = target_changes(run, settings)
        if any(secrets.MASK in dumps(change.after) for change in wanted):
            return False
        try:
            missed = {change.field for change in target_changes(settings, self.make(settings).settings)}
        except BadInput:
            return False
        # A tool that comes back runs today's code, which is listed as a change of its own.
        return not any(change.field in missed - {"toolSources"} for change in wanted)

    def _model(self, settings: JsonObject, today: ModelEndpoint) -> ModelEndpoint:
        wanted = {name: settings.get(name) for name in MODEL_SETTINGS}
        same_reasoning = today.profile.reasoning is None or "reasoning" in settings
        if same_reasoning and all(today.settings().get(name) == value for name, value in wanted.items()):
            return today
        key = digest([wanted, settings.get("reasoning")])
        if key not in self._models:
            profile = self._profile(settings, today)
            workspace = self._callables.workspace
            model = connect(CHAT, profile, workspace.profiles.places.get(profile.id), workspace.root)
            assert isinstance(model, ModelEndpoint)
            self._models[key] = model
        return self._models[key]

    def _profile(self, settings: JsonObject, today: ModelEndpoint) -> Profile:
        """One of today's profiles for that server, as only those have its key, with the stored model and settings."""
        models, profiles = self._callables.models, self._callables.workspace.profiles
        on_server = [
            model
            for model in (today, *(models.named(profile.id) for profile in profiles.all))
            if all(model.settings().get(name) == settings.get(name) for name in ("provider", "server"))
        ]
        if not on_server:
            raise bad(f"no profile reaches {settings.get('server') or settings.get('provider')} any more")
        name = text_or_none(settings.get("model")) or ""
        model = next((model for model in on_server if model.profile.model == name), on_server[0])
        update: dict[str, object] = {
            "model": name,
            "api": settings.get("api", "chat"),
            "reasoning": settings.get("reasoning"),
        }
        if model.settings().get("extraBody") != settings.get("extraBody"):
            update["extra_body"] = object_or_empty(settings.get("extraBody"))
        if model.profile.model not in (name, ""):
            update["price"] = None
        return model.profile.model_copy(update=update)


@dataclass(frozen=True)
class Comparison:
    """Some of the regressed cases, and the changes since the run that they are compared with."""

    cases: list[Case]
    earlier_target: JsonObject
    pieces: Pieces


class Suspects:
    """Reads the run and its baseline. It raises BadInput where there is nothing to blame, and makes no call."""

    def __init__(self, record: SuiteRecord, store: RunStore, callables: Callables, limit: int) -> None:
        self.record, self._store, self._limit = record, store, limit
        name = f"run {record.header.id} of '{record.id}'"
        result, baseline = record.result(), record.baseline()
        if result is None or baseline is None:
            raise bad(f"{name} had no baseline, so nothing can have regressed", "Run it again after your next change.")
        if not result.drops:
            raise bad(f"no case regressed in {name}, so there is nothing to blame")
        if record.setup.is_recorded:
            raise bad(f"'{record.id}' scores recorded replies, which can't be asked again")
        self.result: SuiteResult = result
        self.baseline: Baseline = baseline
        self.suite = callables.workspace.suite(record.source, record.header.options.judge)
        self.maker = TargetMaker(self.suite, callables)
        self._require_the_runs_target(callables)
        self.drops = {drop.case_id: drop for drop in self._chosen_drops()}
        self.comparisons = self._comparisons()

    def _require_the_runs_target(self, callables: Callables) -> None:
        """An edit to a prompt since the run does no harm, as the run's own text is sent. One to code does."""
        target = self.record.setup.target
        same_kind = self.maker.today.settings.get("kind") == target.get("kind")
        made = self.maker.make(target) if same_kind else self.maker.today
        if edits := changes_since(target, made.settings, callables.workspace.root):
            fields = some(change.field for change in edits)
            raise bad(
                f"'{self.record.id}' has changed in {fields} since run {self.record.header.id}", "Run it again first."
            )

    def _chosen_drops(self) -> list[Drop]:
        """Those that are beyond noise come first. Among them the choice is seeded, by a hash of the id."""
        today = self.suite.dataset.cases
        chosen: list[Drop] = []
        for drop in sorted(self.result.drops, key=lambda drop: (not drop.confirmed, digest(drop.case_id))):
            case = today.get(drop.case_id)
            if case and self.baseline.paired_means(case) and len(chosen) < self._limit:
                chosen.append(drop)
        if not chosen:
            raise bad("every regressed case has been edited or removed since the run", "Run it again first.")
        return chosen

    def _comparisons(self) -> list[Comparison]:
        """A case that a pinned baseline took in later is compared with the run that it came from."""
        run = self.record.setup.target
        by_run: dict[str, list[Case]] = {}
        for case_id in self.drops:
            by_run.setdefault(self.baseline.run_of(case_id), []).append(self.suite.dataset.cases[case_id])
        by_target: dict[str, Comparison] = {}
        for run_id, cases in by_run.items():
            earlier = self._target_of(run_id)
            if (key := digest(earlier)) not in by_target:
                pieces = Pieces(earlier, run, lambda settings: self.maker.can_make(settings, run))
                by_target[key] = Comparison([], earlier, pieces)
            by_target[key].cases.extend(cases)
        return sorted(by_target.values(), key=lambda comparison: len(comparison.cases), reverse=True)

    def stored_run(self, run_id: str) -> SuiteRecord | None:
        """None where it is not on this machine, or can't be read."""
        try:
            run = self._store.get(run_id)
            return suite_of(run, self.record.id) if run else None
        except BadInput:
            return None

    def _target_of(self, run_id: str) -> JsonObject:
        target = self.baseline.target
        prompts = [target[name] for name in (*PROMPTS, PROMPT_MESSAGES) if name in target]
        has_text = target.get("kind") == "capability" or (prompts and not any(map(is_hidden, prompts)))
        if (run_id != self.baseline.run_id or not has_text) and (record := self.stored_run(run_id)):
            return record.setup.target
        if not has_text:
            why = "git ignores its file" if prompts else "it is too old"
            message = f"the baseline of '{self.record.id}' doesn't hold its prompt, as {why}, and its run is not here"
            raise bad(message, "Run the earlier prompt, make that run the baseline, and run today's again.")
        return target
