"""From a suite's `target` and `variants` to the targets themselves."""

from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import Place, bad, some, suggest
from punica_evals_tui.datatypes.json_values import JsonObject, object_or_empty
from punica_evals_tui.datatypes.messages import Message
from punica_evals_tui.gateway.catalog import Catalog
from punica_evals_tui.hub.targets.base import SuiteCases, Target, refuse, turns_of
from punica_evals_tui.hub.targets.capability import CapabilityTarget, RecordedTarget
from punica_evals_tui.hub.targets.instruction_class import InstructionClassTarget
from punica_evals_tui.hub.targets.replies import picking_settings
from punica_evals_tui.hub.targets.toolbox import callable_endpoint
from punica_evals_tui.llm.prompts import Prompt
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.llm.router import Embeddings, Models
from punica_evals_tui.workspace import evals_yaml, instruction_classes
from punica_evals_tui.workspace.dataset import Dataset
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.instruction_classes import ClassFile
from punica_evals_tui.workspace.instructions import PROMPT_MESSAGES, Instructions
from punica_evals_tui.workspace.suite import Suite
from punica_evals_tui.workspace.targets import TargetConfig, VariantConfig
from punica_evals_tui.workspace.validation import KeyPath, Locator
from punica_evals_tui.workspace.workspace import Workspace

# The settings of a target that `restored_target` puts back to an earlier run's.
RESTORABLE = frozenset(
    {"systemPrompt", "userPrompt", PROMPT_MESSAGES, "placeholders", "temperature", "maxTokens", "responseFormat"}
    | {"outputSchema", "reasoning", "tools", "toolChoice", "maxSteps", "params", "output", "messages"}
)


class Callables(NamedTuple):
    """A workspace, with the capabilities and the models that its files name."""

    workspace: Workspace
    catalog: Catalog
    models: Models

    @classmethod
    def of(cls, workspace: Workspace) -> "Callables":
        catalog, models = Catalog(workspace), Models(workspace.profiles, workspace.root)
        catalog.add(models)
        catalog.add(Embeddings(workspace.profiles, workspace.root))
        return cls(workspace, catalog, models)


class _Chosen(NamedTuple):
    """The `target` that a suite or one of its variants runs, its id, and where it is written."""

    config: TargetConfig
    id: str
    locate: Locator


def resolve_target(
    suite: Suite, callables: Callables, model: str | None, variant: VariantConfig | None = None
) -> Target:
    """`model` is that of --model, which a variant keeps unless it names a model or a target of its own."""
    chosen, cases = _chosen(suite, variant), _suite_cases(suite, callables, variant)
    _require_fit(suite, chosen, variant)
    if variant:
        model = variant.model or variant.expert_model_id or (None if variant.target else model)
    if chosen.config.kind == "instructionClass":
        instructions = _instructions(suite, callables.workspace, chosen, variant)
        endpoint = callables.models.named(model or instructions.settings.expert_model_id)
        return InstructionClassTarget(instructions, endpoint, callables.catalog, cases, is_variant=bool(variant))
    if variant and variant.params:
        merged = chosen.config.model_copy(update={"params": chosen.config.params | variant.params})
        chosen = chosen._replace(config=merged)
    target = _from_replies(suite, callables.catalog, chosen, cases)
    if model:
        what = "recorded" if chosen.config.kind == "recorded" else "a capability"
        target.warnings.append(f"--model has no effect on '{suite.id}', whose target is {what}")
    return target


def restored_target(suite: Suite, callables: Callables, stored: JsonObject, model: ModelEndpoint | None) -> Target:
    """The suite's own target, with exactly those settings of RESTORABLE that a run stored, on that model.

    Secrets are struck from stored settings, so one that is stored as today's would be is taken from today's files.
    """
    chosen, cases = _chosen(suite, None), _suite_cases(suite, callables, None)
    today = resolve_target(suite, callables, None).settings
    differing = {name: stored.get(name) for name in RESTORABLE if stored.get(name) != today.get(name)}
    if chosen.config.kind == "instructionClass":
        instructions = _instructions(suite, callables.workspace, chosen, None)
        instructions.restore(differing)
        model = model or callables.models.named(instructions.settings.expert_model_id)
        return InstructionClassTarget(instructions, model, callables.catalog, cases, is_variant=True)
    todays_params = object_or_empty(today.get("params"))
    differing["params"] = {
        name: chosen.config.params[name] if name in todays_params and value == todays_params[name] else value
        for name, value in object_or_empty(stored.get("params")).items()
    }
    config = chosen.config.model_copy(update=differing)
    return _from_replies(suite, callables.catalog, chosen._replace(config=config), cases)


def written_at(suite: Suite, callables: Callables, setting: str) -> tuple[File, KeyPath | None]:
    """Where a setting of the suite's own target is, or would be: a prompt's file, or a YAML file and a key in it."""
    workspace, chosen = callables.workspace, _chosen(suite, None)
    if chosen.config.kind == "instructionClass":
        if file := _instructions(suite, workspace, chosen, None).files().get(setting):
            return file, None
        if not chosen.config.is_short and not suite.instruction and chosen.id in workspace.classes:
            key = "expertModelId" if setting == "model" else setting
            return workspace.file(workspace.classes[chosen.id].place.file), [key]
    if suite.id not in workspace.suite_ids:
        raise bad(f"'{suite.id}' is not a suite of evals.yaml", "Edit its file by hand.", suite.place)
    index = workspace.suite_ids.index(chosen.id if chosen.config.kind == "instructionClass" else suite.id)
    key = "expertModelId" if setting == "model" and workspace.config.suites[index].target.expert_model_id else setting
    return workspace.file(evals_yaml.PATH), ["suites", index, "target", key]


