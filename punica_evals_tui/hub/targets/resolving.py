"""From a suite's `target` and `variants` to the targets themselves."""

from dataclasses import dataclass

from punica_evals_tui.datatypes.errors import Place, bad, some, suggest
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.catalog import Catalog
from punica_evals_tui.hub.targets.base import Target
from punica_evals_tui.hub.targets.capability import CapabilityTarget
from punica_evals_tui.hub.targets.instruction_class import InstructionClassTarget
from punica_evals_tui.hub.targets.recorded import RecordedTarget
from punica_evals_tui.hub.targets.replies import picking_settings
from punica_evals_tui.hub.targets.toolbox import callable_endpoint
from punica_evals_tui.llm.router import Embeddings, Models
from punica_evals_tui.workspace import instruction_classes
from punica_evals_tui.workspace.instruction_classes import ClassFile
from punica_evals_tui.workspace.instructions import Instructions
from punica_evals_tui.workspace.suite import Suite
from punica_evals_tui.workspace.targets import TargetConfig, VariantConfig
from punica_evals_tui.workspace.validation import KeyPath, Locator
from punica_evals_tui.workspace.workspace import Workspace


@dataclass(frozen=True)
class Callables:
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


def resolve_target(
    suite: Suite, callables: Callables, model: str | None, variant: VariantConfig | None = None
) -> Target:
    """`model` is that of --model, which a variant keeps unless it names a model or a target of its own."""
    config, place = suite.config.target, suite.locate(["target"])
    if variant:
        place = _locator(suite, variant)([])
        config = variant.target or config
        model = variant.model or variant.expert_model_id or (None if variant.target else model)
        _require_fit(suite, variant, config, place)
    if config.kind == "instructionClass":
        instructions = _instructions(suite, callables.workspace, config, variant, place)
        endpoint = callables.models.named(model or instructions.settings.expert_model_id)
        target: Target = InstructionClassTarget(instructions, endpoint, callables.catalog, suite.dataset)
    else:
        target = _from_replies(suite, callables.catalog, config, place)
        if model:
            what = "recorded" if config.kind == "recorded" else "a capability"
            target.warnings.append(f"--model has no effect on '{suite.id}', whose target is {what}")
    target.settings = secrets.redact_answer({k: value for k, value in target.settings.items() if value is not None})
    return target


def _locator(suite: Suite, variant: VariantConfig) -> Locator:
    """A variant made by --against is written nowhere, so its place is that of the suite's target."""
    listed = suite.config.variants
    start: KeyPath = ["variants", listed.index(variant)] if variant in listed else ["target"]
    return lambda path: suite.locate([*start, *path])


def _require_fit(suite: Suite, variant: VariantConfig, config: TargetConfig, place: Place) -> None:
    if config.kind != "instructionClass" and variant.class_keys:
        message = f"the variant '{variant.id}' sets {some(variant.class_keys)}, and its target is no instruction class"
        raise bad(message, "Give the variant a `target` that is one.", place)
    if config.kind == "recorded" and suite.config.target.kind != "recorded":
        message = f"the variant '{variant.id}' is recorded, and the suite's own target is not"
        raise bad(message, "Swap them: the recorded replies set the number of samples.", place)


def _from_replies(suite: Suite, catalog: Catalog, config: TargetConfig, place: Place) -> Target:
    if config.kind == "recorded":
        if "samples" in suite.config.model_fields_set:
            message = "a recorded target has one sample for each recorded reply"
            raise bad(message, "Remove `samples`.", suite.locate(["samples"]))
        return RecordedTarget(config, suite.dataset.file)
    return CapabilityTarget(config, callable_endpoint(catalog, config.id, "target", place), suite.dataset.file)


def _instructions(
    suite: Suite, workspace: Workspace, config: TargetConfig, variant: VariantConfig | None, place: Place
) -> Instructions:
    if key := next((key for key, path in picking_settings(config).items() if path), None):
        raise bad(f"'{key}' picks from a capability's reply, and a model answers text", "Remove it.", place)
    if suite.instruction:
        written = ClassFile(suite.instruction, place, lambda _: place, [])
    elif config.id in workspace.classes:
        written = workspace.classes[config.id]
    else:
        remedy = f"{suggest(config.id, workspace.classes)} Classes are {instruction_classes.FOLDER}/*.ic.yaml."
        raise bad(f"there is no instruction class '{config.id}'", remedy, place)
    instructions = Instructions(workspace.root, written, workspace.config.version)
    if variant:
        instructions.override(variant, _locator(suite, variant))
    return instructions


def prompt_place(suite: Suite, callables: Callables, variant: VariantConfig | None = None) -> Place:
    """Where to edit what the target does: its prompt, or a capability's source."""
    config, place = (variant and variant.target) or suite.config.target, suite.locate(["target"])
    if suite.instruction or config.kind == "recorded":
        return suite.dataset.file.at()
    if config.kind == "instructionClass":
        return _instructions(suite, callables.workspace, config, variant, place).prompt_place()
    return callables.catalog.get(config.id, place).source() or place
