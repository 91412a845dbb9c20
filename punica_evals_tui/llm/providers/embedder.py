"""What every embedding provider shares: callers' texts go out together, and each is embedded and paid for once."""

import asyncio
import hashlib
from abc import abstractmethod
from array import array
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.datatypes.json_values import Json, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.traces import ModelCall, Usage
from punica_evals_tui.gateway.endpoint import CallContext, CallError, JsonEndpoint
from punica_evals_tui.llm.providers import EMBED
from punica_evals_tui.llm.providers.base import ProfileEndpoint
from punica_evals_tui.llm.providers.request import Tokens
from punica_evals_tui.workspace.profiles import Profile

# Gemini takes 100 texts a request, and 64 of the longest vectors fit our limit on a reply.
BATCH_TEXTS = 64
# OpenAI takes 300,000 tokens a request, and a token is at least one byte.
BATCH_BYTES = 250_000
# Long enough for the texts of one burst of callers to arrive.
_GATHER_SECONDS = 0.01
_CALLERS = 256


class Embedded(NamedTuple):
    """What a provider gives for one batch."""

    vectors: list["array[float]"]
    tokens: Tokens
    model: str | None = None


class BatchRefused(CallError):
    """The server refused the batch for its size or for one text in it, so its halves may fare better."""


@dataclass(slots=True, eq=False)
class _Entry:
    """One distinct text, from when it is first asked for."""

    key: bytes
    size: int
    # Emptied once it is embedded.
    text: str
    outcome: "array[float] | CallError | None" = None
    # Its share of its batch's cost, until a caller's answer has carried it.
    unpaid: ModelCall | None = None
    waiting: list[asyncio.Future[None]] = field(default_factory=list)


class Embedder(ProfileEndpoint, JsonEndpoint):
    """An embedding model. A provider implements `embed`."""

    capability = EMBED
    joins_calls = True

    def __init__(self, profile: Profile, place: Place | None, root: Path) -> None:
        super().__init__(profile, place, root)
        self.server_id = f"embeddings of profile {profile.id}"
        # The profile's limits are for requests, and many callers wait on each request.
        self._most_workers = self.policy.concurrency
        self.policy.concurrency, self.policy.timeout = _CALLERS, None
        self._model_name: str | None = None
        self._entries: dict[bytes, _Entry] = {}
        self._queue: deque[_Entry] = deque()
        self._workers: set[asyncio.Task[None]] = set()
        self._gathering = False

    @abstractmethod
    async def embed(self, texts: list[str]) -> Embedded: ...

    async def attempt(self, request: Json, context: CallContext) -> Json:
        entries = [self._entry(str(text)) for text in list_or_empty(object_or_empty(request)["texts"])]
        self._start_worker()
        for entry in entries:
            if entry.outcome is None:
                entry.waiting.append(done := asyncio.get_running_loop().create_future())
                await done
        spent = _take_costs(entries)
        vectors: list[Json] = []
        for entry in entries:
            if isinstance(entry.outcome, CallError):
                error = CallError(str(entry.outcome))
                vars(error).update(vars(entry.outcome), spent=spent)
                raise error
            vectors.append([*(entry.outcome or ())])
        return {"embeddings": vectors, "model": self._model_name or self.profile.model, **spent.to_json()}

    def _entry(self, text: str) -> _Entry:
        data = text.encode(errors="replace")
        key = hashlib.blake2b(data, digest_size=16).digest()
        if key not in self._entries:
            # OpenAI refuses an empty text.
            self._entries[key] = _Entry(key, len(data) or 1, data.decode() or " ")
            self._queue.append(self._entries[key])
        return self._entries[key]

    def _start_worker(self) -> None:
        if self._queue and not self._gathering and len(self._workers) < self._most_workers:
            self._gathering = True
            self._workers.add(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        try:
            await asyncio.sleep(_GATHER_SECONDS)
            self._gathering = False
            while self._queue:
                batch = self._take_batch()
                self._start_worker()
                await self._embed_batch(batch)
        finally:
            self._workers.discard(asyncio.current_task())

    def _take_batch(self) -> list[_Entry]:
        batch = [self._queue.popleft()]
        size = batch[0].size
        while self._queue and len(batch) < BATCH_TEXTS and (size := size + self._queue[0].size) <= BATCH_BYTES:
            batch.append(self._queue.popleft())
        return batch

    async def _embed_batch(self, batch: list[_Entry]) -> None:
        try:
            embedded = await self.embed([entry.text for entry in batch])
        except Exception as error:
            if isinstance(error, BatchRefused) and len(batch) > 1:
                # One caller's bad text must not fail the others.
                await self._embed_batch(batch[: len(batch) // 2])
                await self._embed_batch(batch[len(batch) // 2 :])
                return
            failure = error if isinstance(error, CallError) else CallError(f"embedding failed: {error!r}", suspect=True)
            for entry in batch:
                del self._entries[entry.key]  # so that a retry asks again
                _settle(entry, failure)
            return
        self._model_name = embedded.model or self._model_name
        _share_costs(batch, self.spent(embedded.tokens))
        for entry, vector in zip(batch, embedded.vectors, strict=True):
            _settle(entry, vector)

    async def close(self) -> None:
        for worker in self._workers:
            worker.cancel()
        await super().close()


def _settle(entry: _Entry, outcome: "array[float] | CallError") -> None:
    entry.outcome, entry.text = outcome, ""
    while entry.waiting:
        if not (done := entry.waiting.pop()).done():
            done.set_result(None)


def _share_costs(batch: list[_Entry], spent: ModelCall) -> None:
    """By length, in whole tokens that add up to the batch's."""
    total, before = sum(entry.size for entry in batch), 0
    for entry in batch:
        usage, after = None, before + entry.size
        if spent.usage:
            usage = Usage(spent.usage.input_tokens * after // total - spent.usage.input_tokens * before // total, 0)
        cost = None if spent.cost_usd is None else spent.cost_usd * entry.size / total
        entry.unpaid = ModelCall(usage, cost, spent.estimated)
        before = after


def _take_costs(entries: Iterable[_Entry]) -> ModelCall:
    """What no earlier answer has carried. A figure is unknown where any part of it is."""
    shares = []
    for entry in entries:
        if entry.unpaid:
            shares.append(entry.unpaid)
            entry.unpaid = None
    tokens = [share.usage.input_tokens for share in shares if share.usage]
    costs = [share.cost_usd for share in shares if share.cost_usd is not None]
    return ModelCall(
        Usage(sum(tokens), 0) if len(tokens) == len(shares) else None,
        float(sum(costs)) if len(costs) == len(shares) else None,
        any(share.estimated for share in shares),
    )
