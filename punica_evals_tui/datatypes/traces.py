"""What happened in one sample: the conversation, the calls behind it, and what they cost."""

from dataclasses import dataclass, field
from typing import NamedTuple

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.jsontext import Json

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

    def to_json(self) -> dict[str, int]:
        return {"inputTokens": self.input_tokens, "outputTokens": self.output_tokens}

    @classmethod
    def from_json(cls, data: Json) -> "Usage | None":
        return cls(data["inputTokens"], data["outputTokens"]) if data else None


class ModelCall(NamedTuple):
    """What one model call used. A figure is None where the server or the profile doesn't give it."""

    usage: Usage | None
    cost_usd: float | None

    def to_json(self) -> dict[str, Json]:
        return {"usage": self.usage and self.usage.to_json(), "costUsd": self.cost_usd}

    @classmethod
    def from_json(cls, data: Json) -> "ModelCall":
        return cls(Usage.from_json(data.get("usage")), data.get("costUsd"))


@dataclass(frozen=True, slots=True)
class Step:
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

    @property
    def replayable(self) -> bool:
        return self.denied or (self.error is None and not self.struck)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool and, once it has run, how that went."""

    name: str
    # Parsed; the model's own text where that isn't JSON.
    arguments: Json
    id: str = ""
    result: Json = None
    error: str | None = None

    def to_json(self) -> dict[str, Json]:
        outcome = {"result": self.result, "error": self.error, "id": self.id or None}
        return {"name": self.name, "arguments": self.arguments} | {k: v for k, v in outcome.items() if v is not None}

    @classmethod
    def from_json(cls, data: Json) -> "ToolCall":
        """From our own shape, or from OpenAI's."""
        if "function" not in data:
            return cls(data["name"], data.get("arguments"), data.get("id", ""), data.get("result"), data.get("error"))
        name, arguments = data["function"].get("name"), data["function"].get("arguments")
        if isinstance(arguments, str):
            arguments = jsontext.json_or_text(arguments) if arguments.strip() else {}
        return cls(str(name or ""), {} if arguments is None else arguments, str(data.get("id") or ""))

    def to_chat(self) -> dict[str, Json]:
        function = {"name": self.name, "arguments": jsontext.as_text(self.arguments)}
        return {"id": self.id, "type": "function", "function": function}


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation, in the same shape whatever the provider."""

    role: str
    # Text, None, or a list of blocks as the user wrote them.
    content: Json = None
    tool_calls: tuple[ToolCall, ...] = ()
    # In a tool's result: the call that it answers, and whether it reports an error.
    tool_call_id: str = ""
    is_error: bool = False
    # How long the model or the tool took over this message, and what it cost.
    seconds: float | None = None
    cost_usd: float | None = None
    # Other keys of the message, such as `name`, which are passed on as they are.
    other: dict[str, Json] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return text_of(self.content)

    def to_chat(self) -> dict[str, Json]:
        """In the shape of OpenAI's chat messages."""
        chat = {"role": self.role, "content": self.content, **self.other}
        if self.tool_calls:
            chat["tool_calls"] = [call.to_chat() for call in self.tool_calls]
        if self.tool_call_id:
            chat["tool_call_id"] = self.tool_call_id
        return chat

    def to_json(self) -> dict[str, Json]:
        """The chat shape, with what only we record."""
        ours = {"isError": self.is_error or None, "seconds": self.seconds, "costUsd": self.cost_usd}
        return self.to_chat() | {key: value for key, value in ours.items() if value is not None}

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Message":
        other = dict(data)
        return cls(
            role=other.pop("role"),
            content=other.pop("content", None),
            tool_calls=tuple(map(ToolCall.from_json, other.pop("tool_calls", None) or ())),
            tool_call_id=str(other.pop("tool_call_id", None) or ""),
            is_error=bool(other.pop("isError", False)),
            seconds=other.pop("seconds", None),
            cost_usd=other.pop("costUsd", None),
            other=other,
        )


