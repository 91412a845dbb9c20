"""Sorts a support message by its keywords. Put your own classifier in its place."""

KEYWORDS = {
    # To see the suite fail, change `money back` to `cash back` in the next line.
    "refund": ["refund", "money back", "send it back"],
    "shipping": ["parcel", "deliver", "arrive", "tracking"],
    "repair": ["brake", "chain", "broken", "puncture"],
}


def classify(message: str) -> str:
    """Gets a case's input, and returns the answer that is scored."""
    for label, words in KEYWORDS.items():
        if any(word in message.lower() for word in words):
            return label
    return "other"
