"""What is known of particular models and servers, where their replies don't say it."""

import re

from punica_evals_tui.datatypes.json_values import object_or_empty
from punica_evals_tui.datatypes.messages import Attachment
from punica_evals_tui.llm.providers.request import Outgoing
from punica_evals_tui.workspace.profiles import DEFAULT_MODEL, Profile

GEMINI_HOST = "generativelanguage.googleapis.com"
# Anthropic allows an image 10 MB as base64.
_ANTHROPIC_IMAGE_BYTES = 7_500_000
# The shortest prompt that Ollama leaves after a cut is half of its smallest context.
_LEAST_CUT_TOKENS = 1_000
# No tokenizer has fewer tokens than this finds: a word, or two characters of Chinese or Japanese.
_AT_LEAST_A_TOKEN = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W_\u3040-\u9fff]{1,20}")

# When vendors shut models down, as openai 3.76.1 and anthropic 2.25.0 list them.
_MODELS_BY_DATE = {
    "2026-10-23": "gpt-3.5-turbo gpt-3.5-turbo-0125 gpt-4 gpt-4-0613 gpt-4-1106-preview gpt-4-turbo "
    "gpt-4-turbo-2024-04-09 gpt-4o-2024-05-13 gpt-4.1-nano gpt-4.1-nano-2025-04-14 o1 o1-2024-12-17 o3-mini "
    "o3-mini-2025-01-31 o4-mini o4-mini-2025-04-16",
    "2026-12-11": "gpt-5 gpt-5-2025-08-07 gpt-5-mini gpt-5-mini-2025-08-07 gpt-5-nano gpt-5-nano-2025-08-07 o3 "
    "o3-2025-04-16",
    "2027-01-14": "gpt-4o gpt-4o-2024-08-06 gpt-4o-2024-11-20 gpt-4o-mini gpt-4o-mini-2024-07-18 gpt-4.1 "
    "gpt-4.1-2025-04-14 gpt-4.1-mini gpt-4.1-mini-2025-04-14",
    "2027-01-22": "claude-opus-4-5 claude-opus-4-5-20251101",
    "2027-04-01": "gpt-5.1 gpt-5.1-2025-11-13 gpt-5.4-nano gpt-5.4-nano-2026-03-17",
}


def shutdown_warning(profile: Profile) -> str | None:
    """For a profile on the vendor's own service. Other servers keep their own dates."""
    for date, models in _MODELS_BY_DATE.items():
        if profile.model in models.split():
            remedy = f"Name another model in the profile '{profile.id}'"
            if profile.provider == "openai":
                remedy += f", such as `model: {DEFAULT_MODEL}` with `reasoning: none`"
            return f"the shutdown date of {profile.model} is {date}. {remedy}"
    return None


def ignored_setting(profile: Profile, host: str, request: Outgoing) -> tuple[str, str] | None:
    """A setting that the server would accept and not apply, and what to do about it."""
    if request.tool_choice not in (None, "auto") and _is_ollama(profile):
        return "toolChoice", "Remove it, or serve the model with llama.cpp or vLLM."
    if request.temperature is None:
        return None
    gemini = re.search(r"gemini-(\d+)(?:\.(\d+))?-", profile.model + "-")
    if gemini and (3, 6) <= (int(gemini[1]), int(gemini[2] or 0)) < (100, 0):
        return "temperature", "Remove it."
    if profile.model == "deepseek-reasoner" or (host == "api.deepseek.com" and profile.model != "deepseek-chat"):
        is_switched_off = object_or_empty(profile.extra_body.get("thinking")).get("type") == "disabled"
        if request.reasoning != "none" and not is_switched_off:
            return "temperature while it thinks", "Remove the temperature, or set `reasoning: none`."
    return None


def why_not_attachable(profile: Profile, host: str, attachment: Attachment) -> str | None:
    if profile.provider == "anthropic" and attachment.is_image and attachment.size > _ANTHROPIC_IMAGE_BYTES:
        return f"Anthropic takes images of up to {_ANTHROPIC_IMAGE_BYTES / 1e6:g} MB"
    if attachment.media_type == "image/gif" and (host == GEMINI_HOST or "gemini-" in profile.model):
        return "Gemini takes no GIF"
    if not attachment.is_image and _is_ollama(profile):
        return "Ollama takes no PDF"
    return None


def prompt_was_cut(request: Outgoing, tokens_read: float | None) -> bool:
    """Ollama drops what exceeds its context, and answers as usual. Only the count of tokens shows it."""
    if tokens_read is None or tokens_read < _LEAST_CUT_TOKENS:
        return False
    least = sum(len(_AT_LEAST_A_TOKEN.findall(message.text)) for message in request.messages)
    return tokens_read < 0.9 * least


def _is_ollama(profile: Profile) -> bool:
    return ":11434" in profile.connection().base_url