def text_of(content: Json) -> str:
    """Content is text, null, or a list of blocks of which only the text ones count."""
    if isinstance(content, list):
        blocks = [block for block in content if isinstance(block, dict) and block.get("type") == "text"]
        return "".join(str(block.get("text", "")) for block in blocks)
    return content if isinstance(content, str) else ""


def is_message_list(value: Json) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(
            isinstance(turn, dict)
            and isinstance(turn.get("role"), str)
            and (isinstance(turn.get("content"), str | list) or "tool_calls" in turn)
            for turn in value
        )
    )


@dataclass(slots=True)
class Trace:
    """What a target did with one case."""

    output: Json = None
    error: str | None = None
    # A person refused the call, or one that it needed.
    denied: bool = False
    latency_ms: float | None = None

    # Where a model answered. Usage and cost cover every step.
    model: str | None = None
    requested_model: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    max_tokens: int | None = None
    thinking: Json = None

    # A capability's whole reply, where `output` is only a part of it.
    response: Json = None
    # Each model call behind the answer. Empty where the fields above describe the only one.
    model_calls: tuple[ModelCall, ...] = ()

    # The whole conversation. Empty where it is only the system prompt, the input and the output.
    messages: tuple[Message, ...] = ()
    # The calls that the target made, in order, and the tools that it was offered.
    tool_calls: tuple[ToolCall, ...] = ()
    tools: tuple[Json, ...] = ()

    # A secret was struck from it, so engines can no longer see it as it was.
    struck: bool = False
    # Taken from an earlier run, so this run paid nothing for it.
    reused: bool = False

    @property
    def cut_short(self) -> str | None:
        """Why the answer did not reach its end, if it didn't."""
        return CUT_SHORT.get(self.finish_reason or "")

    @property
    def spent(self) -> tuple[ModelCall, ...]:
        return self.model_calls or ((ModelCall(self.usage, self.cost_usd),) if self.model is not None else ())

    def call_json(self, *, timings: bool = False) -> dict[str, Json]:
        """`target.call` as engines get it, less the input. `timings` adds each message's time and cost."""
        call: dict[str, Json] = {} if self.latency_ms is None else {"latencyMs": self.latency_ms}
        if self.model is not None:
            call["model"], call["finishReason"] = self.model, self.finish_reason
            call["usage"], call["costUsd"] = self.usage and self.usage.to_json(), self.cost_usd
        elif self.finish_reason is not None:
            call["finishReason"] = self.finish_reason
        for key, name in _OPTIONAL_KEYS:
            if (value := getattr(self, name)) is not None:
                call[key] = value
        if self.model_calls:
            call["modelCalls"] = [made.to_json() for made in self.model_calls]
        if self.messages:
            call["messages"] = [message.to_json() if timings else message.to_chat() for message in self.messages]
        if self.messages or self.tool_calls:
            call["toolCalls"] = [made.to_json() for made in self.tool_calls]
        if self.tools:
            call["tools"] = list(self.tools)
        if self.denied or self.struck or self.reused:
            call |= {flag: True for flag in ("denied", "struck", "reused") if getattr(self, flag)}
        return call

    @classmethod
    def from_call_json(cls, output: Json, error: str | None, call: dict[str, Json]) -> "Trace":
        get = call.get
        return cls(
            output=output,
            error=error,
            denied=get("denied", False),
            latency_ms=get("latencyMs"),
            model=get("model"),
            requested_model=get("requestedModel"),
            finish_reason=get("finishReason"),
            usage=Usage.from_json(get("usage")),
            cost_usd=get("costUsd"),
            max_tokens=get("maxTokens"),
            thinking=get("thinking"),
            response=get("response"),
            model_calls=tuple(map(ModelCall.from_json, get("modelCalls", ()))),
            messages=tuple(map(Message.from_json, get("messages", ()))),
            tool_calls=tuple(map(ToolCall.from_json, get("toolCalls", ()))),
            tools=tuple(get("tools", ())),
            struck=get("struck", False),
            reused=get("reused", False),
        )


_OPTIONAL_KEYS = (
    ("requestedModel", "requested_model"),
    ("maxTokens", "max_tokens"),
    ("thinking", "thinking"),
    ("response", "response"),
)
