"""What happened in one sample: the conversation, the calls behind it, and what they cost."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from punica_evals_tui.datatypes.json_values import (
    Json,
    JsonObject,
    integer_or_none,
    list_or_empty,
    number_or_none,
    object_or_empty,
    text_or_none,
    without_nulls,
)
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.messages import Attachment, Message, Text, ToolCall, attachments_in, opening_messages

# Finish reasons of an answer that did not reach its end, each with how a report says so.
CUT_SHORT = {"length": "cut off by the token limit", "maxSteps": "stopped at maxSteps"}


class SampleKey(NamedTuple):
    """Names one sample of a run. The variant is None for the suite's own target."""

    suite: str
    variant: str | None
    case: str
    number: int


class Usage(NamedTuple):
    """The tokens of one or more model calls."""

    input_tokens: int
    output_tokens: int

    def to_json(self) -> JsonObject:
        return {"inputTokens": self.input_tokens, "outputTokens": self.output_tokens}

    @classmethod
    def from_json(cls, value: Json) -> "Usage | None":
        if not (data := object_or_empty(value)):
            return None
        return cls(integer_or_none(data.get("inputTokens")) or 0, integer_or_none(data.get("outputTokens")) or 0)


class ModelCall(NamedTuple):
    """What one model call used. A figure is None where the server or the profile doesn't give it."""

    usage: Usage | None
    cost_usd: float | None
    # The cost comes from a list of known prices, not from the server or the profile.
    estimated: bool = False

    def to_json(self) -> JsonObject:
        spent: JsonObject = {"usage": self.usage.to_json() if self.usage else None, "costUsd": self.cost_usd}
        return spent | {"costEstimated": True} if self.estimated else spent

    @classmethod
    def from_json(cls, value: Json) -> "ModelCall":
        data = object_or_empty(value)
        return cls(
            Usage.from_json(data.get("usage")), number_or_none(data.get("costUsd")), bool(data.get("costEstimated"))
        )


class Step(NamedTuple):
    """One finished call through the gateway. It is stored, so that a sample that runs again need not repeat it."""

    capability: str
    request_hash: str
    # Counts the earlier calls of this sample with the same capability and request.
    occurrence: int
    reply: Json = None
    error: str | None = None
    denied: bool = False
    # A secret was struck from the reply, so what is stored is not what the caller got.
    struck: bool = False
    # Its own model call, or those that it made in turn.
    model_calls: tuple[ModelCall, ...] = ()
    seconds: float = 0.0
    first_token_seconds: float | None = None
    retries: int = 0
    # The sample's cookies after this call, so that a resumed conversation keeps its session.
    cookies: Json = None

    @property
    def replayable(self) -> bool:
        return self.denied or (self.error is None and not self.struck)


class ToolDefinition(NamedTuple):
    """A tool as a model is told of it."""

    name: str
    description: str | None = None
    # A JSON Schema of its arguments.
    parameters: JsonObject | None = None

    def to_json(self) -> JsonObject:
        return without_nulls({"name": self.name, "description": self.description, "parameters": self.parameters})

    @classmethod
    def from_json(cls, value: Json) -> "ToolDefinition":
        data = object_or_empty(value)
        parameters = None if data.get("parameters") is None else object_or_empty(data["parameters"])
        return cls(str(data.get("name")), text_or_none(data.get("description")), parameters)


def is_empty(output: Json) -> bool:
    return output is None or (isinstance(output, str) and not output.strip())


