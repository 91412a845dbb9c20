"""The tools that a class or a case offers to a model, and what else a case adds to a conversation."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.messages import FILE_KEY
from punica_evals_tui.workspace.validation import Name, Strict, invalid


class ToolConfig(Strict):
    """One tool, or with `mcp` every tool of a server. Without `capability` or `result`, a call ends the sample."""

    name: Name | None = None
    description: str | None = None
    parameters: dict[str, Json] | None = Field(None, description="A JSON Schema for the arguments.")
    capability: Name | None = Field(None, description="Called with the arguments.")
    result: Json = Field(None, description="A fixed reply.")
    mcp: Name | None = Field(None, description="An MCP capability, all of whose tools are offered.")

    keeps_null = frozenset({"result"})

    @property
    def has_result(self) -> bool:
        return "result" in self.model_fields_set

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.mcp and self.model_fields_set != {"mcp"}:
            raise invalid("has other keys beside `mcp`", "To offer one tool, write `name` and `capability: ID.TOOL`.")
        if not (self.mcp or self.name):
            raise invalid("has no 'name'", "Add the name by which the model calls it.")
        if self.capability and self.has_result:
            raise invalid("has both `capability` and `result`", "Keep one.")
        if self.parameters and self.parameters.get("type", "object") != "object":
            raise invalid("has parameters whose type is not object", "Write {type: object, properties: {...}}.")
        return self


def _in_our_shape(tool: Json) -> Json:
    """Definitions are often pasted from a request to OpenAI or Anthropic."""
    if not isinstance(tool, dict):
        return tool
    if tool.get("type") == "function":
        tool = {key: value for key, value in tool.items() if key != "type"}
        if isinstance(function := tool.get("function"), dict):
            tool = function | {key: value for key, value in tool.items() if key != "function"}
    if "parameters" in tool:
        return tool
    return {"parameters" if key == "input_schema" else key: value for key, value in tool.items()}


def _with_distinct_names(tools: list[ToolConfig]) -> list[ToolConfig]:
    seen = set()
    for tool in tools:
        if (tool.name, tool.mcp) in seen:
            raise invalid(f"has '{tool.name or tool.mcp}' twice", "Give each tool its own name.")
        seen.add((tool.name, tool.mcp))
    return tools


Tools = Annotated[
    list[Annotated[ToolConfig, BeforeValidator(_in_our_shape, json_schema_input_type=ToolConfig | dict[str, Json])]],
    AfterValidator(_with_distinct_names),
]


class SimulatedTurns(Strict):
    """An entry of `turns` for which a model writes the user's messages."""

    simulate: Name = Field(description="Who the user is, and what they want.")
    max_turns: int = Field(5, ge=1, le=limits.SIMULATED_TURNS)


def _turn(entry: Json) -> str | SimulatedTurns:
    """Pydantic's own union would report an entry's fault once for each of the two shapes."""
    if isinstance(entry, dict) and "role" not in entry and FILE_KEY not in entry:
        return SimulatedTurns.model_validate(entry)
    if not isinstance(entry, str):
        raise invalid("must be text", 'Write the user\'s message, or {"simulate": "who the user is"}.')
    if not entry.strip():
        raise invalid("is empty", "Give it a value.")
    return entry


class Script(Strict):
    """The keys of a dataset's line that shape its conversation."""

    turns: list[Annotated[str | SimulatedTurns, PlainValidator(_turn)]] | None = None
    tools: Tools | None = None
    tool_results: dict[str, Json] = Field(default_factory=dict)

    @property
    def is_simulated(self) -> bool:
        return any(isinstance(turn, SimulatedTurns) for turn in self.turns or ())
