"""How engines read an answer: its text, words, JSON, fences and lists."""

import json
import re
import unicodedata

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.datatypes.thinking import split_thinking
from punica_evals_tui.datatypes.traces import CUT_SHORT

# Han, hiragana and katakana, less the punctuation that shares their blocks.
_CJK = re.compile(
    "[\u3005\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d\U00020000-\U000323af]"
)
_ALPHANUMERIC = re.compile(r"[^\W_]")
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_TYPOGRAPHY = (
    dict.fromkeys("‘’‚‛ʼ′", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys(_INVISIBLE, "")
)
_TYPOGRAPHIC = re.compile(f"[{''.join(_TYPOGRAPHY)}]")
_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|[0-9]+[.)])[ \t]+)?(`{3,}+|~{3,}+)(.*)")
_OPENING_FENCE = re.compile(r"(`{3,}+|~{3,}+)(?:[ \t]*+[\w+-]*+[ \t]*+\n|(?i:json))?")
_ITEM = re.compile(r"[ \t]*+(?:\*\*|#{1,6} )?(?:(?:[-*+]|[0-9]{1,9}[.)])(?:\*\*)?[ \t]+|[•◦▪‣・][ \t]*)\S")
_RULE = re.compile(r"[ \t]*+(?:[-*_][ \t]*+){3,}+")
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})++')
_LINE_END = re.compile(r"\r\n?")


def text_of_output(output: Json) -> str:
    """Text without the model's thinking; anything else as its JSON."""
    if isinstance(output, str):
        return split_thinking(output)[0]
    return "" if output is None else as_text(output)


def answer_of(payload: Json) -> tuple[str, dict[str, Json]]:
    """The text that an engine is to score, and `target.call`."""
    return text_of_output(payload.get("output")), (payload.get("target") or {}).get("call") or {}


def is_blank(text: str) -> bool:
    return not text.strip().strip(_INVISIBLE + " \t\r\n")


def said_nothing(text: str, call: dict[str, Json]) -> bool:
    """Calling a tool is an answer too."""
    return is_blank(text) and not call.get("toolCalls")


def cut_short(call: dict[str, Json]) -> str | None:
    """The reason to fail an answer that did not reach its end."""
    why = CUT_SHORT.get(call.get("finishReason", ""))
    return why and f"the answer was {why}"


def fold_case(text: str) -> str:
    """Ignore case and Unicode form."""
    if text.isascii():
        return text.lower()
    # The Turkish İ folds to an i with a second dot.
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).replace("i\u0307", "i")


def fold(text: str) -> str:
    """Ignore case, Unicode form, the style of quotes and dashes, and invisible characters."""
    if text.isascii():
        return text.lower()
    return _TYPOGRAPHIC.sub(lambda match: _TYPOGRAPHY[match[0]], fold_case(text))


def has_word(text: str) -> bool:
    return _ALPHANUMERIC.search(text) is not None


def word_count(text: str) -> int:
    rest, characters = _CJK.subn(" ", text)
    return characters + sum(1 for run in rest.split() if _ALPHANUMERIC.search(run))


def unfenced(text: str) -> str:
    """The inside of an answer that is one fenced block; else the answer."""
    stripped = _LINE_END.sub("\n", text).strip()
    if (opening := _OPENING_FENCE.match(stripped)) and stripped.endswith(opening[1], opening.end()):
        return stripped[opening.end() : -len(opening[1])]
    return stripped


def parse_json(text: str) -> Json:
    """Raises ValueError, also for a key that is given twice: programs differ on which value counts."""
    return jsontext.loads(unfenced(text), unique_keys=True)


def unescaped(text: str) -> str:
    """The text with JSON's escapes, such as `\\n` and `\\u00e9`, turned into their characters."""
    return _ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"'), text)


def split_code(text: str) -> tuple[list[str], list[str]]:
    """The closed fenced blocks, and the lines outside any block."""
    blocks, prose = [], []
    opened, inside = "", list[str]()
    for line in _LINE_END.sub("\n", text).split("\n"):
        fence = _FENCE.match(line)
        if opened and fence and fence[1].startswith(opened) and not fence[2].strip():
            blocks.append("\n".join(inside))
            opened, inside = "", []
        elif opened:
            inside.append(line)
        elif fence and "`" not in fence[2]:
            opened = fence[1]
        else:
            prose.append(line)
    return blocks, prose


def item_count(text: str) -> int:
    try:
        if isinstance(value := parse_json(text), list):
            return len(value)
    except ValueError:
        pass
    return sum(1 for line in split_code(text)[1] if _ITEM.match(line) and not _RULE.fullmatch(line))
