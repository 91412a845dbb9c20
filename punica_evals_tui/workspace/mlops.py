"""`.punica/mlops.yaml`: the pipeline's stages."""

from typing import Literal, Self

from pydantic import Field, model_validator

from punica_evals_tui.datatypes.errors import nearest
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.workspace.validation import Lenient, Name, Version, invalid

PATH = ".punica/mlops.yaml"


class Stage(Lenient):
    """One call to a capability, or a gate on its answer."""

    id: Name
    kind: Literal["step", "gate", "pipeline"] | None = Field(
        None, description="Without it, a stage whose answer has `pass` is a gate."
    )
    title: str = ""
    capability: Name | None = None
    input: Json = Field(default_factory=dict, description="${id} or ${id.path} is an earlier stage's answer.")
    on_failure: Literal["stop", "continue"] = "stop"
    approval: Literal["step", "none"] = Field("none", description="step: a person approves the call.")

    @model_validator(mode="before")
    @classmethod
    def _says_gate_under_kind(cls, data: object) -> object:
        """Other keys are ignored, so a gate that is declared under one would not be a gate."""
        for key, value in data.items() if isinstance(data, dict) else ():
            means_kind = key != "kind" and nearest(str(key), ("type", "kind"), 0.75)
            if means_kind and str(value).strip().lower() == "gate":
                raise invalid(f"has `{key}: {value}`, which makes no gate", "Write `kind: gate`.")
        return data

    @model_validator(mode="after")
    def _calls_something(self) -> Self:
        if self.kind != "pipeline" and self.capability is None:
            raise invalid("names no capability", "Add `capability:` with an id from `punica-evals catalog`.")
        return self


class Flow(Lenient):
    """The whole of mlops.yaml."""

    version: Version = 1
    stages: list[Stage] = Field(min_length=1)
