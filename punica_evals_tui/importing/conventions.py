"""What a span's attributes say, in each of three conventions: OpenTelemetry's GenAI, OpenInference and OpenLLMetry."""

import sys

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, text_or_none
from punica_evals_tui.datatypes.message_reader import (
    final_answer,
    read_input,
    read_messages,
)
from punica_evals_tui.datatypes.messages import (
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    is_message_list,
    parsed_arguments,
)
from punica_evals_tui.importing.request import simple

_KINDS = {
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content", "completion"), "model"),
    **dict.fromkeys(("chain", "agent", "workflow", "invoke_agent", "invoke_workflow"), "app"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
}
_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type")
_SIGNS_OF_A_PROMPT = ("gen_ai.input.messages", "gen_ai.prompt.0.", "llm.input_messages.")
_SIGNS_OF_AN_ANSWER = ("gen_ai.output.messages", "gen_ai.completion.0.", "llm.output_messages.")
_TOKENS_IN = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_TOKENS_OUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_QUESTION_KEYS = (
    "question",
    "query",
    "input",
    "userinput",
    "message",
    "prompt",
    "messages",
    "inputs",
    "kwargs",
    "args",
)
_ANSWER_KEYS = ("answer", "output", "response", "reply", "result", "messages", "outputs")
# What OpenInference leaves where it is told to hide the content.
_HIDDEN = "__REDACTED__"


def kind_of(attributes: JsonObject) -> str | None:
    """One of "model", "tool" and "app"."""
    named = _first(attributes, _KIND_KEYS)
    if kind := _KINDS.get(str(named).lower()):
        return kind
    # An embedding has a prompt too, so a span of another kind must hold a model's answer.
    signs = _SIGNS_OF_AN_ANSWER if named else _SIGNS_OF_AN_ANSWER + _SIGNS_OF_A_PROMPT
    return "model" if any(key.startswith(signs) for key in attributes) else None


def tokens_of(attributes: JsonObject) -> tuple[int, int] | None:
    """In and out."""
    given, made = _first(attributes, _TOKENS_IN), _first(attributes, _TOKENS_OUT)
    return None if given is None and made is None else (_whole(given), _whole(made))


def tool_call_of(attributes: JsonObject) -> ToolCall:
    name = _first(attributes, ("gen_ai.tool.name", "tool.name", "traceloop.entity.name"))
    arguments = _first(attributes, ("gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input"))
    result = _first(attributes, ("gen_ai.tool.call.result", "output.value", "traceloop.entity.output"))
    call_id = _first(attributes, ("gen_ai.tool.call.id", "tool.id"))
    return ToolCall(
        str(name or "tool"), parsed_arguments(arguments), str(call_id or ""), jsontext.as_text(result or "")
    )


def question_and_answer(attributes: JsonObject) -> tuple[str | None, str | None]:
    """Those of a span of the app itself."""
    question = _text_in(_first(attributes, ("input.value", "traceloop.entity.input")), _QUESTION_KEYS)
    answer = _text_in(_first(attributes, ("output.value", "traceloop.entity.output")), _ANSWER_KEYS)
    question = question or last_question(messages_of(attributes, "input"))
    answer = answer or final_answer(messages_of(attributes, "output"))
    return question, answer


def _text_in(value: Json, keys: tuple[str, ...]) -> str | None:
    """An app's input or output, which is text or JSON that has the text under a usual key."""
    if isinstance(value, str):
        parsed = jsontext.json_or_text(value)
        if not isinstance(parsed, dict | list):
            return parsed if isinstance(parsed, str) and value.startswith('"') else value
        value = parsed
    if is_message_list(value):
        messages = read_input(value)
        return last_question(messages) if keys is _QUESTION_KEYS else final_answer(messages)
    if isinstance(value, list):
        return _text_in(value[0], keys) if len(value) == 1 else None
    fields = {simple(key): item for key, item in object_or_empty(value).items()}
    return next(filter(None, (_text_in(fields.get(key), keys) for key in keys if key in fields)), None)


def last_question(messages: list[Message]) -> str | None:
    return next((message.text for message in reversed(messages) if message.role == "user"), None)


def messages_of(attributes: JsonObject, side: str) -> list[Message]:
    """What a call was sent (`side` is "input") or what it answered. Raises UnknownShape."""
    items = _parsed(attributes.get(f"gen_ai.{side}.messages"))
    if items is None:
        flat = _numbered(attributes, f"llm.{side}_messages.", "message.")
        flat = flat or _numbered(attributes, "gen_ai.prompt." if side == "input" else "gen_ai.completion.")
        items = [_chat_message(fields, "user" if side == "input" else "assistant") for fields in flat]
    if (
        side == "input"
        and isinstance(items, list)
        and (system := _parsed(attributes.get("gen_ai.system_instructions")))
    ):
        items = [{"role": "system", "content": system}, *items]
    messages = [_as_said(message) for message in read_messages(items)]
    return [message for message in messages if message.text != _HIDDEN]


def _as_said(message: Message) -> Message:
    """Its text in one piece, with its calls and results. Thinking is left out, and media are named."""
    media = [f"[{part.kind}]" for part in message.parts if isinstance(part, Opaque)]
    text = " ".join(filter(None, [message.text, *media]))
    tools = [part for part in message.parts if isinstance(part, ToolCall | ToolResult)]
    return Message(message.role, (Text(text), *tools) if text and not message.result else tuple(tools))


def _chat_message(fields: JsonObject, usual_role: str) -> Json:
    """From attributes such as `role`, `content` and `tool_calls.0.name`."""
    content = fields.get("content")
    if parts := _numbered(fields, "contents.", "message_content."):
        content = "".join(str(part["text"]) if "text" in part else f" [{part.get('type')}]" for part in parts)
    elif isinstance(content, str) and content.startswith('[{"type"') and fields.get("role") != "tool":
        content = _parsed(content)
    calls: list[Json] = [
        {key.removeprefix("function."): value for key, value in call.items()}
        for call in _numbered(fields, "tool_calls.", "tool_call.")
    ]
    if "function_call_name" in fields:
        calls.append({"name": fields["function_call_name"], "arguments": fields.get("function_call_arguments_json")})
    role = str(fields.get("role") or usual_role).lower()
    role = {"human": "user", "ai": "assistant", "model": "assistant", _HIDDEN.lower(): usual_role}.get(role, role)
    return {"role": role, "content": content, "tool_calls": calls, "tool_call_id": fields.get("tool_call_id")}


def sources_of(attributes: JsonObject) -> list[JsonObject]:
    documents = _numbered(attributes, "retrieval.documents.", "document.")
    documents += map(object_or_empty, list_or_empty(_parsed(attributes.get("gen_ai.retrieval.documents"))))
    sources: list[JsonObject] = []
    for document in documents:
        name = document.get("id") or text_or_none(object_or_empty(_parsed(document.get("metadata"))).get("source"))
        source = {"id": name, "text": _first(document, ("content", "text")), "score": document.get("score")}
        sources.append({key: value for key, value in source.items() if value is not None})
    return sources


def _numbered(attributes: JsonObject, prefix: str, inner_prefix: str = "") -> list[JsonObject]:
    """The attributes PREFIX.0.a, PREFIX.0.b, PREFIX.1.a and so on, as a list of objects."""
    items: dict[int, JsonObject] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, name = key.removeprefix(prefix).partition(".")
            if number.isascii() and number.isdigit():
                items.setdefault(int(number[:9]), {})[name.removeprefix(inner_prefix)] = value
    return [items[number] for number in sorted(items)]


def _first(attributes: JsonObject, keys: tuple[str, ...]) -> Json:
    return next((attributes[key] for key in keys if attributes.get(key) not in (None, _HIDDEN)), None)


def _parsed(value: Json) -> Json:
    return jsontext.json_or_text(value) if isinstance(value, str) else value


def _whole(value: Json) -> int:
    number = _parsed(value)
    return int(number) if jsontext.is_number(number) and abs(number) < sys.maxsize else 0
