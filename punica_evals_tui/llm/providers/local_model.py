"""Sampling from a text model. torch and transformers are imported on first use.

The decoding loop is our own because `generate` hands back a batch only when its longest answer
ends. Here each answer leaves the batch, and is scored, as soon as it is complete.
"""

import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.llm.providers import local_files

# Bounds the attention cache of one batch.
_BATCH_TOKENS = 32_768


@dataclass(frozen=True)
class TokenPrompt:
    """What the model reads, and how it is to go on."""

    tokens: tuple[int, ...]
    limit: int
    temperature: float


@dataclass(frozen=True)
class Completion:
    """What the model wrote."""

    text: str
    tokens: int
    truncated: bool


def batch_size(prompts: list[TokenPrompt]) -> int:
    longest = 0
    for size, prompt in enumerate(prompts):
        longest = max(longest, len(prompt.tokens) + prompt.limit)
        if size and longest * (size + 1) > _BATCH_TOKENS:
            return size
    return len(prompts)


class TextModel:
    """A loaded chat model that reads only text."""

    def __init__(self, source: str, notify: local_files.Notify) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if not self.tokenizer.chat_template:
            raise ValueError("it has no chat template; choose an instruct or chat model")
        self._model = local_files.load_weights(AutoModelForCausalLM, source, notify)
        self._ends = local_files.end_tokens(self._model, self.tokenizer)
        self._context = getattr(self._model.config, "max_position_embeddings", None) or 1 << 20
        # transformers renamed this argument within version 5.
        self._cache_name = (
            "cache" if "cache" in inspect.signature(self._model.forward).parameters else "past_key_values"
        )
        self._busy = threading.Lock()

    def prompt(
        self, messages: list[JsonObject], limit: int, temperature: float | None, options: JsonObject
    ) -> TokenPrompt:
        try:
            text = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False, **options)
            tokens = self.tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)
        except Exception as error:
            raise CallError(f"the model's chat template refused the messages: {error}") from None
        if len(tokens) >= self._context:
            raise CallError(f"the input has {len(tokens):,} tokens, and the model's context {self._context:,}")
        if temperature is None:
            config = self._model.generation_config
            temperature = (config.temperature or 1.0) if config.do_sample else 0.0
        return TokenPrompt(tuple(tokens), min(limit, self._context - len(tokens)), temperature)

    def generate(
        self, prompts: list[TokenPrompt], finished: Callable[[int, Completion], None], stopped: Callable[[], bool]
    ) -> None:
        import torch

        with self._busy, torch.inference_mode():
            logits, cache, mask = self._read(prompts)
            active = list(range(len(prompts)))
            written: list[list[int]] = [[] for _ in prompts]
            while not stopped():
                chosen = _sample(logits, [prompts[index].temperature for index in active])
                going = []
                for row, (index, token) in enumerate(zip(active, chosen.tolist(), strict=True)):
                    written[index].append(token)
                    ended = token in self._ends
                    if ended or len(written[index]) >= prompts[index].limit:
                        text = self.tokenizer.decode(written[index], skip_special_tokens=True)
                        finished(index, Completion(text, len(written[index]), not ended))
                    else:
                        going.append(row)
                if not going:
                    return
                if len(going) < len(active):
                    rows = torch.tensor(going, device=mask.device)
                    cache.reorder_cache(rows)
                    active, chosen, mask = [active[row] for row in going], chosen[rows], mask[rows]
                mask = torch.nn.functional.pad(mask, (0, 1), value=1)
                logits, cache = self._forward(chosen[:, None], mask, cache)

    def _read(self, prompts: list[TokenPrompt]) -> tuple[Any, Any, Any]:
        """Read each distinct prompt once; its samples then go their own ways."""
        import torch

        distinct = list(dict.fromkeys(prompt.tokens for prompt in prompts))
        width, device = max(map(len, distinct)), self._model.device
        tokens = torch.tensor([[0] * (width - len(row)) + list(row) for row in distinct], device=device)
        mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in distinct], device=device)
        logits, cache = self._forward(tokens, mask, None)
        rows = torch.tensor([distinct.index(prompt.tokens) for prompt in prompts], device=device)
        cache.reorder_cache(rows)
        return logits[rows], cache, mask[rows]

    def _forward(self, tokens: Any, mask: Any, cache: Any) -> tuple[Any, Any]:
        positions = (mask.cumsum(-1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        result = self._model(
            input_ids=tokens,
            attention_mask=mask,
            position_ids=positions,
            use_cache=True,
            logits_to_keep=1,
            **{self._cache_name: cache},
        )
        return result.logits[:, -1].float(), result["cache" if "cache" in result else "past_key_values"]


def _sample(logits: Any, temperatures: list[float]) -> Any:
    import torch

    heat = torch.tensor(temperatures, device=logits.device)
    totals = torch.softmax(logits / heat.clamp(min=1e-4)[:, None], dim=-1).cumsum(-1)
    # The same draw as torch.multinomial, which is several times slower over a large vocabulary.
    draws = torch.rand(len(temperatures), 1, device=logits.device) * totals[:, -1:]
    drawn = torch.searchsorted(totals, draws, right=True)[:, 0].clamp(max=logits.shape[1] - 1)
    return torch.where(heat > 0, drawn, logits.argmax(-1))
