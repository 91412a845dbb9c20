"""Reads an invoice with a few regular expressions. Put your own extractor in its place."""

import re

CURRENCIES = {"€": "EUR", "$": "USD", "£": "GBP"}
# To see the suite fail, change `Total` to `Subtotal` in the next line.
TOTAL = r"\bTotal:? ([€$£])([\d,]+\.\d\d)"


def first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None


def extract(text: str) -> dict[str, object]:
    """Gets a case's input, and returns the answer that is scored."""
    total = re.search(TOTAL, text)
    return {
        "number": first(r"\b(INV-\d+)", text),
        "customer": {"name": first(r"(?:Bill to|Customer): (.+)", text)},
        "due": first(r"Due:? (\d{4}-\d\d-\d\d)", text),
        "total": float(total[2].replace(",", "")) if total else None,
        "currency": CURRENCIES[total[1]] if total else None,
    }
