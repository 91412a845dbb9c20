"""The tools that a class or a case offers to a model, and what else a case adds to a conversation."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from punica_evals_tui.datatypes.jsontext import Json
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


def _in_our_shape(tool: Any) -> Any:
    """Definitions are often pasted from a request to OpenAI or Anthropic."""
    if not isinstance(tool, dict):
        return tool
    if tool.get("type") == "function":
        tool = {key: value for key, value in tool.items() if key != "type"}
        if isinstance(tool.get("function"), dict):
            tool = tool.pop("function") | tool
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


class Script(Strict):
    """The keys of a dataset's line that shape its conversation."""

    turns: list[Name] | None = None
    tools: Tools | None = None
    tool_results: dict[str, Json] = Field(default_factory=dict)
