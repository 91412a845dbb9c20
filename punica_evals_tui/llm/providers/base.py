"""What every provider shares: limits and prices from the profile, and the shape of an answer."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from punica_evals_tui.datatypes.errors import Place, clip
from punica_evals_tui.datatypes.jsontext import Json, as_text, is_number
from punica_evals_tui.datatypes.thinking import split_thinking
from punica_evals_tui.datatypes.traces import Message, ModelCall, Usage
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallError, Endpoint, Policy
from punica_evals_tui.llm.providers import CHAT as CHAT
from punica_evals_tui.llm.providers.request import JSON_FORMATS, PROVIDER_DATA, ChatReply, ChatRequest, Tokens
from punica_evals_tui.workspace.profiles import Profile

if TYPE_CHECKING:
    from punica_evals_tui.gateway.handle import Handle

# Finish reasons, as various servers spell them. Any other means that the answer is not whole.
_FINISHED = frozenset(
    {"", "none", "null", "stop", "stopped", "stop_sequence", "stop_word", "end", "end_turn", "endoftext", "eos"}
    | {"eos_token", "eot", "complete", "completed", "done", "finish", "finished", "normal", "success"}
    | {"tool_calls", "tool_call", "tool_use", "function_call"}
)
_OUT_OF_TOKENS = frozenset(
    {"length", "max_length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
)
_WORTH_A_RETRY = frozenset({"error", "network_error", "insufficient_system_resource"})


def _is_amount(value: Json) -> bool:
    return is_number(value) and 0 <= value < 1e12


class ProfileEndpoint(Endpoint):
    """The model of one profile, with that profile's limits and price."""

    kind = "model"
    is_model = True
    capability: str
    default_concurrency = 16

    def __init__(self, profile: Profile, place: Place | None, root: Path) -> None:
        policy = Policy(
            profile.concurrency or self.default_concurrency,
            profile.timeout_seconds,
            profile.max_retries,
            profile.requests_per_minute,
        )
        super().__init__(self.capability, policy, place)
        self.server_id = f"profile {profile.id}"
        self.profile = profile
        self.root = root

    @property
    def has_price(self) -> bool:
        return self.profile.price is not None

    def settings(self) -> dict[str, Json]:
        profile = self.profile
        extra = secrets.redact_answer(profile.extra_body) or None
        settings = {"provider": profile.provider, "model": profile.model, "extraBody": extra}
        # Only where they are set, so that a profile without them matches its stored baseline.
        if profile.reasoning:
            settings["reasoning"] = profile.reasoning
        if profile.api != "chat":
            settings["api"] = profile.api
        return settings

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def spent(self, tokens: Tokens) -> ModelCall:
        """What the server billed wins over the profile's price."""
        billed = tokens.billed if _is_amount(tokens.billed) else None
        if not _is_amount(tokens.input):
            return ModelCall(None, billed)
        output = tokens.output if _is_amount(tokens.output) else None
        if _is_amount(tokens.total):
            # Gemini and xAI count reasoning in the total only.
            output = max(output or 0, tokens.total - tokens.input)
        if output is None:
            return ModelCall(None, billed)
        usage = Usage(int(tokens.input), int(output))
        if billed is not None or self.profile.price is None:
            return ModelCall(usage, billed)
        cached = min(tokens.cached, tokens.input) if _is_amount(tokens.cached) else 0
        written = min(tokens.cache_written, tokens.input - cached) if _is_amount(tokens.cache_written) else 0
        return ModelCall(usage, self.profile.price.of(*usage, cached, written))


class ModelEndpoint(ProfileEndpoint):
    """A chat model. A provider implements `complete`, and this class makes the answer of `llm.chat` from it."""

    capability = CHAT

    @abstractmethod
    async def complete(self, request: ChatRequest) -> ChatReply: ...

    def require_tools(self) -> None:
        """Raise BadInput if the model is known to take no tools."""

    def dropped(self, setting: str, why: str) -> None:
        self.warn(f"{setting} was dropped for {self.profile.model}: {why}")

    def typed_messages(self, request: ChatRequest) -> list[Message]:
        """For a provider whose messages have no place for further keys, such as `name`."""
        messages = [Message.from_json(message) for message in request.chat]
        for key in {key for message in messages for key, value in message.other.items() if value} - {PROVIDER_DATA}:
            self.dropped(f"a message's '{key}'", "only chat completions take it")
        return messages

    async def attempt(self, payload: Json, handle: "Handle | None") -> Json:
        request = ChatRequest(payload, self.profile.reasoning)
        if isinstance(request.response_format, str) and request.response_format not in ("text", *JSON_FORMATS):
            self.dropped(f"responseFormat '{request.response_format}'", "it is not text, json_object or json_schema")
        return self._answer(request, await self.complete(request))

    def _answer(self, request: ChatRequest, reply: ChatReply) -> dict[str, Json]:
        spent = self.spent(reply.tokens)
        output, inline_thinking = split_thinking(reply.text)
        answer: dict[str, Json] = {
            "output": output,
            "model": reply.model if isinstance(reply.model, str) and reply.model else self.profile.model,
            "finishReason": _finish_reason(reply, spent),
            "usage": spent.usage and spent.usage.to_json(),
            "costUsd": spent.cost_usd,
        }
        if answer["model"] != self.profile.model:
            answer["requestedModel"] = self.profile.model
        if _is_amount(reply.allowed):
            answer["maxTokens"] = int(reply.allowed)
        if thinking := inline_thinking or reply.thinking:
            answer["thinking"] = thinking
        if reply.tool_calls:
            answer["toolCalls"] = calls = _tool_calls(request, reply)
            answer["message"] = {"role": "assistant", "content": output or None, "tool_calls": calls}
        elif request.tools:
            answer["message"] = {"role": "assistant", "content": output}
        if "message" in answer:
            answer["message"][PROVIDER_DATA] = reply.provider_data
        return answer


def _finish_reason(reply: ChatReply, spent: ModelCall) -> str | None:
    """Raises CallError for an answer that was filtered, refused or broken off, whatever text came with it."""
    reason = reply.finish_reason if isinstance(reply.finish_reason, str) else None
    folded = (reason or "").lower()
    if folded in _FINISHED:
        return reason
    if folded in _OUT_OF_TOKENS:
        return "length"
    said = clip(as_text(reply.failure or reply.text))
    message = f"the model gave no whole answer ({clip(str(reason), 60)})" + (f": {said}" if said else "")
    raise CallError(message, retry=folded in _WORTH_A_RETRY, spent=spent)


def _tool_calls(request: ChatRequest, reply: ChatReply) -> list[dict[str, Json]]:
    """Each with the caller's name for the tool, its arguments as text, and an id that no other call has."""
    taken = {str(call.get("id")) for message in request.chat for call in message.get("tool_calls") or ()}
    calls = []
    for number, call in enumerate(reply.tool_calls):
        call_id = call.get("id")
        if not call_id or not isinstance(call_id, str) or call_id in taken:
            call_id = f"call_{len(request.chat)}_{number}"
        taken.add(call_id)
        name, arguments = call["function"].get("name"), call["function"].get("arguments")
        function = {
            "name": request.own_name(str(name or "")),
            "arguments": "{}" if arguments is None else as_text(arguments),
        }
        calls.append(call | {"id": call_id, "type": "function", "function": function})
    return calls
