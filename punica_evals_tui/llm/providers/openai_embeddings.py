"""Embeddings, as OpenAI and the servers compatible with it give them."""

import asyncio
from array import array

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.gateway.transports.statuses import Refused
from punica_evals_tui.llm.providers.embedder import BatchRefused, Embedded, Embedder
from punica_evals_tui.llm.providers.hosted import ProfileServer
from punica_evals_tui.llm.providers.request import Tokens
from punica_evals_tui.workspace.profiles import DEFAULT_MODEL


class HostedEmbedder(ProfileServer, Embedder):
    """`provider: openai`."""

    path = "/embeddings"

    def verify(self) -> None:
        if self.profile.model == DEFAULT_MODEL:
            remedy = "Name one as `model`, such as text-embedding-3-small."
            raise bad(f"{DEFAULT_MODEL} is a chat model, not an embedding model", remedy, self.place)
        super().verify()

    async def embed(self, texts: list[str]) -> Embedded:
        seconds = self.profile.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                reply = await self.post({"model": self.profile.model, "input": texts} | self.profile.extra_body)
        except TimeoutError:
            message = f"timed out after {seconds:g} s; raise timeoutSeconds in the profile '{self.profile.id}'"
            raise CallError(message) from None
        except Refused as refusal:
            # llama.cpp refuses a long text with 500.
            too_long = refusal.status == 500 and "too large" in str(refusal)
            if not refusal.fatal and (refusal.status in (400, 413, 422) or too_long):
                raise BatchRefused(str(refusal)) from None
            raise
        try:
            # Gemini leaves out an index of 0.
            rows = sorted(reply["data"], key=lambda row: row.get("index") or 0)
            vectors = [array("d", row["embedding"]) for row in rows]
            usage = reply.get("usage") or {}
            tokens = Tokens(usage.get("prompt_tokens", usage.get("total_tokens")), 0, billed=usage.get("cost"))
            if len(vectors) == len(texts) and vectors[0] and len(set(map(len, vectors))) == 1:
                return Embedded(vectors, tokens, reply.get("model"))
        except (LookupError, TypeError, AttributeError, OverflowError):
            pass
        raise CallError(f"the reply is not one vector for each text: {as_text(reply)[:2000]}", retry=True)
