"""Settings that a model may refuse, and what is sent in their place."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.llm.providers.request import ChatRequest

Body = dict[str, Json]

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
    change: Callable[[Body], Body]
    outcome: str = "dropped: its own default applies"
    # A pattern that tells a refusal of the setting from a complaint about a user's mistake.
    complaint: str = UNSUPPORTED
    # The attributes of a ChatRequest that the refusal may depend on. Requests that differ in them try afresh.
    depends_on: tuple[str, ...] = ()

    def key(self, request: ChatRequest) -> tuple["Fallback", str]:
        values = [getattr(request, name) for name in self.depends_on]
        return self, jsontext.canonical(values) if values else ""

    def fits(self, error: dict[str, Json]) -> bool:
        param, message = as_text(error.get("param") or ""), as_text(error.get("message"))[:2000]
        if _ABOUT_CONTENT.match(param or message):
            return False
        named = re.search(self.named, param or message, re.IGNORECASE)
        return bool(named and re.search(self.complaint, f"{error.get('code')} {message}", re.IGNORECASE))


def without(path: str) -> Callable[[Body], Body]:
    """Takes out the value at a dotted path, and any object that this leaves empty."""
    name, _, rest = path.partition(".")

    def change(body: Body) -> Body:
        if name not in body or (rest and not isinstance(body[name], dict)):
            return body
        if rest and (inner := without(rest)(body[name])):
            return body | {name: inner}
        return {key: value for key, value in body.items() if key != name}

    return change


TEMPERATURE = Fallback("temperature", "temperature", without("temperature"), depends_on=("reasoning",))
TOOL_CHOICE = Fallback(
    "tool_choice",
    "tool.choice",
    without("tool_choice"),
    "dropped: the model chooses whether to call a tool",
    depends_on=("tool_choice", "reasoning"),
)


def ask_for_json(turns: str) -> Fallback:
    """OpenAI takes `json_object` only where a message asks for JSON. `turns` is the body's key for them."""

    def change(body: Body) -> Body:
        if "json" in jsontext.dumps(body[turns]).lower():
            return body
        return body | {turns: [{"role": "system", "content": "Answer in JSON."}, *body[turns]]}

    outcome = "sent with the system message 'Answer in JSON.', since no message asked for JSON"
    return Fallback("json_object", "", change, outcome, "must contain the word .?json", ("format",))
