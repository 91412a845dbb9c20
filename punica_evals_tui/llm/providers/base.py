"""What every provider shares: limits and prices from the profile, and the shape of an answer."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path

from punica_evals_tui.datatypes.chat import ChatReply, ChatRequest
from punica_evals_tui.datatypes.errors import Place, clip
from punica_evals_tui.datatypes.finish_reasons import Ending, ending_of
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.messages import PROVIDER_DATA, Attachment, Message, Part, Text, ToolCall
from punica_evals_tui.datatypes.thinking import split_thinking
from punica_evals_tui.datatypes.traces import ModelCall, Usage
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, Callee, CallError, Codec, Endpoint, Policy
from punica_evals_tui.llm.providers import CHAT
from punica_evals_tui.llm.providers.request import JSON_FORMATS, Incoming, Outgoing, Tokens
from punica_evals_tui.workspace.profiles import Profile


class ProfileEndpoint(Callee):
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

    def settings(self) -> JsonObject:
        profile = self.profile
        extra = secrets.strike(profile.extra_body) or None
        settings: JsonObject = {"provider": profile.provider, "model": profile.model or None, "extraBody": extra}
        if profile.reasoning:
            settings["reasoning"] = profile.reasoning
        if profile.api != "chat":
            settings["api"] = profile.api
        return settings

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    @property
    def is_local(self) -> bool:
        """The model runs on this machine."""
        return True

    @property
    def has_price(self) -> bool:
        return self.cost_of(Usage(1, 1)).cost_usd is not None

    def cost_of(self, usage: Usage, cached: int = 0, cache_written: int = 0) -> ModelCall:
        price = self.profile.price
        return ModelCall(usage, price.of(*usage, cached, cache_written) if price else None)

    def spent(self, tokens: Tokens) -> ModelCall:
        """What the server billed wins over any price."""
        if tokens.input is None or (tokens.output is None and tokens.total is None):
            return ModelCall(None, tokens.billed)
        # Gemini and xAI count reasoning in the total only.
        output = max(tokens.output or 0, (tokens.total or 0) - tokens.input)
        usage = Usage(int(tokens.input), int(output))
        if tokens.billed is not None:
            return ModelCall(usage, tokens.billed)
        cached = int(min(tokens.cached or 0, tokens.input))
        return self.cost_of(usage, cached, int(min(tokens.cache_written or 0, tokens.input - cached)))


class ModelEndpoint(ProfileEndpoint, Endpoint[ChatRequest, ChatReply]):
    """A chat model. A provider implements `complete`, and this class makes the answer of `llm.chat` from it."""

    capability = CHAT
    codec = Codec(ChatRequest.to_json, ChatRequest.from_json, ChatReply.to_json, ChatReply.from_json)
    # Names this provider's data in a message, since another API has no use for it.
    api: str

    @abstractmethod
    async def complete(self, request: Outgoing, context: CallContext) -> Incoming: ...

    @abstractmethod
    def sent_settings(self, request: ChatRequest) -> JsonObject:
        """All that the model really gets beside the messages, after what it has refused so far."""

    def require_tools(self) -> None:
        """Raise BadInput if the model is known to take no tools."""

    def require_attachment(self, attachment: Attachment) -> None:
        """Raise BadInput if the model is known not to take this file."""

    def require_settings(self, request: ChatRequest) -> None:
        """Raise BadInput for a setting that the model is known to accept and then ignore."""

    def outgoing(self, request: ChatRequest) -> Outgoing:
        return Outgoing(request, self.profile.reasoning, self.root)

    def dropped(self, setting: str, why: str) -> None:
        self.warn(f"{setting} was dropped for {self.profile.model}: {why}")

    def drop_other_keys(self, request: Outgoing, *taken: str) -> None:
        """For a provider whose messages have no place for further keys, such as `name`."""
        keys = {key for message in request.messages for key, value in message.other.items() if value}
        for key in sorted(keys - {PROVIDER_DATA, *taken}):
            self.dropped(f"a message's '{key}'", "only chat completions take it")

    async def attempt(self, request: ChatRequest, context: CallContext) -> ChatReply:
        if isinstance(request.response_format, str) and request.response_format not in ("text", *JSON_FORMATS):
            self.dropped(f"responseFormat '{request.response_format}'", "it is not text, json_object or json_schema")
        for message in request.messages:
            for attachment in message.attachments:
                self.require_attachment(attachment)
        outgoing = self.outgoing(request)
        reply = await self.complete(outgoing, context)
        spent = self.spent(reply.tokens)
        finish_reason = _finish_reason(reply, spent)
        output, inline_thinking = split_thinking(reply.message.text)
        model = reply.model or self.profile.model
        first_token = context.first_token_seconds
        return ChatReply(
            message=self._message(output, outgoing, reply),
            model=model,
            finish_reason=finish_reason,
            spent=spent,
            requested_model=None if model == self.profile.model else self.profile.model,
            max_tokens=None if reply.allowed is None else int(reply.allowed),
            thinking=inline_thinking or reply.message.thinking or None,
            server_calls=tuple(call for call in reply.message.tool_calls if call.by_server),
            first_token_ms=None if first_token is None else round(first_token * 1000, 1),
        )

    def _message(self, output: str, request: Outgoing, reply: Incoming) -> Message:
        calls = _calls_to_run(request, reply)
        parts: list[Part] = [Text(output)] if output or not calls else []
        other: JsonObject = {}
        if reply.to_send_back or request.tools or calls:
            other[PROVIDER_DATA] = {"api": self.api, **reply.to_send_back}
        return Message("assistant", (*parts, *calls), other=other)


def _finish_reason(reply: Incoming, spent: ModelCall) -> str | None:
    """Raises CallError for an answer that was filtered, refused or broken off, whatever text came with it."""
    kinds = {part.kind for part in reply.message.parts if isinstance(part, Text) and part.text}
    reason = "refusal" if "refusal" in kinds and len(kinds) > 1 else reply.finish_reason
    ending = ending_of(reason)
    if ending is Ending.WHOLE:
        return reason
    if ending is Ending.OUT_OF_TOKENS:
        return "length"
    said = clip(reply.failure or reply.message.text)
    message = f"the model gave no whole answer ({clip(str(reason), 60)})" + (f": {said}" if said else "")
    raise CallError(message, retry=ending is Ending.SERVER_FAULT, spent=spent)


def _calls_to_run(request: Outgoing, reply: Incoming) -> list[ToolCall]:
    """Each with the caller's name for the tool, and an id that no other call has."""
    wanted = [call for call in reply.message.tool_calls if not call.by_server]
    if not wanted:
        return []
    taken = {call.id for message in request.messages for call in message.tool_calls}
    calls = []
    for number, call in enumerate(wanted):
        call_id = call.id if call.id and call.id not in taken else f"call_{len(request.messages)}_{number}"
        taken.add(call_id)
        calls.append(replace(call, id=call_id, name=request.own_name(call.name)))
    return calls
