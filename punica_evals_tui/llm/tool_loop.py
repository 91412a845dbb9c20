"""A model's turn: it goes on until the model answers without calling a tool."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from punica_evals_tui.datatypes.chat import ChatReply, ChatRequest
from punica_evals_tui.datatypes.errors import clip, some
from punica_evals_tui.datatypes.json_values import Json, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.messages import Message, ToolCall, ToolResult
from punica_evals_tui.datatypes.traces import ToolDefinition
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import CallScope, Reply
from punica_evals_tui.llm.conversation import ChatModel, Turn, TurnEnding, as_seconds, total_of


class Tool(NamedTuple):
    """A tool that a model is offered, and what answers a call to it."""

    definition: ToolDefinition
    endpoint: Endpoint[Json, Json] | None = None
    has_result: bool = False
    result: Json = None

    @property
    def name(self) -> str:
        return self.definition.name


class ModelResponder:
    """Asks a model, and runs the tools that it calls."""

    def __init__(
        self, model: ChatModel, settings: ChatRequest, tools: Sequence[Tool], max_steps: int, *, has_turns: bool
    ) -> None:
        """`settings` is each request, less its messages and tools."""
        self._model, self._settings, self._max_steps = model, settings, max_steps
        self._tools = {tool.name: tool for tool in tools}
        # A sample of one call is stored at once, so it needs no step beside it.
        self._stores_steps = bool(tools) or has_turns

    async def respond(self, conversation: Sequence[Message], scope: CallScope) -> Turn:
        turn = Turn()
        for step in range(1, self._max_steps + 1):
            request = self._request((*conversation, *turn.messages), is_first=step == 1)
            reply = await scope.call(self._model, request, is_step=self._stores_steps)
            calls = _note_reply(turn, reply)
            if not calls:
                break
            if (
                step == self._max_steps
                and turn.ending is TurnEnding.ANSWERED
                and not any(map(self._ends_sample, calls))
            ):
                turn.finish_reason = "maxSteps"
            if turn.ending is TurnEnding.CUT_SHORT:
                # A call that was cut off may be incomplete, and at maxSteps no model would read its result.
                turn.tool_calls += calls
                break
            await self._answer_calls(turn, calls, scope)
            if turn.ending is not TurnEnding.ANSWERED or not self._stores_steps:
                break
        return turn

    def _request(self, messages: tuple[Message, ...], *, is_first: bool) -> ChatRequest:
        choice = self._settings.tool_choice if self._tools else None
        # A model that had to call a tool at every step could never answer.
        if not is_first and choice not in (None, "none"):
            choice = "auto"
        tools = tuple(tool.definition for tool in self._tools.values())
        return self._settings._replace(messages=messages, tools=tools, tool_choice=choice)

    def _ends_sample(self, call: ToolCall) -> bool:
        tool = self._tools.get(call.name)
        return tool is not None and not tool.endpoint and not tool.has_result and isinstance(call.arguments, dict)

    async def _answer_calls(self, turn: Turn, calls: tuple[ToolCall, ...], scope: CallScope) -> None:
        # Each runs to its end, and is stored, even where another must wait for an approval.
        replies: list[Reply[Json] | None] = []
        for outcome in await asyncio.gather(*(self._call(call, scope) for call in calls), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            replies.append(outcome)
        turn.add_time(max((reply.latency_ms or 0.0 for reply in replies if reply), default=0.0))
        for call, reply in zip(calls, replies, strict=True):
            if reply is None:
                turn.tool_calls.append(call)
                turn.waits_for_tool = True
            else:
                _note_result(turn, call, reply)

    async def _call(self, call: ToolCall, scope: CallScope) -> Reply[Json] | None:
        """None for a call that ends the sample."""
        if self._ends_sample(call):
            return None
        if (tool := self._tools.get(call.name)) is None:
            offered = f"; the tools are {some(self._tools, 20)}" if self._tools else ""
            return Reply(error=f"there is no tool '{clip(call.name, 80)}'{offered}")
        if not isinstance(call.arguments, dict):
            return Reply(error=f"the arguments are not a JSON object: {clip(as_text(call.arguments))}")
        if tool.endpoint and not tool.has_result:
            return await scope.call(tool.endpoint, call.arguments, as_tool=True)
        return Reply(tool.result)


def _note_reply(turn: Turn, reply: Reply[ChatReply]) -> tuple[ToolCall, ...]:
    """Adds a model's reply to the turn, and gives the calls that it asks for."""
    answer = reply.value
    first_token_ms = reply.first_token_ms if answer is None else reply.first_token_ms or answer.first_token_ms
    if turn.first_token_ms is None and first_token_ms is not None:
        turn.first_token_ms = round((turn.latency_ms or 0.0) + first_token_ms, 1)
    turn.add_time(reply.latency_ms)
    if answer is None:
        turn.error, turn.denied = reply.error, reply.denied
        return ()
    turn.replies.append(answer)
    turn.output, turn.finish_reason = answer.output, answer.finish_reason
    turn.tool_calls += answer.server_calls
    turn.messages.append(answer.sent_back(as_seconds(reply.latency_ms)))
    return answer.message.tool_calls


def _note_result(turn: Turn, call: ToolCall, reply: Reply[Json]) -> None:
    result, error = secrets.redact_answer(reply.value), reply.error
    text = as_text(result) if error is None else f"Error: {error}"
    if error is None and (reported := object_or_empty(result).get("error")):
        error = as_text(reported)
    part = ToolResult(call.id, text, is_error=error is not None)
    turn.messages.append(Message("tool", (part,), as_seconds(reply.latency_ms), total_of(reply.model_calls).cost_usd))
    turn.tool_calls.append(replace(call, result=result, error=error))
    if reply.denied:
        turn.error, turn.denied = reply.error, True
    elif reply.lost:
        turn.error = f"the tool '{call.name}' gave no answer: {reply.error}"