def _suite_cases(suite: Suite, callables: Callables, variant: VariantConfig | None) -> SuiteCases:
    is_live = _chosen(suite, variant).config.kind != "recorded"
    user_model = (
        callables.models.named(suite.config.user_model) if is_live and _has_simulated_user(suite.dataset) else None
    )
    return SuiteCases(callables.workspace.root, suite.dataset, user_model)


def _chosen(suite: Suite, variant: VariantConfig | None) -> _Chosen:
    if variant and variant.target:
        of_variant = _locator(suite, variant)
        target_id = variant.target.id_in(suite.id, variant.id)
        return _Chosen(variant.target, target_id, lambda path: of_variant(["target", *path]))
    config = suite.config.target
    return _Chosen(config, config.id_in(suite.id), lambda path: suite.locate(["target", *path]))


def _locator(suite: Suite, variant: VariantConfig) -> Locator:
    """A variant made by --against is written nowhere, so its place is that of the suite's target."""
    listed = suite.config.variants
    start: KeyPath = ["variants", listed.index(variant)] if variant in listed else ["target"]
    return lambda path: suite.locate([*start, *path])


def _has_simulated_user(dataset: Dataset) -> bool:
    turns = (turn for case in dataset.cases.values() if not case.skip for turn in turns_of(case) or ())
    return any("simulate" in object_or_empty(turn) for turn in turns)


def _require_fit(suite: Suite, chosen: _Chosen, variant: VariantConfig | None) -> None:
    """Raises BadInput for a key that this kind of target can't act on."""
    config = chosen.config
    if config.kind == "instructionClass":
        for key, path in picking_settings(config).items():
            if path:
                message = f"'{key}' picks from a capability's reply, and a model answers text"
                raise bad(message, "Remove it.", chosen.locate([key]))
    if config.kind != "capability" and (config.params or (variant and variant.params)):
        place = _locator(suite, variant)(["params"]) if variant and variant.params else chosen.locate(["params"])
        raise bad("'params' are for a function, a command or a service, and this target is none", "Remove them.", place)
    if variant is None:
        return
    place = _locator(suite, variant)([])
    if config.kind != "instructionClass" and variant.class_keys:
        message = f"the variant '{variant.id}' sets {some(variant.class_keys)}, and its target is no prompt"
        raise bad(message, "Put a capability's own settings in `params`, or give the variant a `target`.", place)
    if config.kind == "recorded" and suite.config.target.kind != "recorded":
        message = f"the variant '{variant.id}' is recorded, and the suite's own target is not"
        raise bad(message, "Swap them: the recorded replies set the number of samples.", place)


def _from_replies(suite: Suite, catalog: Catalog, chosen: _Chosen, cases: SuiteCases) -> Target:
    if chosen.config.kind == "capability":
        endpoint = callable_endpoint(catalog, chosen.id, "target", chosen.locate([]))
        return CapabilityTarget(chosen.config, endpoint, cases, chosen.locate)
    if "samples" in suite.config.model_fields_set:
        message = "a recorded target has one sample for each recorded reply"
        raise bad(message, "Remove `samples`.", suite.locate(["samples"]))
    return RecordedTarget(chosen.config, cases, chosen.locate)


def _instructions(suite: Suite, workspace: Workspace, chosen: _Chosen, variant: VariantConfig | None) -> Instructions:
    place = chosen.locate([])
    if suite.instruction:
        written = ClassFile(suite.instruction, place, lambda _: place)
    elif chosen.config.is_short:
        written = chosen.config.as_class(chosen.id, chosen.locate)
    elif chosen.id in workspace.classes:
        written = workspace.classes[chosen.id]
    elif (index := _suite_with_prompt(workspace, chosen.id)) is not None:
        config = workspace.config.suites[index].target
        written = config.as_class(chosen.id, lambda path: workspace.place_in_suite(index, ["target", *path]))
    else:
        remedy = f"{suggest(chosen.id, workspace.classes)} Classes are {instruction_classes.FOLDER}/*.ic.yaml."
        raise bad(f"there is no instruction class '{chosen.id}'", remedy, place)
    instructions = Instructions(workspace.root, written)
    if variant:
        instructions.override(variant, _locator(suite, variant))
    return instructions


def _suite_with_prompt(workspace: Workspace, class_id: str) -> int | None:
    """The position of the suite whose short target is the class of that id."""
    for index, suite in enumerate(workspace.config.suites):
        if suite.id == class_id and suite.target.is_short and suite.target.kind == "instructionClass":
            return index
    return None


def prompt_place(suite: Suite, callables: Callables, variant: VariantConfig | None = None) -> Place:
    """Where to edit what the target does: its prompt, or a capability's source."""
    chosen = _chosen(suite, variant)
    if suite.instruction or chosen.config.kind == "recorded":
        return suite.dataset.file.at()
    if chosen.config.kind == "instructionClass":
        return _instructions(suite, callables.workspace, chosen, variant).prompt_place()
    return callables.catalog.get(chosen.id, chosen.locate([])).source() or chosen.locate([])


def first_messages(workspace: Workspace, suite: Suite, case: Case) -> tuple[Message, ...] | None:
    """What a suite's prompt sends first for a case. None for another kind of target. Raises BadInput."""
    if suite.config.target.kind != "instructionClass":
        return None
    prompt = Prompt(_instructions(suite, workspace, _chosen(suite, None), None))
    refuse(prompt.problems([case], suite.dataset.file))
    return prompt.messages(case.input)
