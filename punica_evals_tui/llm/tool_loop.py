"""A conversation with a model: each turn goes on until the model answers without calling a tool."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from punica_evals_tui.datatypes.errors import clip, some
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.datatypes.messages import Text, ToolResult
from punica_evals_tui.datatypes.samples import Meter
from punica_evals_tui.datatypes.traces import Message, ToolCall, ToolDefinition, Trace, Usage
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import CallScope, Reply


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that a model is offered, and what answers a call to it."""

    # {name, description?, parameters?}, as the model sees it.
    definition: dict[str, Json]
    endpoint: Endpoint | None = None
    has_result: bool = False
    result: Json = None

    @property
    def name(self) -> str:
        return str(self.definition["name"])


def said_by_model(answer: dict[str, Json], latency_ms: float | None) -> Message:
    """An answer of `llm.chat`, as a trace keeps it."""
    calls = tuple(map(ToolCall.from_json, answer.get("toolCalls", ())))
    said = (Text(answer["output"]),) if answer["output"] or not calls else ()
    return Message("assistant", (*said, *calls), seconds=_seconds(latency_ms), cost_usd=answer["costUsd"])


def unknown_tool(call: ToolCall, offered: Sequence[str]) -> str:
    return f"there is no tool '{clip(call.name, 80)}'" + (f"; the tools are {some(offered, 20)}" if offered else "")


def _seconds(latency_ms: float | None) -> float | None:
    return None if latency_ms is None else round(latency_ms / 1000, 4)


class ToolLoop:
    """Holds one sample's conversation. Every call is a step of its scope, so a resumed sample repeats none."""

    def __init__(
        self, scope: CallScope, model: Endpoint, request: dict[str, Json], tools: Sequence[Tool], max_steps: int
    ) -> None:
        """`request` has the settings of each model call, such as `temperature` and `toolChoice`."""
        self._scope, self._model, self._request, self._max_steps = scope, model, request, max_steps
        self._tools = {tool.name: tool for tool in tools}
        # What the model is sent. Unlike the trace's messages, these keep what its provider needs back.
        self._sent: list[Json] = []
        self._messages: list[Message] = []
        self._calls: list[ToolCall] = []
        self._thinking: list[Json] = []
        self._latency_ms = 0.0
        # The last answer, or the failure.
        self._trace = Trace()

    async def run(self, opening: list[Json], turns: Sequence[str]) -> Trace:
        for questions in (opening, *([{"role": "user", "content": turn}] for turn in turns)):
            self._sent += questions
            self._messages += map(Message.from_json, questions)
            if not await self._take_turn():
                break
        return self._whole_trace()

    async def _take_turn(self) -> bool:
        """False where the sample ends here."""
        for step in range(1, self._max_steps + 1):
            reply = await self._scope.call(self._model, self._payload(is_first=step == 1))
            if reply.error is not None:
                self._trace = Trace(error=reply.error, denied=reply.denied)
                return False
            calls = self._note_answer(reply)
            if not calls:
                return True
            if step == self._max_steps and not self._trace.cut_short and not any(map(self._ends_sample, calls)):
                self._trace.finish_reason = "maxSteps"
            if self._trace.cut_short:
                # A call that was cut off may be incomplete, and at maxSteps no model would read its result.
                self._calls += calls
                return False
            if not await self._answer_calls(calls):
                return False
        return False

    def _payload(self, *, is_first: bool) -> dict[str, Json]:
        payload = self._request | {"messages": list(self._sent)}
        if self._tools:
            payload["tools"] = [tool.definition for tool in self._tools.values()]
        # A model that had to call a tool at every step could never answer.
        if not is_first and payload.get("toolChoice") not in (None, "none"):
            payload["toolChoice"] = "auto"
        return payload

    def _note_answer(self, reply: Reply) -> tuple[ToolCall, ...]:
        answer = reply.value
        self._trace = Trace.from_call_json(answer["output"], None, answer)
        self._latency_ms += reply.latency_ms or 0.0
        self._thinking += [answer["thinking"]] if answer.get("thinking") else []
        self._sent.append(answer.get("message") or {"role": "assistant", "content": answer["output"]})
        self._messages.append(said_by_model(answer, reply.latency_ms))
        return self._messages[-1].tool_calls

    def _ends_sample(self, call: ToolCall) -> bool:
        tool = self._tools.get(call.name)
        return bool(tool and not (tool.endpoint or tool.has_result) and isinstance(call.arguments, dict))

    async def _answer_calls(self, calls: tuple[ToolCall, ...]) -> bool:
        """False where the sample ends here."""
        # Each runs to its end, and is stored, even where another must wait for an approval.
        replies: list[Reply | None] = []
        for outcome in await asyncio.gather(*map(self._call, calls), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            replies.append(outcome)
        self._latency_ms += max((reply.latency_ms or 0.0 for reply in replies if reply), default=0.0)
        for call, reply in zip(calls, replies, strict=True):
            self._calls.append(self._note_result(call, reply) if reply else call)
            if reply and (reply.lost or reply.denied):
                error = reply.error if reply.denied else f"the tool '{call.name}' gave no answer: {reply.error}"
                self._trace = Trace(error=error, denied=reply.denied or self._trace.denied)
        return self._trace.error is None and all(replies)

    async def _call(self, call: ToolCall) -> Reply | None:
        """None for a call that ends the sample."""
        if self._ends_sample(call):
            return None
        if (tool := self._tools.get(call.name)) is None:
            return Reply(error=unknown_tool(call, list(self._tools)))
        if not isinstance(call.arguments, dict):
            return Reply(error=f"the arguments are not a JSON object: {clip(as_text(call.arguments))}")
        if tool.endpoint and not tool.has_result:
            return await self._scope.call(tool.endpoint, call.arguments, as_tool=True)
        return Reply(tool.result)

    def _note_result(self, call: ToolCall, reply: Reply) -> ToolCall:
        result, error = secrets.redact_answer(reply.value), reply.error
        text = as_text(result) if error is None else f"Error: {error}"
        if error is None and isinstance(result, dict) and result.get("error"):
            error = as_text(result["error"])
        meter = Meter()
        meter.add(reply.model_calls)
        message = Message("tool", (ToolResult(call.id, text, error is not None),))
        self._sent.append(message.to_json())
        self._messages.append(replace(message, seconds=_seconds(reply.latency_ms), cost_usd=meter.total().cost_usd))
        return replace(call, result=result, error=error)

    def _whole_trace(self) -> Trace:
        trace = self._trace
        trace.messages = tuple(self._messages)
        trace.tool_calls = tuple(self._calls)
        trace.tools = tuple(ToolDefinition.from_json(tool.definition) for tool in self._tools.values())
        trace.calls_are_known = True
        if trace.error is None:
            meter = Meter()
            meter.add(self._scope.model_calls)
            spend = meter.total()
            trace.usage = None if spend.input_tokens is None else Usage(spend.input_tokens, spend.output_tokens or 0)
            trace.cost_usd, trace.latency_ms = spend.cost_usd, round(self._latency_ms, 1)
            trace.thinking = "\n\n".join(map(as_text, self._thinking)) or None
        return trace
