"""Everything that can be known before the first call, with every problem in one message."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, bad, collecting
from punica_evals_tui.datatypes.json_values import object_or_empty
from punica_evals_tui.datatypes.jsontext import digest, dumps
from punica_evals_tui.datatypes.runs import RunOptions, SuiteSetup
from punica_evals_tui.gateway.endpoint import Answer, Endpoint, Request
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.hub.changes import FILES_READ
from punica_evals_tui.hub.running import continuing, selection, today
from punica_evals_tui.hub.running.baselines import attach_baselines
from punica_evals_tui.hub.running.earlier_answers import ReusedAnswers
from punica_evals_tui.hub.running.engine_checks import EngineFinder
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.targets.base import Target
from punica_evals_tui.hub.targets.instruction_class import InstructionClassTarget
from punica_evals_tui.hub.targets.resolving import Callables, resolve_target
from punica_evals_tui.llm.providers.base import ProfileEndpoint
from punica_evals_tui.store.records import SuiteRecord, suite_of
from punica_evals_tui.store.run_file import RunFile
from punica_evals_tui.store.run_store import RunStore
from punica_evals_tui.workspace import git, instruction_classes
from punica_evals_tui.workspace.suite import Suite

# The keys of a profile that change no request.
_ONLY_FOR_US = {"price", "concurrency", "max_retries", "timeout_seconds", "requests_per_minute"}

# Gives the ids of the cases that --failed or --where picks in a suite. Raises BadInput.
Pick = Callable[[Suite], set[str]]


class Planner:
    """Makes the plans of one run. Under `check` (dry), none of the workspace's code runs."""

    def __init__(
        self, callables: Callables, gateway: Gateway, store: RunStore, options: RunOptions, *, dry: bool = False
    ) -> None:
        self._callables, self._workspace = callables, callables.workspace
        self._gateway, self._store, self._options, self._dry = gateway, store, options, dry
        self._problems = list(self._workspace.problems)
        # The models of the plan that is being completed.
        self._models_in_use: list[ProfileEndpoint] = []

    async def for_run(self, sources: Sequence[str], pick: Pick | None = None) -> list[Plan]:
        """Empty only where --failed finds nothing that failed."""
        options, suites, plans = self._options, self._suites(sources), []
        self._problems += selection.unknown_names(suites, options) if suites else ()
        for suite in suites:
            with collecting(self._problems):
                plans.append(
                    self._outline(suite, selection.chosen_cases(suite, options, pick(suite) if pick else None))
                )
        if options.cases or options.categories or options.failed or options.where:
            plans = [plan for plan in plans if plan.cases]
            if not (plans or self._problems) and options.where:
                raise bad(f"no case of the last whole run fits '{options.where}'", "Try it with `show --where`.")
            if not (plans or self._problems or options.failed):
                raise bad("no case fits all of those flags", "Leave one of them out.")
        return await self._completed(plans)

    async def for_resume(self, run: RunFile, pick: Pick | None) -> list[Plan]:
        plans = []
        for suite in self._suites([listed.source for listed in run.header.suites]):
            record, picked = suite_of(run, suite.id), None
            if run.header.kind == "rescore" and (earlier := record or self._rescored(run, suite)):
                picked = set(earlier.case_ids())
            elif pick:
                # The last whole run may be another by now, so a started suite keeps the cases that it had.
                picked = set(record.case_ids()) if record else pick(suite)
            plans.append(plan := self._outline(suite, selection.chosen_cases(suite, self._options, picked)))
            plan.resumed = record
        await self._completed(plans)
        for plan in plans:
            with collecting(self._problems):
                continuing.resume(plan, self._rescored(run, plan.suite), self._workspace.root)
        return self._unless_problems(plans)

    async def for_rescore(self, records: Sequence[SuiteRecord], *, is_named: bool) -> list[Plan]:
        """`is_named`: the person chose this run, and so its answers, whichever target gave them."""
        by_id, plans = {record.id: record for record in records}, []
        for suite in self._suites([record.source for record in records]):
            record, plan = by_id[suite.id], self._outline(suite, selection.chosen_cases(suite, RunOptions(), None))
            with collecting(self._problems):
                edits = today.new_answers_needed(record, suite, self._callables)
                if edits and not is_named:
                    raise today.another_targets(record, edits, "rescore")
                plan.update_setup(edited_since_answers=edits)
                continuing.rescore(plan, record)
                plans.append(plan)
        return await self._completed(plans, with_targets=False)

    async def for_probe(self, sources: Sequence[str], *, ask_models: bool) -> list[Plan]:
        """Each suite with all its cases, its engines and its baseline, for answers that come from no target."""
        plans = [
            self._outline(suite, selection.chosen_cases(suite, RunOptions(), None)) for suite in self._suites(sources)
        ]
        for plan in plans:
            target = plan.suite.config.target
            plan.update_setup(target={"kind": target.kind, "id": target.id_in(plan.suite.id)})
        return await self._completed(plans, with_targets=False, ask_models=ask_models)

    def _rescored(self, run: RunFile, suite: Suite) -> SuiteRecord | None:
        source = self._store.get(run.header.answers_from)
        return suite_of(source, suite.id) if source else None

    def _suites(self, sources: Sequence[str]) -> list[Suite]:
        workspace = self._workspace
        suites = workspace.suites(sources or workspace.suite_ids, self._problems, self._options.judge)
        if not suites and not self._problems:
            remedy = "Add one to .punica/evals.yaml (`punica-evals init` creates a starter), or name a JSON suite."
            raise bad(f"there is no suite to run in {workspace.root}", remedy)
        return suites

    def _outline(self, suite: Suite, cases: list[Case]) -> Plan:
        options, config = self._options, suite.config
        everything = suite.dataset.cases.values()
        setup = SuiteSetup(
            id=suite.id,
            name=suite.name,
            samples=options.samples or config.samples,
            skipped=0 if options.cases else sum(case.skip for case in everything),
            skipped_in={} if options.cases else Counter(case.category for case in everything if case.skip),
            engines=today.engine_options(config),
            rules=config.rules(),
            warnings=[*suite.warnings, *self._workspace.environment.warnings],
            env_names=self._workspace.environment.names,
        )
        self._problems += selection.lookalike_categories(suite)
        return Plan(suite, cases, setup.model_copy(update={"some_cases": options.picks_cases}))

    async def _completed(self, plans: list[Plan], *, with_targets: bool = True, ask_models: bool = True) -> list[Plan]:
        for capability in self._options.approve:
            with collecting(self._problems):
                self._callables.catalog.get(capability)
        engines = EngineFinder(self._callables, self._gateway, self.make_ready, self._dry, ask_models)
        # With a broken file, a name that isn't found may well be in it.
        problems = [] if self._workspace.problems else self._problems
        for plan in plans:
            if self._options.picks_cases:
                known = {case.category: None for case in plan.suite.dataset.cases.values() if not case.skip}
                held = {case.category for case in plan.cases}
                plan.update_setup(categories_left_out=[category for category in known if category not in held])
            self._models_in_use.clear()
            with collecting(problems):
                if with_targets:
                    await self._attach_targets(plan)
            with collecting(problems):
                await engines.attach(plan)
            plan.is_local = all(model.is_local for model in self._models_in_use)
        with collecting(self._problems):
            attach_baselines(plans, self._workspace, self._options)
        return self._unless_problems(plans)

    def _unless_problems(self, plans: list[Plan]) -> list[Plan]:
        if self._problems:
            raise BadInput(*self._problems)
        return plans

    async def _attach_targets(self, plan: Plan) -> None:
        options, suite = self._options, plan.suite
        variants = selection.chosen_variants(suite, options)
        for variant in (None, *variants):
            plan.targets[variant.id if variant else None] = resolve_target(
                suite, self._callables, options.model, variant
            )
        for variant in suite.config.variants if self._dry else ():
            resolve_target(suite, self._callables, options.model, variant).check(plan.cases)
        plan.take_target_settings()
        for target in plan.targets.values():
            target.check(plan.cases)
        if plan.setup.is_recorded:
            if options.samples:
                message = f"--samples doesn't apply to '{suite.id}', which has one sample for each recorded reply"
                raise bad(message, "Leave it out, or name the other suites.", suite.locate(["target"]))
            plan.update_setup(samples=max(map(plan.setup.samples_for, plan.cases), default=1))
        if plan.samples > limits.CALLS_PER_SUITE:
            message = f"{plan.samples:,} calls are above the limit of {limits.CALLS_PER_SUITE:,} for a suite"
            raise bad(message, "Lower `samples`, or use --limit.", suite.locate(["samples"]))
        for target in plan.targets.values():
            await target.prepare(self.make_ready)
            plan.warn(*target.warnings)
            if endpoint := target.endpoint:
                endpoint.policy.concurrency = options.concurrency or endpoint.policy.concurrency
                if options.max_cost and not (endpoint.is_model or target.settings.get("cost")):
                    plan.warn("--max-cost can't see what this target spends by itself. If its reply says, set `cost`")
        plan.take_target_settings()  # again, as a model may be known only now that its server was asked
        plan.update_setup(capabilities=self._capability_hashes, private=self._private_settings(plan))
        for variant_id, target in plan.targets.items():
            if target.is_reusable:
                plan.setup.surroundings[variant_id or ""] = self._surroundings(target)
        if options.reuse:
            self._attach_reused(plan)

    def _private_settings(self, plan: Plan) -> list[str]:
        files = {(name, file.path) for target in plan.targets.values() for name, file in target.prompt_files.items()}
        private = {name for name, path in files if git.is_ignored(self._workspace.root, path)}
        for target in plan.targets.values():
            if isinstance(target, InstructionClassTarget) and target.settings["id"] in self._ignored_classes:
                private |= {"systemPrompt", "userPrompt"} - target.prompt_files.keys()
        return sorted(private)

    @cached_property
    def _ignored_classes(self) -> set[str]:
        """Where git ignores all of `.punica/`, the baseline too, no class is more private than the rest."""
        workspace = self._workspace
        files = git.ignored_files(workspace.root, instruction_classes.FOLDER) if workspace.classes else []
        if not files or git.is_ignored(workspace.root, workspace.config.baseline):
            return set()
        return {class_id for class_id, written in workspace.classes.items() if written.place.file in files}

    def _attach_reused(self, plan: Plan) -> None:
        record = self._store.last_whole(plan.suite.id)
        # Only the run that made the answers knows which calls were behind them.
        while record and record.header.answers_from:
            record = self._rescored(record.run, plan.suite)
        if record is None:
            return
        plan.earlier = reused = ReusedAnswers(record, plan.setup, self._workspace.root)
        for variant, source in reused.sources.items():
            files = object_or_empty(record.setup.target_of(source).get(FILES_READ))
            plan.note_footprint(variant, files, reached_outside=False)

    def _surroundings(self, target: Target) -> str:
        """What may shape its answers and is no part of its settings, as it holds keys or differs by machine."""
        model = target.endpoint if isinstance(target.endpoint, ProfileEndpoint) else None
        environment = self._workspace.environment
        variables = {name: environment.get(name) for name in environment.names}
        of_code = target.endpoint.surroundings if target.endpoint else {}
        return digest([variables, of_code, model and self._route_to(model)])

    def _route_to(self, model: ProfileEndpoint) -> list[object]:
        written = model.profile.model_dump(exclude=_ONLY_FOR_US)
        variables = re.findall(r"\$\{(\w+)", dumps(written))
        address = model.profile.connection().base_url if model.profile.provider != "local" else None
        return [model.settings(), written, address, [self._workspace.environment.get(name) for name in variables]]

    @cached_property
    def _capability_hashes(self) -> dict[str, str]:
        """For `--reuse`, which must notice a change in anything that a target called."""
        catalog, models, profiles = self._callables.catalog, self._callables.models, self._workspace.profiles
        own = (catalog.get(config.id) for config, _ in self._workspace.capabilities)
        functions = (endpoint for endpoint in own if endpoint.kind == "python")
        hashes = {function.id: digest([function.settings(), function.surroundings]) for function in functions}
        if hashes:
            settings = {profile.id: self._route_to(models.named(profile.id)) for profile in profiles.all}
            return hashes | {models.id: digest([profiles.default.id, settings])}
        # With no Python, only a target's own model can be called, and its settings are compared anyway.
        return {models.id: ""}

    async def make_ready(self, endpoint: Endpoint[Request, Answer]) -> Endpoint[Request, Answer]:
        if isinstance(endpoint, ProfileEndpoint) and self._options.max_cost and not endpoint.has_price:
            message = f"--max-cost needs a price for {endpoint.profile.model}"
            raise bad(message, "Give it a profile with `price: {input: ..., output: ...}`.", endpoint.place)
        if isinstance(endpoint, ProfileEndpoint):
            self._models_in_use.append(endpoint)
        if self._dry and endpoint.kind != "installed":
            endpoint.verify()
            return endpoint
        return await self._gateway.prepare(endpoint)
