"""How engines read an answer: its words, numbers, fences and lists."""

import re
import unicodedata
from decimal import Decimal

from punica_evals_tui.contracts import jsontext
from punica_evals_tui.contracts.jsontext import Json

# Han, hiragana and katakana, less the punctuation that shares their blocks.
_CJK = re.compile(
    "[\u3005\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d\U00020000-\U000323af]"
)
_ALPHANUMERIC = re.compile(r"[^\W_]")
# A dash after a digit, a letter or a bracket is a range, a hyphen or a subtraction.
_NUMBER = re.compile(
    r"((?<![\w)\]%-])[-−][$€£¥]?)?"
    r"((?:[0-9]{1,3}(?:,[0-9]{3}(?![0-9]))+|[0-9]+)(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
    r"([eE][-+]?[0-9]{1,3}(?!\w))?"
)
_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|[0-9]+[.)])[ \t]+)?(`{3,}+|~{3,}+)(.*)")
_WHOLE_FENCE = re.compile(r"(`{3,}+|~{3,}+)(?:[ \t]*+[\w+-]*+[ \t]*+\n|(?i:json))?(.*)\1", re.DOTALL)
_ITEM = re.compile(r"[ \t]*+(?:\*\*|#{1,6} )?(?:(?:[-*+]|[0-9]{1,9}[.)])(?:\*\*)?[ \t]+|[•◦▪‣・][ \t]*)\S")
_RULE = re.compile(r"[ \t]*+(?:[-*_][ \t]*+){3,}+")
_LINE_END = re.compile(r"\r\n?")


def fold(text: str) -> str:
    """Ignore case and Unicode form."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def word_count(text: str) -> int:
    rest, characters = _CJK.subn(" ", text)
    return characters + sum(1 for run in rest.split() if _ALPHANUMERIC.search(run))


def last_number(text: str) -> Decimal | None:
    found = _NUMBER.findall(text)
    if not found:
        return None
    minus, digits, exponent = found[-1]
    return Decimal(("-" if minus else "") + digits.replace(",", "") + exponent)


def unfenced(text: str) -> str:
    """The inside of an answer that is one fenced block; else the answer."""
    stripped = _LINE_END.sub("\n", text).strip()
    return match[2] if (match := _WHOLE_FENCE.fullmatch(stripped)) else stripped


def parse_json(text: str) -> Json:
    """Raises ValueError."""
    return jsontext.loads(unfenced(text))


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
