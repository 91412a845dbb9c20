"""`llm.embed`: texts as vectors. It takes {texts, model?} and answers {embeddings, model, usage, costUsd}."""

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.llm.providers import EMBED as EMBED
from punica_evals_tui.llm.providers.embedder import Embedder
from punica_evals_tui.llm.router import ProfileRouter


class Embeddings(ProfileRouter[Embedder]):
    """The workspace's embedding models."""

    capability = EMBED

    def route(self, payload: Json) -> Endpoint:
        texts = payload.get("texts") if isinstance(payload, dict) else None
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise bad(f"{EMBED} needs a list of texts", 'Send {"texts": ["...", "..."]}.')
        return self.named(str(payload.get("model") or ""))
