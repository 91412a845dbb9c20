"""JSON Schemas for the files that people write, generated from the models that read them."""

from pydantic import BaseModel, Field

from punica_evals_tui.datatypes.errors import bad, suggest
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import readable
from punica_evals_tui.workspace.capabilities import CapabilitiesConfig
from punica_evals_tui.workspace.evals_yaml import EvalsConfig
from punica_evals_tui.workspace.instruction_classes import InstructionClass
from punica_evals_tui.workspace.json_suite import JsonSuite
from punica_evals_tui.workspace.mlops import Flow
from punica_evals_tui.workspace.profiles import ProfilesConfig
from punica_evals_tui.workspace.validation import Lenient


class DatasetLine(Lenient):
    """One line of a dataset. Those are read by their own checks in dataset.py, for speed."""

    id: str | float
    input: Json
    expect: Json = None
    category: str | float | None = "general"
    skip: bool | None = False
    turns: list[str | dict[str, Json]] | None = Field(
        None, description="Further user messages, or {simulate, maxTurns} for a simulated user."
    )
    tools: list[dict[str, Json]] | None = Field(None, description="Replace the target's tools.")
    tool_results: dict[str, Json] | None = Field(None, description="By tool name, a reply that replaces the real call.")
    recorded: list[Json] | None = Field(None, description="For a recorded target, one reply for each sample.")
    tags: list[str] | None = Field(None, description="Your names for what goes wrong.")
    review_notes: list[dict[str, Json]] | None = Field(None, description="Written by the panel.")
    decisions: list[dict[str, Json]] | None = Field(None, description="Written by `decide` and the panel.")


MODELS: dict[str, type[BaseModel]] = {
    "evals": EvalsConfig,
    "llm-profiles": ProfilesConfig,
    "capabilities": CapabilitiesConfig,
    "instruction-class": InstructionClass,
    "dataset": DatasetLine,
    "json-suite": JsonSuite,
    "mlops": Flow,
}
_ALIASES = {"profiles": "llm-profiles", "suite": "json-suite", "ic": "instruction-class"}


def schema_text(name: str) -> str:
    stem = name.partition(".")[0]
    model = MODELS.get(_ALIASES.get(stem, stem))
    if model is None:
        raise bad(f"there is no schema '{name}'", suggest(name, MODELS))
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return readable(dialect | model.model_json_schema(), indent=2) + "\n"
