"""Finds passages by the words that they share with a question, and answers from them."""

import re

from punica_evals_tui import Gateway

PASSAGES = {
    "returns": "You can return an unused bicycle within 30 days.",
    "helmets": "For safety, you can't return a helmet once its box is open.",
    "refunds": "A refund reaches your card within 10 days.",
    "shipping": "Shipping takes 5 days, and is free above 50 euros.",
    "abroad": "Shipping to Spain and France costs 25 euros.",
    "frames": "The warranty on a frame lasts 5 years.",
    "batteries": "The warranty on a battery lasts 2 years or 500 charges.",
    "hours": "The shop is open from 9 to 18, and closed on Sunday.",
}


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def search(question: str) -> list[dict[str, str]]:
    # To see the suite fail, change `reverse=True` to `reverse=False` in the next line.
    ranked = sorted(PASSAGES, key=lambda name: len(words(question) & words(PASSAGES[name])), reverse=True)
    return [{"id": name, "text": PASSAGES[name]} for name in ranked[:3]]


async def write(question: str, sources: list[dict[str, str]], gateway: Gateway) -> str:
    """A call through the gateway goes to the default profile, and is costed with the run."""
    passages = "\n".join(source["text"] for source in sources)
    prompt = f"Answer in one sentence, from these passages alone.\n{passages}\n\nQuestion: {question}"
    reply = await gateway.invoke("llm.chat", {"messages": [{"role": "user", "content": prompt}]})
    assert isinstance(reply, dict)
    return str(reply["output"])


async def ask(question: str, gateway: Gateway) -> dict[str, object]:
    """Gets a case's input. The suite scores the reply's `answer` and its `sources`."""
    sources = search(question)
    answer = sources[0]["text"]
    # To measure a model, use this line in place of the one above:
    # answer = await write(question, sources, gateway)
    return {"answer": answer, "sources": sources}
