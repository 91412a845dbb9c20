"""Embeddings, as OpenAI and the servers compatible with it give them."""

import asyncio
from array import array

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.json_values import Json, list_or_empty, object_or_empty, text_or_none
from punica_evals_tui.datatypes.jsontext import as_text, is_number
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.gateway.transports.statuses import Refused
from punica_evals_tui.llm.providers.embedder import BatchRefused, Embedded, Embedder
from punica_evals_tui.llm.providers.hosted import ProfileServer
from punica_evals_tui.llm.providers.request import Tokens, amount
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
                reply = await self.post({"model": self.profile.model, "input": [*texts], **self.profile.extra_body})
        except TimeoutError:
            message = f"timed out after {seconds:g} s; raise timeoutSeconds in the profile '{self.profile.id}'"
            raise CallError(message) from None
        except Refused as refusal:
            # llama.cpp refuses a long text with 500.
            too_long = refusal.status == 500 and "too large" in str(refusal)
            if not refusal.fatal and (refusal.status in (400, 413, 422) or too_long):
                raise BatchRefused(str(refusal)) from None
            raise
        body = object_or_empty(reply)
        vectors = _vectors(body.get("data"))
        if len(vectors) == len(texts) and vectors[0] and len(set(map(len, vectors))) == 1:
            usage = object_or_empty(body.get("usage"))
            read = amount(usage.get("prompt_tokens", usage.get("total_tokens")))
            return Embedded(vectors, Tokens(read, 0, billed=amount(usage.get("cost"))), text_or_none(body.get("model")))
        raise CallError(f"the reply is not one vector for each text: {as_text(reply)[:2000]}", retry=True)


def _vectors(data: Json) -> list["array[float]"]:
    """In the order of the texts. Empty where any is not a list of numbers."""
    # Gemini leaves out an index of 0.
    rows = sorted(map(object_or_empty, list_or_empty(data)), key=lambda row: amount(row.get("index")) or 0)
    vectors = []
    for row in rows:
        values = list_or_empty(row.get("embedding"))
        numbers = [value for value in values if is_number(value) and abs(value) < 1e300]
        if len(numbers) < len(values):
            return []
        vectors.append(array("d", numbers))
    return vectors
