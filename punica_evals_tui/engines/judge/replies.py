"""Reading the judge's reply. Each reader gives None where the reply leaves any doubt."""

import json
import re
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import clip, count, some
from punica_evals_tui.datatypes.jsontext import Json, as_text, is_number, json_identity
from punica_evals_tui.engines.answer_text import unescaped

_OBJECT_START = re.compile(r'\{\s*+"')
_FLAT_OBJECT = re.compile(r'\{\s*+"[^{}]*+\}')
_MOST_BROKEN_OBJECTS = 200
# Signs, in the text around an object, that it is a piece of a larger and broken one.
_OUR_KEY = re.compile(r"""["'](?:reason|score|pass|passed|verdict|claims?|supported|winner)["']\s*+:""")
_LEADS_INTO_A_VALUE = re.compile(r"""(?:\[|[]}"]\s*+,|["']\s*+:|:\s*+"[^"\n]*+)\s*+\Z""")
_GOES_ON = re.compile(r"""\A\s*+(?:[]"]|,\s*+["'])|[{}]""")
_PLACEHOLDER = re.compile(r"\{\{?[\w .]*+\}\}?")
_BRACE = re.compile(r"[{}]")
_BRACE_OR_STRING = re.compile(r'[{}]|"(?:[^"\\\n]|\\.)*+"?')
_SAYS_FAIL = re.compile(r"(?:pass(?:ed)?|verdict)\W{1,6}(?:false|fail)", re.IGNORECASE)

_VERDICT_KEYS = ("pass", "passed", "verdict")
_VERDICT_WORDS = {"pass": True, "fail": False}
_MAY_CONTRADICT = re.compile(r"fail|reject|incorrect|wrong|\A\W*(?:pass|false|no|not|bad)\b", re.IGNORECASE)
_REASON_KEYS = ("reason", "reasoning", "explanation")


class _Found(NamedTuple):
    """A whole JSON object, and where it is in the reply."""

    value: dict[str, Json]
    start: int
    end: int


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return value


# Not strict, since models put real line breaks inside a reason.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)


def _objects(reply: str) -> list[_Found]:
    found: list[_Found] = []
    end = broken = 0
    for opening in _OBJECT_START.finditer(reply):
        if opening.start() >= end:
            try:
                value, end = _DECODER.raw_decode(reply, opening.start())
                found.append(_Found(value, opening.start(), end))
            except (ValueError, RecursionError):
                if (broken := broken + 1) > _MOST_BROKEN_OBJECTS:
                    return []
    return found


def _quoted(reply: str, objects: list[_Found], data: str) -> list[bool]:
    """For each object, whether the data holds it too, however it is spaced or escaped."""
    if "{" not in data:
        return [False] * len(objects)
    data = f"{data}\n{unescaped(data)}"
    squeezed = "".join(data.split())
    flat = {json_identity(found.value) for text in set(_FLAT_OBJECT.findall(data)) for found in _objects(text)}
    return [json_identity(o.value) in flat or "".join(reply[o.start : o.end].split()) in squeezed for o in objects]


def _is_nested(before: str) -> bool:
    """Whether this text, which leads up to an object, leaves another object open."""
    # A stray quote hides braces from one count, and a brace inside a string misleads the other.
    for tokens in (_BRACE, _BRACE_OR_STRING):
        depth = position = 0
        while token := (tokens if depth else _BRACE).search(before, position):
            if not depth and _OUR_KEY.search(before, position, token.start()):
                return True
            depth = max(0, depth + (token[0] == "{") - (token[0] == "}"))
            position = token.end()
        if depth or _OUR_KEY.search(before, position):
            return True
    return bool(_LEADS_INTO_A_VALUE.search(before.rstrip()[-200:]))


