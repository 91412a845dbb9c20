"""From a capability's or a recorded reply to a trace."""

from dataclasses import replace

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import some
from punica_evals_tui.datatypes.jsontext import Json, as_text, pick
from punica_evals_tui.datatypes.message_reader import Conversation, read_conversation
from punica_evals_tui.datatypes.traces import Message, Trace
from punica_evals_tui.hub.targets.conversations import is_question
from punica_evals_tui.hub.targets.scripts import turns_of
from punica_evals_tui.workspace.targets import TargetConfig


def picking_settings(config: TargetConfig) -> dict[str, Json]:
    """The settings that only pick from a reply. `rescore` takes today's, as the whole reply is stored."""
    return {"output": config.output, "messages": config.messages}


def trace_of_reply(response: Json, config: TargetConfig, trace: Trace, asked: list[Json] | None = None) -> Trace:
    """`trace` with what `output` and `messages` pick from the reply, and the whole reply kept beside that.

    `asked` is the conversation that the reply answers, where the case has turns.
    """
    trace = replace(trace, output=response, error=None, response=None, messages=(), tool_calls=())
    if config.output or config.messages:
        trace.response = response
    try:
        if config.output:
            trace.output = _picked(response, config.output, "output")
        if config.messages or asked is not None:
            items = conversation_after(asked or [], response, config, trace.output)
            trace.messages, trace.tool_calls = _read(items, config)
            trace.calls_are_known = bool(config.messages)
        if config.messages and not config.output:
            trace.output = _last_answer(trace.messages, of_last_turn=asked is not None)
    except ValueError as error:
        trace.output, trace.error, trace.response = None, str(error), response
    return trace


def conversation_after(asked: list[Json], response: Json, config: TargetConfig, output: Json) -> list[Json]:
    """In the agent's own shape. It may return the whole conversation, the last turn, or only what it added."""
    if not config.messages:
        return [*asked, {"role": "assistant", "content": "" if output is None else as_text(output)}]
    returned = _picked(response, config.messages, "messages")
    if not isinstance(returned, list):
        raise ValueError(f"the reply's '{config.messages}' (target.messages) is not a list of messages")
    questions = [position for position, item in enumerate(asked) if is_question(item)]
    repeated = sum(map(is_question, returned))
    if repeated >= len(questions):
        return returned
    return asked[: questions[-repeated] if repeated else None] + returned


def _picked(response: Json, path: str, setting: str) -> Json:
    try:
        return response if path == "." else pick(response, path)
    except LookupError:
        has = f"; it has {some(response)}" if isinstance(response, dict) and response else ""
        raise ValueError(f"the reply has no '{path}' (target.{setting}){has}") from None


def _read(items: list[Json], config: TargetConfig) -> Conversation:
    try:
        return read_conversation(items)
    except ValueError as error:
        whose = f"the reply's '{config.messages}' (target.messages)" if config.messages else "the input"
        raise ValueError(f"{whose} {error}") from None


def _last_answer(messages: tuple[Message, ...], *, of_last_turn: bool) -> str:
    for message in reversed(messages):
        if message.role == "assistant" and (
            text := message.text if isinstance(message.content, list) else message.content
        ):
            return as_text(text)
        if message.role == "user" and of_last_turn:
            break
    return ""


def picked_again(trace: Trace, config: TargetConfig, case: Case) -> Trace:
    """A stored trace, with today's `output` and `messages` picked from its reply."""
    if trace.response is None and (trace.error is not None or not (config.output or config.messages)):
        return trace
    asked = None
    if config.kind == "capability" and turns_of(case) is not None:
        last = max((at for at, message in enumerate(trace.messages) if message.role == "user"), default=-1)
        asked = [message.to_chat() for message in trace.messages[: last + 1]]
    return trace_of_reply(trace.output if trace.response is None else trace.response, config, trace, asked)
