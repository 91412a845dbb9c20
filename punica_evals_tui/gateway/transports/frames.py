"""Knowing a stream's raw frames. They are never scored, since a check would miss words that two of them split."""

import re

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.gateway.endpoint import CallError

_EVENT_FIELD = re.compile(r"(?:data|event|id|retry)?:")
_DATA_LINE = re.compile(r"^data:.*\r?\n(\r?\n|data:|\Z)", re.MULTILINE)
_NEXT_EVENT = re.compile(r"\n\r?\n(?:data|event|id):")
_VERCEL_LINE = re.compile(r'[0-9a-k]:["\[{]')
_FRAME_WORD = re.compile(r'"(choices|chunk|delta|done|text-delta|token)"')
# How each protocol's first events look.
_SIGNS_OF_PROTOCOLS = {
    "anthropic": r"message_start",
    "responses": r'"response\.(created|output_text)',
    "vercel": r'"type": ?"(start-step|text-start|text-delta)"|\A(f:\{"messageId"|0:")',
    "openai": r'"choices"',
}


def _first_lines(text: str) -> list[str]:
    return text.strip().split("\n", 3)[:3]


def _is_event_stream(text: str) -> bool:
    if not _EVENT_FIELD.match(text.lstrip()) or not _DATA_LINE.search(text):
        return False
    # Some servers don't escape a line break in their text, so not every line need be a field.
    return bool(_NEXT_EVENT.search(text)) or all(_EVENT_FIELD.match(line) for line in text.split("\n") if line.strip())


def is_json_lines(text: str) -> bool:
    lines = _first_lines(text)
    return len(lines) > 1 and all(isinstance(jsontext.json_or_text(line), dict) for line in lines)


def is_frames(answer: Json) -> bool:
    """Server-sent events, Vercel's older form, or JSON lines that look like a stream's. Others may be the answer."""
    if not isinstance(answer, str) or "\n" not in answer:
        return False
    if _is_event_stream(answer) or all(map(_VERCEL_LINE.match, _first_lines(answer))):
        return True
    return bool(_FRAME_WORD.search(answer[:500])) and is_json_lines(answer)


def refuse_frames(answer: Json) -> None:
    """For the answer of a function or a command."""
    if is_frames(answer):
        remedy = "give the text alone, or call the service as an `http` capability with `stream`"
        raise CallError(f"its answer is the raw frames of a stream; {remedy}", fatal=True)


def protocol_of(text: str) -> str | None:
    """The value of `stream` that reads a stream which begins so."""
    return next((name for name, sign in _SIGNS_OF_PROTOCOLS.items() if re.search(sign, text[:2000])), None)
