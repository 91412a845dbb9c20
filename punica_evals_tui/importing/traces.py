"""Each trace of an app as one case: the user's question, and the reply that it got.

Three conventions name a span's attributes: OpenTelemetry's GenAI, OpenInference and OpenLLMetry.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad, count, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, text_or_none
from punica_evals_tui.datatypes.message_reader import (
    UnknownShape,
    final_answer,
    read_input,
    read_messages,
    with_results,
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
from punica_evals_tui.importing.content import Content, Destination, Line
from punica_evals_tui.importing.request import Request, simple
from punica_evals_tui.importing.spans import Span, read_spans
from punica_evals_tui.importing.table import where_text
from punica_evals_tui.workspace.disk import File

_KINDS = {
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content", "completion"), "model"),
    **dict.fromkeys(("chain", "agent", "workflow", "invoke_agent", "invoke_workflow"), "app"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
}
_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type")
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
_NO_CONTENT = (
    "GenAI's instrumentation records it only with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only; "
    "OPENINFERENCE_HIDE_INPUTS and TRACELOOP_TRACE_CONTENT=false hide it"
)


class _Call(NamedTuple):
    """One span of a model call."""

    start: int
    end: int
    id: str
    parent: str
    scope: str
    tokens: tuple[int, int] | None

    def repeats(self, other: "_Call") -> bool:
        """Two libraries record one call as two spans, one inside the other."""
        is_inside = other.start <= self.start and self.end <= other.end
        has_same_tokens = None in (self.tokens, other.tokens) or self.tokens == other.tokens
        return has_same_tokens and (self.parent == other.id or (is_inside and self.scope != other.scope))


class _Outermost(NamedTuple):
    """What the app's widest span was asked, and what it answered."""

    start: int
    end: int
    question: str | None
    answer: str | None


@dataclass(slots=True)
class _Trace:
    """What is kept of a trace while the file is read. Lists are kept as JSON text, which takes far less memory."""

    line: int
    calls: tuple[_Call, ...] = ()
    # The end of the last model call, and its messages, with its answer.
    last_end: int = -1
    last_messages: str = "[]"
    first_start: int = sys.maxsize
    first_question: str | None = None
    outermost: _Outermost | None = None
    # Each is a list in JSON.
    sources: tuple[str, ...] = ()
    tool_calls: tuple[str, ...] = ()
    # The attributes that a flag names.
    named: tuple[tuple[str, Json], ...] = ()


@dataclass
class _Reader:
    """Gathers spans by their trace, in whatever order they come."""

    file: File
    names: set[str]
    traces: dict[str, _Trace] = field(default_factory=dict)

    def add(self, span: Span) -> None:
        if (trace := self.traces.get(span.trace)) is None:
            trace = self.traces[span.trace] = _Trace(span.line)
        attributes = span.attributes
        for name in self.names & attributes.keys():
            if (name, attributes[name]) not in trace.named:
                trace.named += ((name, attributes[name]),)
        if (sources := _sources(attributes)) and (text := jsontext.dumps(sources)) not in trace.sources:
            trace.sources += (text,)
        try:
            kind = _kind(attributes)
            if kind == "model":
                _add_model_call(trace, span)
            elif kind == "tool":
                _add_tool_call(trace, _tool_call(attributes))
            elif kind == "app" or not span.parent:
                _add_app_span(trace, span)
        except UnknownShape as error:
            remedy = f"To leave out the traces that start on that line, add --skip-line {trace.line}."
            raise bad(f"span {span.id} of trace {span.trace} {error}", remedy, self.file.at(span.line)) from None


