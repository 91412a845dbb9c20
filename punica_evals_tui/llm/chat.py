"""`llm.chat`: the one capability through which targets and engines reach a chat model.

It takes {messages, model?, temperature?, maxTokens?, responseFormat?, outputSchema?, reasoning?, tools?,
toolChoice?} and answers {output, model, finishReason, usage, costUsd, toolCalls?, message?}.
docs/models.md describes both.
"""

from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.llm.providers import CHAT
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.llm.providers.request import check_payload
from punica_evals_tui.llm.router import ProfileRouter


class Models(ProfileRouter[ModelEndpoint]):
    """The workspace's chat models."""

    capability = CHAT

    def route(self, payload: Json) -> Endpoint:
        check_payload(payload)
        return self.named(str(payload.get("model") or ""))
