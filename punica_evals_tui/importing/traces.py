"""Each trace of an app as one case: the user's question, and the reply that it got."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad, count, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.message_reader import (
    UnknownShape,
    final_answer,
    read_input,
    with_results,
)
from punica_evals_tui.datatypes.messages import (
    Message,
    ToolCall,
    ToolResult,
)
from punica_evals_tui.importing.content import Content, Destination, Line
from punica_evals_tui.importing.conventions import (
    kind_of,
    last_question,
    messages_of,
    question_and_answer,
    sources_of,
    tokens_of,
    tool_call_of,
)
from punica_evals_tui.importing.request import Request
from punica_evals_tui.importing.spans import Span, read_spans
from punica_evals_tui.importing.table import where_text
from punica_evals_tui.workspace.disk import File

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
    # Those that its answer asks for.
    tool_calls: tuple[ToolCall, ...]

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
    """What is kept of a trace while the file is read. Long lists are kept as JSON, which takes far less memory."""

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
    # From the tools' own spans.
    tool_calls: tuple[ToolCall, ...] = ()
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
        if (sources := sources_of(attributes)) and (text := jsontext.dumps(sources)) not in trace.sources:
            trace.sources += (text,)
        try:
            kind = kind_of(attributes)
            if kind == "model":
                _add_model_call(trace, span)
            elif kind == "tool":
                trace.tool_calls += (tool_call_of(attributes),)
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
    asking = _each_once((call for call in trace.calls if call.tool_calls), _asks_the_same)
    for made in (*trace.tool_calls, *(made for call in asking for made in call.tool_calls)):
        if not any(call.name == made.name and made.id in ("", call.id) for call in shown):
            shown.append(ToolCall(made.name, made.arguments, made.id))
            messages += [
                Message("assistant", (shown[-1],)),
                Message("tool", (ToolResult(made.id, jsontext.as_text(made.result or "")),)),
            ]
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
    counted = _each_once((call for call in trace.calls if call.tokens), _Call.repeats)
    tokens = [call.tokens for call in counted if call.tokens]
    reply["usage"] = None
    if tokens:
        reply["usage"] = {
            "inputTokens": sum(pair[0] for pair in tokens),
            "outputTokens": sum(pair[1] for pair in tokens),
        }
    return reply


def _each_once(calls: Iterable[_Call], repeats: Callable[[_Call, _Call], bool]) -> Iterator[_Call]:
    """Of the spans that record one call, the outermost."""
    around: list[_Call] = []
    for call in sorted(calls, key=lambda call: (call.start, -call.end)):
        around = [other for other in around if other.end >= call.start]
        if not any(repeats(call, other) for other in around):
            yield call
        around.append(call)


def _asks_the_same(call: _Call, other: _Call) -> bool:
    """Two libraries may give one tool call different ids."""
    return call.repeats(other) and [made.name for made in call.tool_calls] == [made.name for made in other.tool_calls]


def _add_model_call(trace: _Trace, span: Span) -> None:
    asked, answered = messages_of(span.attributes, "input"), messages_of(span.attributes, "output")[:1]
    tool_calls = tuple(call for message in answered for call in message.tool_calls)
    tokens = tokens_of(span.attributes)
    call = _Call(span.start, span.end, span.id, span.parent, sys.intern(span.scope), tokens, tool_calls)
    if call in trace.calls:
        return  # the span was exported twice
    trace.calls += (call,)
    if (question := last_question(asked)) and span.start < trace.first_start:
        trace.first_start, trace.first_question = span.start, question
    if (asked or answered) and span.end > trace.last_end:
        trace.last_end = span.end
        trace.last_messages = jsontext.readable([message.to_chat() for message in (*asked, *answered)])


def _add_app_span(trace: _Trace, span: Span) -> None:
    outer = trace.outermost
    if outer and outer.end - outer.start > span.end - span.start:
        return
    question, answer = question_and_answer(span.attributes)
    if question or answer:
        trace.outermost = _Outermost(span.start, span.end, question, answer)
