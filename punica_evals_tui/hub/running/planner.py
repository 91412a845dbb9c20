"""Everything that can be known before the first call, with every problem in one message."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, collecting, some
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.runs import RunOptions, SuiteSetup
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.hub.running import continuing, selection
from punica_evals_tui.hub.running.earlier_answers import ReusedAnswers
from punica_evals_tui.hub.running.engine_checks import EngineFinder
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.targets.resolving import Callables, resolve_target
from punica_evals_tui.llm.providers.base import ProfileEndpoint
from punica_evals_tui.store.baseline import read_baselines, read_baselines_at
from punica_evals_tui.store.records import SuiteRecord, suite_of
from punica_evals_tui.store.run_file import RunFile
from punica_evals_tui.store.run_store import RunStore
from punica_evals_tui.workspace.suite import BUILTIN, Suite


class Planner:
    """Makes the plans of one run. Under `check` (dry), none of the workspace's code runs."""

    def __init__(
        self, callables: Callables, gateway: Gateway, store: RunStore, options: RunOptions, *, dry: bool = False
    ) -> None:
        self._callables, self._workspace = callables, callables.workspace
        self._gateway, self._store, self._options, self._dry = gateway, store, options, dry
        self._problems = list(self._workspace.problems)

    async def for_run(self, sources: Sequence[str]) -> list[Plan]:
        """Empty only where --failed finds nothing that failed."""
        suites = self._suites(sources)
        self._problems += selection.unknown_names(suites, self._options) if suites else ()
        failing = self._failing(suites, named=bool(sources))
        plans = [self._outline(suite, selection.chosen_cases(suite, self._options, failing(suite))) for suite in suites]
        if self._options.cases or self._options.categories or self._options.failed:
            plans = [plan for plan in plans if plan.cases]
            if not (plans or self._problems or self._options.failed):
                raise bad("no case fits all of those flags", "Leave one of them out.")
        return await self._completed(plans)

    async def for_resume(self, run: RunFile) -> list[Plan]:
        plans = []
        for suite in self._suites([listed.source for listed in run.header.suites]):
            record = suite_of(run, suite.id)
            # The last whole run may be another by now, so a started suite keeps the cases that it had.
            failing = None if not self._options.failed else set(record.case_ids()) if record else self._failed_in(suite)
            if run.header.kind == "rescore" and (earlier := record or self._rescored(run, suite)):
                failing = set(earlier.case_ids())
            plans.append(plan := self._outline(suite, selection.chosen_cases(suite, self._options, failing)))
            plan.resumed = record
        await self._completed(plans)
        for plan in plans:
            with collecting(self._problems):
                continuing.resume(plan, self._rescored(run, plan.suite))
        return self._unless_problems(plans)

    async def for_rescore(self, records: Sequence[SuiteRecord]) -> list[Plan]:
        by_id, plans = {record.id: record for record in records}, []
        for suite in self._suites([record.source for record in records]):
            plan = self._outline(suite, selection.chosen_cases(suite, RunOptions(), None))
            with collecting(self._problems):
                continuing.rescore(plan, by_id[suite.id])
                plans.append(plan)
        return await self._completed(plans, with_targets=False)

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

    def _failed_in(self, suite: Suite) -> set[str]:
        record = self._store.last_whole(suite.id)
        return selection.failing_cases(record, suite) if record else set()

    def _failing(self, suites: list[Suite], *, named: bool) -> Callable[[Suite], set[str] | None]:
        if not self._options.failed:
            return lambda _: None
        if never_run := [suite.id for suite in suites if self._store.last_whole(suite.id) is None]:
            message = f"--failed needs a whole run, and {some(never_run)} has none yet"
            self._problems.append(Problem(message, "Run it whole first" + ("." if named else ", or name the others.")))
        return self._failed_in

    def _outline(self, suite: Suite, cases: list[Case]) -> Plan:
        options, config = self._options, suite.config
        everything = suite.dataset.cases.values()
        setup = SuiteSetup(
            id=suite.id,
            name=suite.name,
            samples=options.samples or config.samples,
            skipped=0 if options.cases else sum(case.skip for case in everything),
            skipped_in={} if options.cases else Counter(case.category for case in everything if case.skip),
            engines={engine.name: secrets.redact_answer(engine.options) for engine in config.engines},
            rules=config.rules(),
            warnings=[*suite.dataset.warnings, *suite.warnings, *self._workspace.environment.warnings],
            env_names=self._workspace.environment.names,
        )
        plan = Plan(suite, cases, setup)
        plan.update_setup(some_cases=options.picks_cases)
        return plan

    async def _completed(self, plans: list[Plan], *, with_targets: bool = True) -> list[Plan]:
        for capability in self._options.approve:
            with collecting(self._problems):
                self._callables.catalog.get(capability)
        engines = EngineFinder(self._callables, self._gateway, self._make_ready, self._dry)
        # With a broken file, a name that isn't found may well be in it.
        problems = [] if self._workspace.problems else self._problems
        for plan in plans:
            if self._options.picks_cases:
                known = {case.category: None for case in plan.suite.dataset.cases.values() if not case.skip}
                held = {case.category for case in plan.cases}
                plan.update_setup(categories_left_out=[category for category in known if category not in held])
            with collecting(problems):
                if with_targets:
                    await self._attach_targets(plan)
            with collecting(problems):
                await engines.attach(plan)
        with collecting(self._problems):
            self._attach_baselines(plans)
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
        settings = {variant.id: plan.targets[variant.id].settings for variant in variants}
        plan.update_setup(target=plan.targets[None].settings, variants=settings)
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
            await target.prepare(self._make_ready)
            plan.warn(*target.warnings)
            if endpoint := target.endpoint:
                endpoint.policy.concurrency = options.concurrency or endpoint.policy.concurrency
                if options.max_cost and not endpoint.is_model:
                    plan.warn("--max-cost counts model calls only, not what a capability spends by itself")
        plan.update_setup(capabilities=self._capability_hashes)
        if options.reuse and (record := self._store.last_whole(suite.id)):
            # Only the run that made the answers knows which calls were behind them.
            while record.header.answers_from and (source := self._rescored(record.run, suite)):
                record = source
            plan.earlier = ReusedAnswers(record, plan.setup, plan.targets)

    @cached_property
    def _capability_hashes(self) -> dict[str, str]:
        """For `--reuse`, which must notice a change in anything that a target called."""
        catalog, models, profiles = self._callables.catalog, self._callables.models, self._workspace.profiles
        own = (catalog.get(config.id) for config, _ in self._workspace.capabilities)
        hashes = {endpoint.id: digest(endpoint.settings()) for endpoint in own if endpoint.kind == "python"}
        if hashes:
            settings = {profile.id: models.named(profile.id).settings() for profile in profiles.all}
            return hashes | {models.id: digest([profiles.default.id, settings])}
        # With no Python, only a target's own model can be called, and its settings are compared anyway.
        return {models.id: ""}

    async def _make_ready(self, endpoint: Endpoint) -> Endpoint:
        if isinstance(endpoint, ProfileEndpoint) and self._options.max_cost and not endpoint.has_price:
            message = f"--max-cost needs a price for {endpoint.profile.model}"
            raise bad(message, "Give it a profile with `price: {input: ..., output: ...}`.", endpoint.place)
        if self._dry and endpoint.kind != "installed":
            endpoint.verify()
            return endpoint
        return await self._gateway.prepare(endpoint)

    def _attach_baselines(self, plans: list[Plan]) -> None:
        workspace, ref = self._workspace, self._options.baseline_ref
        try:
            stored = read_baselines_at(workspace.root, ref) if ref else read_baselines(workspace.baseline_file)
            for plan in plans:
                plan.baseline = stored.get(plan.suite.id)
                if ref and plan.baseline is None:
                    plan.warn(f"{ref} has no baseline for '{plan.suite.id}'")
        except BadInput as error:
            # Without this way through, a fresh clone could make no run to give `baseline --force`.
            if ref or not self._options.no_baseline:
                raise
            for plan in plans:
                plan.warn(str(error))
                plan.update_setup(baseline_unreadable=True)
            return
        listed = {*workspace.suite_ids, BUILTIN}
        if gone := [
            name for name in stored.entries if name not in listed and not name.lower().endswith((".json", ".jsonc"))
        ]:
            advice = "If it was renamed, rename its entry too; else remove the entry"
            for plan in [plan for plan in plans if plan.baseline is None] or plans[:1]:
                plan.warn(f"the baseline has an entry for {some(gone)}, which evals.yaml doesn't list. {advice}")
