"""Settings that a model may refuse, and what is sent in their place."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.json_values import JsonObject, list_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.llm.providers.request import Outgoing

UNSUPPORTED = (
    r"unsupported|not support|n't support|only support|deprecated|unrecognized|unknown|unavailable|not available"
    r"|not permitted|not allowed|may only be|may not be"
)
# Where an error is about the conversation or a tool, no setting is at fault.
_ABOUT_CONTENT = re.compile(r"(?:messages|input|tools)[.\[]\d")


@dataclass(frozen=True, eq=False)
class Fallback:
    """One setting that a model may refuse, and how a request does without it."""

    # The setting, as the warning names it.
    name: str
    # A pattern for how a refusal names it.
    named: str
    # A new body, or an equal one where the body doesn't have the setting.
    change: Callable[[JsonObject], JsonObject]
    outcome: str = "dropped: its own default applies"
    # A pattern that tells a refusal of the setting from a complaint about a user's mistake.
    complaint: str = UNSUPPORTED
    # The attributes of a request that the refusal may depend on. Requests that differ in them try afresh.
    depends_on: tuple[str, ...] = ()
    # The new body asks for the same thing in other words, so nobody needs to be told.
    keeps_meaning: bool = False
    # It answers a complaint about a message, where the others answer one about a setting.
    about_content: bool = False

    def key(self, request: Outgoing) -> tuple["Fallback", str]:
        values = [getattr(request, name) for name in self.depends_on]
        return self, jsontext.canonical(values) if values else ""

    def fits(self, error: JsonObject) -> bool:
        param, message = as_text(error.get("param") or ""), as_text(error.get("message"))[:2000]
        if _ABOUT_CONTENT.match(param or message) and not self.about_content:
            return False
        named = re.search(self.named, param or message, re.IGNORECASE)
        return bool(named and re.search(self.complaint, f"{error.get('code')} {message}", re.IGNORECASE))


def without(path: str) -> Callable[[JsonObject], JsonObject]:
    """Takes out the value at a dotted path, and any object that this leaves empty."""
    name, _, rest = path.partition(".")

    def change(body: JsonObject) -> JsonObject:
        others = {key: value for key, value in body.items() if key != name}
        if not rest:
            return others
        group = body.get(name)
        if not isinstance(group, dict):
            return body
        left = without(rest)(group)
        return body | {name: left} if left else others

    return change


TEMPERATURE = Fallback("temperature", "temperature", without("temperature"), depends_on=("reasoning",))
# OpenRouter doesn't say which setting its servers lack. The temperature is the one that reasoning models refuse.
TEMPERATURE_ON_OPENROUTER = Fallback(
    "temperature", "requested parameters", without("temperature"), complaint="no endpoints", depends_on=("reasoning",)
)
TOOL_CHOICE = Fallback(
    "tool_choice",
    "tool.choice",
    without("tool_choice"),
    "dropped: the model chooses whether to call a tool",
    depends_on=("tool_choice", "reasoning"),
)


def ask_for_json(turns: str) -> Fallback:
    """OpenAI takes `json_object` only where a message asks for JSON. `turns` is the body's key for them."""

    def change(body: JsonObject) -> JsonObject:
        if "json" in jsontext.dumps(body[turns]).lower():
            return body
        return body | {turns: [{"role": "system", "content": "Answer in JSON."}, *list_or_empty(body[turns])]}

    outcome = "sent with the system message 'Answer in JSON.', since no message asked for JSON"
    return Fallback("json_object", "", change, outcome, "must contain the word .?json", ("format",))
