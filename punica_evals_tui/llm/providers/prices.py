"""Prices of known models on their vendors' own services, from the list that genai-prices ships. Nothing is fetched."""

from functools import cache

from punica_evals_tui.datatypes.traces import Usage

# The list matches names loosely, so another server's model of the same name must never reach it.
_VENDORS_BY_HOST = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "google",
    "api.deepseek.com": "deepseek",
    "api.mistral.ai": "mistral",
    "api.x.ai": "x-ai",
    "api.groq.com": "groq",
}


@cache
def _vendor_at(host: str) -> str | None:
    return next((name for home, name in _VENDORS_BY_HOST.items() if f".{host}".endswith(f".{home}")), None)


def listed_cost(host: str, model: str, usage: Usage, cached: int = 0, cache_written: int = 0) -> float | None:
    """USD for one call, or None where the list doesn't have the model. Some rates depend on the prompt's length."""
    if (vendor := _vendor_at(host)) is None:
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=cache_written,
    )
    try:
        return float(genai_prices.calc_price(counts, model, provider_id=vendor).total_price)
    except LookupError:
        return None
