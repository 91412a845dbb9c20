"""How engines read an answer (its text, words, JSON, fences and lists), and how they quote it."""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.cases import INVISIBLE
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import as_text, is_number, readable
from punica_evals_tui.datatypes.thinking import split_thinking
from punica_evals_tui.gateway.threads import in_thread

T = TypeVar("T")

# Reading more characters than this would hold up the run's other calls.
_LONG_TEXT = 10_000
_MOST_REASONS = 5
_MOST_KEPT = 500
# Han, hiragana and katakana, less the punctuation that shares their blocks.
_CJK = re.compile(
    "[\u3005\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d\U00020000-\U000323af]"
)
_ALPHANUMERIC = re.compile(r"[^\W_]")
# Thai, Lao, Tibetan, Burmese and Khmer.
_NO_WORD_BREAKS = re.compile("[\u0e01-\u0e3a\u0e40-\u0eff\u0f40-\u0fbc\u1000-\u109f\u1780-\u17d3]")
_HANGUL = re.compile("[\uac00-\ud7af]")
_TYPOGRAPHY = (
    dict.fromkeys("‘’‚‛ʼ′", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys(INVISIBLE, "")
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


def is_blank(text: str) -> bool:
    return not text.strip().strip(INVISIBLE + " \t\r\n")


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


class WordCount(NamedTuple):
    """The two differ only for a script in which it takes a dictionary to tell where a word ends."""

    least: int
    most: int


def word_count(text: str) -> WordCount:
    rest, characters = _CJK.subn(" ", text)
    words = characters + sum(1 for run in rest.split() if _ALPHANUMERIC.search(run))
    return WordCount(words, words + len(_NO_WORD_BREAKS.findall(text)))


def is_written_without_spaces(character: str) -> bool:
    """Korean has spaces, but joins endings to its words."""
    return bool(_CJK.match(character) or _NO_WORD_BREAKS.match(character) or _HANGUL.match(character))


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


async def without_blocking(characters: int, work: Callable[[], T]) -> T:
    """Do the work here, or on a thread where the text that it reads is long."""
    return await in_thread(work) if characters > _LONG_TEXT else work()


def one_or_many(value: Json) -> list[Json]:
    """One value stands for a list of one."""
    return value if isinstance(value, list) else [value]


def name_of(value: Json) -> str | None:
    """A label or an id as text, so that 7, 7.0 and "7" are one name. None for a value that is no name."""
    if isinstance(value, str):
        return value if value.strip() else None
    if is_number(value) and value == int(value):
        return str(int(value))
    return as_text(value) if isinstance(value, float | bool) else None


def quoted(value: Json, most: int = 80) -> str:
    """As JSON, so that a reader can tell 12 from "12"."""
    return clip(readable(value[: most * 4] if isinstance(value, str) else value), most)


def shortened(value: Json) -> Json:
    """For `detail`, which is stored with each sample: a long value becomes the start of its text."""
    text = as_text(value)
    return value if len(text) <= _MOST_KEPT else clip(text, _MOST_KEPT)


def joined(reasons: list[str]) -> str:
    more = f"; and {len(reasons) - _MOST_REASONS:,} more" if len(reasons) > _MOST_REASONS else ""
    return "; ".join(reasons[:_MOST_REASONS]) + more