@dataclass(slots=True)
class Trace:
    """What a target did with one case."""

    output: Json = None
    error: str | None = None
    # A person refused the call, or one that it needed.
    denied: bool = False
    latency_ms: float | None = None
    # Where the reply was streamed. In a conversation it is that of the slowest turn.
    first_token_ms: float | None = None
    # How often a call of the target was tried again.
    retries: int = 0

    # Where a model answered, or the reply says what it spent. Usage and cost cover every step.
    model: str | None = None
    requested_model: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    cost_estimated: bool = False
    max_tokens: int | None = None
    thinking: str | None = None

    # A capability's whole reply, where `output` is only a part of it.
    response: Json = None
    # That reply was put together from a stream's events.
    streamed: bool = False
    # Each model call behind the answer. Empty where the fields above describe the only one.
    model_calls: tuple[ModelCall, ...] = ()

    # The whole conversation. Empty where neither a capability's input nor its reply is text or holds one.
    messages: tuple[Message, ...] = ()
    # The calls that the target made, in order. Those in the case's input are only in `messages`.
    tool_calls: tuple[ToolCall, ...] = ()
    # False for a capability that doesn't show its conversation: it may have called anything.
    calls_are_known: bool = False
    tools: tuple[ToolDefinition, ...] = ()
    # The files in the case's input and in `params`.
    attachments: tuple[Attachment, ...] = ()
    # The sample ended at a call to a tool that has no reply, so no text was to come.
    ended_at_tool: bool = False
    # In a turn before the last, the target called tools and then said nothing.
    had_silent_turn: bool = False

    # A simulated user's model calls, why it failed, and whether it reached `maxTurns` before it was done.
    user_calls: tuple[ModelCall, ...] = ()
    user_error: str | None = None
    reached_max_turns: bool = False

    # A secret was struck from it, so engines can no longer see it as it was.
    struck: bool = False
    # Taken from an earlier run, so this run paid nothing for it.
    reused: bool = False

    @property
    def cut_short(self) -> str | None:
        """Why the answer did not reach its end, if it didn't."""
        return CUT_SHORT.get(self.finish_reason or "")

    @property
    def says_nothing(self) -> bool:
        """The user was left without an answer in some turn, whatever tools were called."""
        return self.had_silent_turn or (is_empty(self.output) and not self.ended_at_tool)

    @property
    def spent(self) -> tuple[ModelCall, ...]:
        if self.model_calls or (self.model is None and self.usage is None and self.cost_usd is None):
            return self.model_calls
        return (ModelCall(self.usage, self.cost_usd, self.cost_estimated),)

    def with_conversation(self, system_prompt: str | None, question: Json) -> "Trace":
        """For a model's stored answer whose messages were left out, as they are only the prompt, input and output."""
        if self.messages or self.error is not None:
            return self
        return replace(self, messages=self._plain_conversation(system_prompt, question), calls_are_known=True)

    def has_plain_conversation(self, system_prompt: str | None, question: Json) -> bool:
        """Whether `with_conversation` would give its messages back exactly, so that they need not be stored."""
        if self.error is not None or not self.calls_are_known or any(one.written for one in self.messages):
            return False
        return self.messages == self._plain_conversation(system_prompt, question)

    def _plain_conversation(self, system_prompt: str | None, question: Json) -> tuple[Message, ...]:
        seconds = None if self.latency_ms is None else round(self.latency_ms / 1000, 4)
        answer = Message("assistant", (Text(as_text(self.output)),), seconds, self.cost_usd)
        return *opening_messages(system_prompt, question), answer

    def call_json(self, *, timings: bool = False, messages: bool = True) -> JsonObject:
        """`target.call` as engines get it, less the input. `timings` adds each message's time and cost."""
        call = without_nulls(
            {
                "latencyMs": self.latency_ms,
                "firstTokenMs": self.first_token_ms,
                "retries": self.retries or None,
                "model": self.model,
                "requestedModel": self.requested_model,
                "maxTokens": self.max_tokens,
                "thinking": self.thinking,
                "response": self.response,
                "userError": self.user_error,
            }
        )
        if self.model is not None or self.finish_reason is not None:
            call["finishReason"] = self.finish_reason
        if self.model is not None or self.usage is not None or self.cost_usd is not None:
            call |= ModelCall(self.usage, self.cost_usd, self.cost_estimated).to_json()
        if self.messages and messages:
            call["messages"] = [message.to_json() if timings else message.to_chat() for message in self.messages]
        if self.calls_are_known or self.tool_calls:
            call["toolCalls"] = [made.to_json() for made in self.tool_calls]
        if self.tools:
            call["tools"] = [tool.to_json() for tool in self.tools]
        if self.attachments:
            call["attachments"] = [attachment.to_json() for attachment in self.attachments]
        if self.model_calls:
            call["modelCalls"] = [made.to_json() for made in self.model_calls]
        if self.user_calls:
            call["userCalls"] = [made.to_json() for made in self.user_calls]
        flags = {
            "streamed": self.streamed,
            "endedAtTool": self.ended_at_tool,
            "hadSilentTurn": self.had_silent_turn,
            "reachedMaxTurns": self.reached_max_turns,
            "denied": self.denied,
            "struck": self.struck,
            "reused": self.reused,
        }
        return call | {key: True for key, is_set in flags.items() if is_set}

    @classmethod
    def from_call_json(cls, output: Json, error: str | None, call: JsonObject) -> "Trace":
        """Opens whatever was stored."""
        get = call.get
        thinking = get("thinking")
        return cls(
            output=output,
            error=error,
            denied=bool(get("denied")),
            latency_ms=number_or_none(get("latencyMs")),
            first_token_ms=number_or_none(get("firstTokenMs")),
            retries=integer_or_none(get("retries")) or 0,
            model=text_or_none(get("model")),
            requested_model=text_or_none(get("requestedModel")),
            finish_reason=text_or_none(get("finishReason")),
            usage=Usage.from_json(get("usage")),
            cost_usd=number_or_none(get("costUsd")),
            cost_estimated=bool(get("costEstimated")),
            max_tokens=integer_or_none(get("maxTokens")),
            thinking=None if thinking is None else as_text(thinking),
            response=get("response"),
            streamed=bool(get("streamed")),
            model_calls=tuple(map(ModelCall.from_json, list_or_empty(get("modelCalls")))),
            messages=tuple(map(Message.from_json, list_or_empty(get("messages")))),
            tool_calls=tuple(map(ToolCall.from_json, list_or_empty(get("toolCalls")))),
            calls_are_known="toolCalls" in call,
            tools=tuple(map(ToolDefinition.from_json, list_or_empty(get("tools")))),
            attachments=tuple(attachments_in(get("attachments"))),
            ended_at_tool=bool(get("endedAtTool")),
            had_silent_turn=bool(get("hadSilentTurn")),
            user_calls=tuple(map(ModelCall.from_json, list_or_empty(get("userCalls")))),
            user_error=text_or_none(get("userError")),
            reached_max_turns=bool(get("reachedMaxTurns")),
            struck=bool(get("struck")),
            reused=bool(get("reused")),
        )
