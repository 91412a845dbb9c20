"""A Hugging Face embedding model in this process, pooled as its sentence-transformers files say."""

import asyncio
import json
from array import array
from pathlib import Path
from typing import Any

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.gateway.threads import in_thread
from punica_evals_tui.llm.providers import local_files
from punica_evals_tui.llm.providers.embedder import Embedded, Embedder
from punica_evals_tui.llm.providers.request import Tokens
from punica_evals_tui.workspace.profiles import Profile

# Bounds the memory of one pass through the model.
_PASS_TOKENS = 8192

_POOLING_KEYS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max", "lasttoken": "lasttoken"}


def _config(source: str, name: str) -> Any:
    """One of the model's JSON files, as sentence-transformers wrote it. Empty where the model has none of that name."""
    from transformers.utils import cached_file

    path = cached_file(source, name, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(path).read_text("utf-8")) if path else {}


def _pooling(config: dict[str, Any]) -> str:
    """Older files have a flag for each mode; newer ones name it."""
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = config.get("pooling_mode") or [_POOLING_KEYS.get(flag, flag) for flag in flags] or "mean"
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in _POOLING_KEYS.values():
        raise ValueError(f"its pooling ({mode}) is not supported")
    return mode


class Encoder:
    """A loaded embedding model."""

    def __init__(self, source: str, notify: local_files.Notify) -> None:
        from transformers import AutoModel, AutoTokenizer

        stages = {stage["type"].rpartition(".")[2]: stage["path"] for stage in _config(source, "modules.json")}
        if others := stages.keys() - {"Transformer", "Pooling", "Normalize"}:
            raise ValueError(f"its {', '.join(sorted(others))} stage is not supported")
        self._tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if not stages and self._tokenizer.chat_template:
            raise ValueError(
                "it is a chat model; name an embedding model, such as sentence-transformers/all-MiniLM-L6-v2"
            )
        self._pooling = _pooling(_config(source, f"{stages['Pooling']}/config.json") if "Pooling" in stages else {})
        self._normalises = "Normalize" in stages
        self._model = local_files.load_weights(AutoModel, source, notify).float()
        reading = _config(source, "sentence_bert_config.json")
        positions = getattr(self._model.config, "max_position_embeddings", None) or _PASS_TOKENS
        self._most_tokens: int = reading.get("max_seq_length") or min(self._tokenizer.model_max_length, positions)
        self._lowers = bool(reading.get("do_lower_case"))
        prompts = _config(source, "config_sentence_transformers.json")
        self._prefix = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")

    def encode(self, texts: list[str]) -> tuple[list["array[float]"], int]:
        """Each text's vector, and how many tokens the model read.

        A text past the model's length is read in pieces, and gets the mean of their vectors, weighted by length.
        """
        import torch

        texts = [(self._prefix + text).strip() for text in texts]
        texts = [text.lower() for text in texts] if self._lowers else texts
        pieces = self._tokenizer(texts, truncation=True, max_length=self._most_tokens, return_overflowing_tokens=True)
        rows = pieces["input_ids"]
        sums = torch.zeros(len(texts), self._model.config.hidden_size)
        lengths = torch.zeros(len(texts), 1)
        for text, row, vector in zip(pieces["overflow_to_sample_mapping"], rows, self._vectors(rows), strict=True):
            sums[text] += len(row) * torch.tensor(vector)
            lengths[text] += len(row)
        means = sums / lengths
        if self._normalises:
            means = torch.nn.functional.normalize(means, dim=1)
        return [array("d", vector) for vector in means.tolist()], sum(map(len, rows))

    def _vectors(self, rows: list[list[int]]) -> list[list[float]]:
        import torch

        # Rows of like length go together, so that little is padding.
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        vectors: dict[int, list[float]] = {}
        with torch.inference_mode():
            while order:
                size = max(_PASS_TOKENS // max(len(rows[order[0]]), 1), 1)
                chosen, order = order[:size], order[size:]
                padded = self._tokenizer.pad({"input_ids": [rows[index] for index in chosen]}, padding_side="right")
                inputs = {name: torch.tensor(value, device=self._model.device) for name, value in padded.items()}
                pooled = self._pool(self._model(**inputs).last_hidden_state, inputs["attention_mask"])
                vectors.update(zip(chosen, pooled.tolist(), strict=True))
        return [vectors[index] for index in range(len(rows))]

    def _pool(self, states: Any, mask: Any) -> Any:
        if self._pooling == "cls":
            return states[:, 0]
        if self._pooling == "lasttoken":
            return states[range(len(states)), mask.sum(1) - 1]
        if self._pooling == "max":
            return states.masked_fill(mask[..., None] == 0, -1e9).max(1).values
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


class LocalEmbedder(Embedder):
    """`provider: local`."""

    def __init__(self, profile: Profile, place: Place | None, root: Path) -> None:
        # One batch at a time: torch uses every core for it.
        super().__init__(profile.model_copy(update={"concurrency": 1}), place, root)
        self._source = local_files.source(profile, root)
        self._encoder: asyncio.Future[Encoder] | None = None

    def verify(self) -> None:
        local_files.require_libraries(self.profile, self.place)

    async def _loaded(self) -> Encoder:
        if self._encoder is None:
            notify = local_files.from_any_thread(self.notify)

            def load() -> Encoder:
                with local_files.loading(self._source, notify):
                    return Encoder(self._source, notify)

            self._encoder = asyncio.ensure_future(in_thread(load))
        return await asyncio.shield(self._encoder)

    async def embed(self, texts: list[str]) -> Embedded:
        encoder = await self._loaded()
        vectors, tokens = await in_thread(lambda: encoder.encode(texts))
        return Embedded(vectors, Tokens(tokens, 0))

    async def close(self) -> None:
        if self._encoder:
            self._encoder.cancel()
        await super().close()
