"""Telling a model's thinking from its answer."""

import re

from punica_evals_tui.datatypes import jsontext

_TAG = (
    r"</?(?:think|thinking|thought|seed:think)>|\[/?THINK\]|◁/?think▷"
    # gpt-oss names the channel that it writes to.
    r"|<\|channel\|>analysis<\|message\|>|(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>"
)
_ANY_TAG = re.compile(_TAG, re.IGNORECASE)
_FENCE = re.compile(r"^[ \t>]*+(`{3,}+|~{3,}+)(?![^\n`]*+`)", re.MULTILINE)
_TAG_OR_FENCE = re.compile(f"{_FENCE.pattern}|{_TAG}", re.IGNORECASE | re.MULTILINE)
_QUOTES = "`'\"“”‘’"
# How many characters on each side of a tag are read, to tell its use from a mention.
_NEARBY = 200


def split_thinking(text: str) -> tuple[str, str]:
    """(answer, thinking). A block that opens the text and never closes leaves no answer.

    Some chat templates write the opening tag themselves, so a closing tag alone ends thinking too.
    A tag in code, in quotes, in JSON or in the middle of a sentence is part of the answer.
    """
    if not _has_tag(text) or _is_json(text):
        return text, ""
    answer: list[str] = []
    thoughts: list[str] = []
    # `start` is where the text that is in neither list begins.
    start, fence, mentioned = 0, "", False
    rest_may_be_json = True
    opened: re.Match[str] | None = None
    last_fence = max((found.start() for found in _FENCE.finditer(text)), default=-1)
    for tag in _TAG_OR_FENCE.finditer(text):
        if thoughts and rest_may_be_json:
            if _is_json(text[start:]):
                break
            rest_may_be_json = False
        before = text[max(start, tag.start() - _NEARBY) : tag.start()].rpartition("\n")[2]
        after = text[tag.end() : tag.end() + _NEARBY]
        closes = "/" in tag[0] or "final" in tag[0]
        if opened:
            if closes and _name(tag) == _name(opened) and not _is_quoted(before, after):
                answer.append(text[start : opened.start()])
                thoughts.append(text[opened.end() : tag.start()])
                start, opened = tag.end(), None
        elif tag[1]:
            fence = "" if fence and tag[1].startswith(fence) else fence or tag[1]
        elif (fence and tag.start() < last_fence) or _is_in_code(before, after):
            continue
        elif not closes:
            mentioned = bool(before.strip("\ufeff \t"))
            opened = None if mentioned else tag
        elif mentioned:
            mentioned = False
        elif _ends_thinking(before, after):
            thoughts += [*answer, text[start : tag.start()]]
            answer, start, fence = [], tag.end(), ""
    if opened and not "".join([*answer, text[start : opened.start()]]).strip("\ufeff \t\r\n"):
        thoughts.append(text[opened.end() :])
        start = len(text)
    if not thoughts:
        return text, ""
    kept = "".join([*answer, text[start:]]).lstrip("\ufeff").lstrip()
    return kept, "\n\n".join(filter(None, map(str.strip, thoughts)))


def _has_tag(text: str) -> bool:
    """Every answer comes through here, and these plain tests are much quicker than the pattern."""
    if "<" not in text and "[" not in text and "◁" not in text:
        return False
    lowered = text.lower()
    return ("think" in lowered or "thought" in lowered or "<|" in text) and _ANY_TAG.search(text) is not None


def _name(tag: re.Match[str]) -> str:
    return "channel" if "|" in tag[0] else tag[0].replace("/", "").lower()


def _is_json(text: str) -> bool:
    try:
        jsontext.loads(text)
    except ValueError:
        return False
    return True


def _is_quoted(before: str, after: str) -> bool:
    # Some models write a JSON string or inline code straight after the tag, so the quote before must be an opening one.
    opens = bool(before) and before[-1] in _QUOTES and not before.rstrip(_QUOTES)[-1:].strip(" ([=")
    return opens and bool(after) and after[0] in _QUOTES


def _is_in_code(before: str, after: str) -> bool:
    inline = before.count("`") % 2 == 1 and "`" in after.partition("\n")[0]
    return inline or _is_quoted(before, after)


def _ends_thinking(before: str, after: str) -> bool:
    """For a closing tag that nothing opened: false where it is indented as code, or is a word of a sentence."""
    if before.startswith(("    ", "\t")) and not after.startswith(("\n\n", "\r\n\r\n")):
        return False
    is_a_word = before.endswith((" ", "(")) and before.rstrip()[-1:] not in ".!?。"
    return not is_a_word or after.startswith(("\n\n", "\r\n\r\n"))
