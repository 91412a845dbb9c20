"""A suite's `target` and `variants`, as evals.yaml gives them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, some
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.workspace.capabilities import CapabilityConfig, CapabilitySettings
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.instruction_classes import ClassFile, ClassSettings, InstructionClass, key_of
from punica_evals_tui.workspace.prompt_files import named_files, prompt_file
from punica_evals_tui.workspace.validation import Locator, Name, invalid

Kind = Literal["instructionClass", "capability", "recorded"]


class ModelSettings(ClassSettings):
    """A class's settings as evals.yaml holds them, where the model is named by `model`."""

    model: Name | None = Field(None, description="A profile's id or model, or a model's name.")

    @model_validator(mode="after")
    def _names_one_model(self) -> Self:
        if self.model and self.expert_model_id:
            raise invalid("has both `model` and `expertModelId`", "Keep `model`.")
        return self

    @property
    def class_keys(self) -> list[str]:
        """Those of its keys that only a prompt for a model can act on."""
        keys = list(map(key_of, self.written_settings))
        return ["model", *keys] if self.model else keys


class TargetConfig(ModelSettings, CapabilitySettings):
    """What a suite measures: a class or a capability by its id or, with no `kind`, the keys of one."""

    written_kind: Kind | None = Field(None, alias="kind")
    id: Name = Field("", description="The class or the capability. Only with `kind`.")
    output: Name | None = Field(None, description="A dotted path to the part of the reply that is scored; . is all.")
    messages: Name | None = Field(None, description="A dotted path to the conversation in the reply; . is all of it.")
    usage: Name | None = Field(None, description="A dotted path to the tokens that the reply says it used.")
    cost: Name | None = Field(None, description="A dotted path to the US dollars that the reply says it cost.")
    params: dict[str, Json] = Field(default_factory=dict, description="Settings that a capability is given.")

    @property
    def kind(self) -> Kind:
        return self.written_kind or ("capability" if self._capability_keys else "instructionClass")

    @property
    def is_short(self) -> bool:
        return self.written_kind is None

    @property
    def _capability_keys(self) -> list[str]:
        fields = CapabilitySettings.model_fields
        written = self.model_fields_set - {"description"}
        return [field.alias or name for name, field in fields.items() if name in written]

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        for_model, for_capability = self.class_keys, self._capability_keys
        if not self.is_short:
            if own := for_model + for_capability:
                remedy = "Move them to the class or the capability, or leave out `kind` and `id`."
                raise invalid(f"has {some(own)} beside `kind`", remedy)
            if self.kind != "recorded" and not self.id:
                raise invalid("has no 'id'", "Add the id of the instruction class or capability.")
        elif self.id:
            raise invalid("has an `id` and no `kind`", "Add `kind: instructionClass` or `kind: capability`.")
        elif for_model and for_capability:
            remedy = "Keep one kind. A model's limits go in its profile, and a capability's settings in `params`."
            raise invalid(f"mixes a prompt's {some(for_model)} with a capability's {some(for_capability)}", remedy)
        elif not for_model and (self.mcp or sum(bool(way) for way in (self.python, self.command, self.http)) != 1):
            remedy = "Give it a `model` or a prompt, or exactly one of `python`, `command` and `http`, or a `kind`."
            raise invalid("doesn't say what to measure", remedy)
        return self

    def id_in(self, suite_id: str, variant_id: str | None = None) -> str:
        """A short target is named after its suite, and after the variant whose own target it is."""
        if not self.is_short:
            return self.id or "recorded"
        return suite_id if variant_id is None else f"{suite_id}.{variant_id}"

    def as_class(self, class_id: str, locate: Locator) -> ClassFile:
        """For a short target."""
        settings = self.written_settings | {"expert_model_id": self.model or self.expert_model_id}
        return ClassFile(InstructionClass(id=class_id).model_copy(update=settings), locate([]), locate)

    def as_capability(self, capability_id: str) -> CapabilityConfig:
        """For a short target."""
        written = CapabilitySettings.model_fields.keys() & self.model_fields_set
        settings = {name: getattr(self, name) for name in written}
        return CapabilityConfig.model_construct(None, id=capability_id, **settings)


class VariantConfig(ModelSettings):
    """Another way to answer the same cases: another model, other settings or another target."""

    id: Name
    target: TargetConfig | None = None
    params: dict[str, Json] = Field(default_factory=dict, description="Merged over the target's own.")

    # A null takes the class's setting away.
    keeps_null = frozenset(map(key_of, ClassSettings.model_fields.keys() - {"max_steps", "trim_files"}))


def declare_short_capabilities(
    capabilities: list[tuple[CapabilityConfig, Place]],
    suite_id: str,
    target: TargetConfig,
    variants: Sequence[VariantConfig],
    locate: Locator,
) -> None:
    """Adds to `capabilities` those that a suite's short targets stand for. Raises BadInput where an id is taken."""
    written = [(target, target.id_in(suite_id), locate(["target"]))]
    for index, variant in enumerate(variants):
        if own := variant.target:
            written.append((own, own.id_in(suite_id, variant.id), locate(["variants", index, "target"])))
    for config, capability_id, place in written:
        if not config.is_short or config.kind != "capability":
            continue
        if taken := next((at for other, at in capabilities if other.id == capability_id), None):
            message = f"this target is the capability '{capability_id}', and {taken} has one of that id"
            raise BadInput(Problem(message, "Rename the suite or that capability, or name it with `kind`.", place))
        capabilities.append((config.as_capability(capability_id), place))


def files_of_targets(root: Path, target: TargetConfig, variants: Sequence[VariantConfig]) -> Iterator[File]:
    """The prompts' files and the files in `params` that a suite's own entry names."""
    configs: list[TargetConfig | VariantConfig] = [target, *variants]
    configs += [variant.target for variant in variants if variant.target]
    for config in configs:
        yield from named_files(config.params, root)
        for path in config.prompt_paths:
            with suppress(BadInput):  # a run reports it
                yield prompt_file(root, path)