def read_traces(file: File, request: Request, destination: Destination) -> Content:
    allowed = ("target", "append", "where", "keep_field", "category", "skip_line")
    request.require_only("traces", file, *allowed, *(["output"] if request.target else []))
    wanted = request.wanted_values()
    reader = _Reader(file, {*request.named_fields, *wanted})
    for span in read_spans(file):
        if span.line not in request.skip_line:
            reader.add(span)
    traces = reader.traces
    if missing := reader.names - {name for trace in traces.values() for name, _ in trace.named}:
        raise bad(f"no span has the attribute '{some(sorted(missing))}'", "Correct its name.", file.at())
    notes = ["id <- the trace's id", "input <- the user's question"]
    if unwanted := [name for name, trace in traces.items() if not _is_wanted(trace, wanted)]:
        notes.append(f"left out {count(len(unwanted), 'trace')} that --where doesn't keep")
    for name in unwanted:
        del traces[name]
    empty = [name for name, trace in traces.items() if not _question(trace)]
    if len(empty) == len(traces):
        if unwanted and not traces:
            raise bad("--where keeps no trace", "Correct its value.", file.at())
        raise bad(f"none of the {count(len(traces), 'trace')} holds a question", f"{_NO_CONTENT}.", file.at())
    if empty:
        notes.append(f"left out {count(len(empty), 'trace')} with no content, such as {empty[0]}. {_NO_CONTENT}")
    for name in empty:
        del traces[name]
    content = Content(_lines(traces, file, request, destination), notes)
    if destination.is_recorded:
        notes.append("recorded <- its answer, its messages, its sources and its tokens")
        content.suite["target"] = {"kind": "recorded", "output": "output", "messages": "messages", "usage": "usage"}
    else:
        notes.append("left out the traces' answers and system messages, as the target is asked afresh")
    notes.append("left out the spans' other attributes (--keep-field NAME keeps one)")
    notes.append("expect <- nothing, so answers will await a person until the suite has a check")
    return content


def _is_wanted(trace: _Trace, wanted: dict[str, set[str]]) -> bool:
    return all(
        any(name == key and where_text(value) in values for key, value in trace.named)
        for name, values in wanted.items()
    )


def _lines(traces: dict[str, _Trace], file: File, request: Request, destination: Destination) -> Iterator[Line]:
    for name in list(traces):
        trace = traces.pop(name)
        question, messages = _question(trace) or "", _conversation(trace)
        row: JsonObject = {"id": name, "input": question}
        named = dict(trace.named)
        if request.category in named:
            row["category"] = jsontext.as_text(named[request.category])
        if destination.is_recorded:
            row["recorded"] = [_reply(trace, messages)]
        elif earlier := _earlier_turns(messages):
            row["input"] = [*earlier, {"role": "user", "content": question}]
        if source := {key: named[key] for key in request.keep_field if key in named}:
            row["source"] = source
        yield Line(file.at(trace.line), row)


def _question(trace: _Trace) -> str | None:
    """The app's own input, where it has one: the model's last user message may be a filled template."""
    outer = trace.outermost
    if outer and outer.question and outer.start <= trace.first_start:
        return outer.question
    return trace.first_question


def _conversation(trace: _Trace) -> list[Message]:
    """The last model call's, with each tool call of the trace, and ending in what the app answered."""
    messages = read_input(json.loads(trace.last_messages)) or [Message.of("user", _question(trace) or "")]
    answer = final_answer(messages)
    if trace.outermost and trace.outermost.answer and trace.outermost.end >= trace.last_end:
        answer = trace.outermost.answer
    if messages[-1].role == "assistant" and not messages[-1].tool_calls:
        messages.pop()
    shown = [call for message in messages for call in message.tool_calls]
    for name, arguments, call_id, result in map(json.loads, trace.tool_calls):
        if not any(call.name == name and (not call_id or call.id == call_id) for call in shown):
            shown.append(ToolCall(name, arguments, call_id))
            messages += [Message("assistant", (shown[-1],)), Message("tool", (ToolResult(call_id, result),))]
    if answer:
        messages.append(Message.of("assistant", answer))
    return list(with_results(messages).messages)


def _earlier_turns(messages: list[Message]) -> list[Json]:
    """What was said before the last question, without which that may make no sense."""
    asked = max((index for index, message in enumerate(messages) if message.role == "user"), default=0)
    said = [message for message in messages[:asked] if message.role in ("user", "assistant") and message.text]
    return [{"role": message.role, "content": message.text} for message in said]