def last_object(reply: str, data: str) -> dict[str, Json] | None:
    """The reply's last top-level object, if that is whole. One that it only quotes from `data` doesn't count."""
    objects = _objects(reply)[-_MOST_BROKEN_OBJECTS:]
    quoted = _quoted(reply, objects, data)
    after = reply[objects[-1].end :] if objects else ""
    while objects and quoted.pop():
        start = objects.pop().start
        after = reply[objects[-1].end if objects else 0 : start] + after
    if not objects:
        return None
    own = objects[-1]
    if _GOES_ON.search(_PLACEHOLDER.sub("", after)) or _OUR_KEY.search(after) or _is_nested(reply[: own.start]):
        return None
    # A "fail" that comes later may be the judge's own, even where the data holds the same words.
    if _SAYS_FAIL.search(reply, own.end) and not _SAYS_FAIL.search(reply, own.start, own.end):
        return None
    return own.value


def _reason(said: dict[str, Json], reply: str) -> str:
    return as_text(next(filter(None, map(said.get, _REASON_KEYS)), reply.partition("{")[0].strip()))


def _is_remark(key: str, said: dict[str, Json]) -> bool:
    """Beside a clear `pass`, a `verdict` may be a few words of the judge's own."""
    words = said[key]
    in_own_words = key == "verdict" and isinstance(words, str) and not _MAY_CONTRADICT.search(words)
    return in_own_words and isinstance(said.get("pass"), bool)


def read_verdict(reply: str, data: str, last_try: bool = False) -> Json:
    """The engine's answer. A good score with no `pass` beside it is taken only on the last try."""
    if (said := last_object(reply, data)) is None:
        return None
    words = [value for key, value in said.items() if key.lower() in _VERDICT_KEYS and not _is_remark(key, said)]
    verdicts = [_VERDICT_WORDS.get(word.lower()) if isinstance(word, str) else word for word in words]
    if not all(isinstance(verdict, bool) and verdict == verdicts[0] for verdict in verdicts):
        return None
    grade = said.get("score", float(all(verdicts)) if verdicts else None)
    if not (is_number(grade) and 0 <= grade <= 1):
        return None
    passed = verdicts[0] if verdicts else grade > 0.5
    if passed and not verdicts:
        # Any other key, or the reason itself, may hold the verdict under another name.
        only_a_score = all(key == "score" or (key in _REASON_KEYS and isinstance(said[key], str)) for key in said)
        if not (last_try and only_a_score) or _SAYS_FAIL.search(reply):
            return None
    return {"scores": {"judge.score": grade}, "pass": passed, "reason": _reason(said, reply)}


def read_claims(reply: str, data: str, last_try: bool = False) -> Json:
    """The engine's answer for `faithful`. The score comes from the claims, whatever score the judge adds."""
    listed = (last_object(reply, data) or {}).get("claims")
    if not isinstance(listed, list) or not all(map(_is_claim, listed)):
        return None
    claims = [
        {"claim": claim["claim"], "supported": claim["supported"]}
        | ({"reason": as_text(claim["reason"])} if claim.get("reason") else {})
        for claim in listed
    ]
    unsupported = [claim["claim"] for claim in claims if not claim["supported"]]
    supported = len(claims) - len(unsupported)
    reason = f"the sources support {supported} of {count(len(claims), 'claim')}"
    if unsupported:
        reason += ", but not: " + some((f'"{clip(claim, 120)}"' for claim in unsupported), 3)
    return {
        "scores": {"judge.score": supported / len(claims) if claims else 0},
        "pass": bool(claims) and not unsupported,
        "reason": reason if claims else "the answer makes no claim that the sources could support",
        "detail": {"claims": claims},
    }


def _is_claim(claim: Json) -> bool:
    if not isinstance(claim, dict) or not isinstance(claim.get("supported"), bool):
        return False
    return isinstance(claim.get("claim"), str) and bool(claim["claim"].strip())


def read_winner(reply: str, data: str, last_try: bool = False) -> Json:
    said = last_object(reply, data) or {}
    winner = re.sub(r"[ -]answer\Z", "", str(said.get("winner")).strip().lower())
    return {"winner": winner, "reason": _reason(said, reply)} if winner in ("first", "second", "tie") else None