def _reply(trace: _Trace, messages: list[Message]) -> JsonObject:
    reply: JsonObject = {"output": final_answer(messages), "messages": [message.to_chat() for message in messages]}
    reply["sources"] = [source for text in trace.sources for source in json.loads(text)]
    counted: list[_Call] = []
    around: list[_Call] = []
    for call in sorted(trace.calls, key=lambda call: (call.start, -call.end)):
        around = [other for other in around if other.end >= call.start]
        if call.tokens and not any(call.repeats(other) for other in around):
            counted.append(call)
        if call.tokens:
            around.append(call)
    tokens = [call.tokens for call in counted if call.tokens]
    reply["usage"] = None
    if tokens:
        reply["usage"] = {
            "inputTokens": sum(pair[0] for pair in tokens),
            "outputTokens": sum(pair[1] for pair in tokens),
        }
    return reply


def _kind(attributes: JsonObject) -> str | None:
    for key in _KIND_KEYS:
        if key in attributes:
            return _KINDS.get(str(attributes[key]).lower())
    return "model" if attributes.keys() & {"gen_ai.input.messages", "gen_ai.prompt.0.content"} else None


def _add_model_call(trace: _Trace, span: Span) -> None:
    attributes = span.attributes
    given, made = _first(attributes, _TOKENS_IN), _first(attributes, _TOKENS_OUT)
    tokens = None if given is None and made is None else (_whole(given), _whole(made))
    call = _Call(span.start, span.end, span.id, span.parent, sys.intern(span.scope), tokens)
    if call in trace.calls:
        return  # the span was exported twice
    trace.calls += (call,)
    asked, answered = _messages(attributes, "input"), _messages(attributes, "output")[:1]
    if (question := _last_question(asked)) and span.start < trace.first_start:
        trace.first_start, trace.first_question = span.start, question
    if (asked or answered) and span.end > trace.last_end:
        trace.last_end = span.end
        trace.last_messages = jsontext.readable([message.to_chat() for message in (*asked, *answered)])
    for message in answered:
        for tool_call in message.tool_calls:
            _add_tool_call(trace, tool_call)


def _add_tool_call(trace: _Trace, call: ToolCall) -> None:
    trace.tool_calls += (jsontext.dumps([call.name, call.arguments, call.id, call.result or ""]),)


def _tool_call(attributes: JsonObject) -> ToolCall:
    name = _first(attributes, ("gen_ai.tool.name", "tool.name", "traceloop.entity.name"))
    arguments = _first(attributes, ("gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input"))
    result = _first(attributes, ("gen_ai.tool.call.result", "output.value", "traceloop.entity.output"))
    call_id = _first(attributes, ("gen_ai.tool.call.id", "tool.id"))
    return ToolCall(
        str(name or "tool"), parsed_arguments(arguments), str(call_id or ""), jsontext.as_text(result or "")
    )


def _add_app_span(trace: _Trace, span: Span) -> None:
    outer, attributes = trace.outermost, span.attributes
    if outer and outer.end - outer.start > span.end - span.start:
        return
    question = _text_in(_first(attributes, ("input.value", "traceloop.entity.input")), _QUESTION_KEYS)
    answer = _text_in(_first(attributes, ("output.value", "traceloop.entity.output")), _ANSWER_KEYS)
    question = question or _last_question(_messages(attributes, "input"))
    answer = answer or final_answer(_messages(attributes, "output"))
    if question or answer:
        trace.outermost = _Outermost(span.start, span.end, question, answer)


def _text_in(value: Json, keys: tuple[str, ...]) -> str | None:
    """An app's input or output, which is text or JSON that has the text under a usual key."""
    if isinstance(value, str):
        parsed = jsontext.json_or_text(value)
        if not isinstance(parsed, dict | list):
            return parsed if isinstance(parsed, str) and value.startswith('"') else value
        value = parsed
    if is_message_list(value):
        messages = read_input(value)
        return _last_question(messages) if keys is _QUESTION_KEYS else final_answer(messages)
    if isinstance(value, list):
        return _text_in(value[0], keys) if len(value) == 1 else None
    fields = {simple(key): item for key, item in object_or_empty(value).items()}
    return next(filter(None, (_text_in(fields.get(key), keys) for key in keys if key in fields)), None)


def _last_question(messages: list[Message]) -> str | None:
    return next((message.text for message in reversed(messages) if message.role == "user"), None)


def _messages(attributes: JsonObject, side: str) -> list[Message]:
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


def _sources(attributes: JsonObject) -> list[JsonObject]:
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
