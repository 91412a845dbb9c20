"""Reading the judge's reply. Each reader gives None where the reply leaves any doubt."""

import json
import re
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import clip, count, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, number_or_none, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, json_identity
from punica_evals_tui.datatypes.samples import Verdict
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


class Choice(NamedTuple):
    """Which of two answers is better: first, second or tie."""

    winner: str
    reason: str


class _Claim(NamedTuple):
    text: str
    supported: bool
    reason: str

    def to_json(self) -> JsonObject:
        listed: JsonObject = {"claim": self.text, "supported": self.supported}
        return listed | {"reason": self.reason} if self.reason else listed


class _Found(NamedTuple):
    """A whole JSON object, and where it is in the reply."""

    value: JsonObject
    start: int
    end: int


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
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


def last_object(reply: str, data: str) -> JsonObject | None:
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


def _reason(said: JsonObject, reply: str) -> str:
    return as_text(next(filter(None, map(said.get, _REASON_KEYS)), reply.partition("{")[0].strip()))


def _is_remark(key: str, said: JsonObject) -> bool:
    """Beside a clear `pass`, a `verdict` may be a few words of the judge's own."""
    words = said[key]
    in_own_words = key == "verdict" and isinstance(words, str) and not _MAY_CONTRADICT.search(words)
    return in_own_words and isinstance(said.get("pass"), bool)


def read_verdict(reply: str, data: str, last_try: bool = False) -> Verdict | None:
    """A good score with no `pass` beside it is taken only on the last try."""
    if (said := last_object(reply, data)) is None:
        return None
    words = [value for key, value in said.items() if key.lower() in _VERDICT_KEYS and not _is_remark(key, said)]
    verdicts = [_VERDICT_WORDS.get(word.lower()) if isinstance(word, str) else word for word in words]
    if not all(isinstance(verdict, bool) and verdict == verdicts[0] for verdict in verdicts):
        return None
    grade = number_or_none(said.get("score", float(all(verdicts)) if verdicts else None))
    if grade is None or not 0 <= grade <= 1:
        return None
    passed = bool(verdicts[0]) if verdicts else grade > 0.5
    # A good answer may fail on one point. But a poor one can't pass, nor a perfect one fail.
    if (passed and grade < 0.5) or (not passed and grade == 1):
        return None
    if passed and not verdicts:
        # Any other key, or the reason itself, may hold the verdict under another name.
        only_a_score = all(key == "score" or (key in _REASON_KEYS and isinstance(said[key], str)) for key in said)
        if not (last_try and only_a_score) or _SAYS_FAIL.search(reply):
            return None
    return Verdict({"judge.score": grade}, passed, _reason(said, reply))


def read_claims(reply: str, data: str, last_try: bool = False) -> Verdict | None:
    """For `faithful`. The score comes from the claims, whatever score the judge adds."""
    listed = (last_object(reply, data) or {}).get("claims")
    if not isinstance(listed, list):
        return None
    claims = [claim for claim in map(_read_claim, listed) if claim]
    if len(claims) < len(listed):
        return None
    detail: JsonObject = {"claims": [claim.to_json() for claim in claims]}
    if not claims:
        reason = "the answer makes no claim that the sources could support"
        return Verdict({"judge.score": 0}, False, reason, detail, cause="no claim")
    unsupported = [claim.text for claim in claims if not claim.supported]
    supported = len(claims) - len(unsupported)
    reason = f"the sources support {supported} of {count(len(claims), 'claim')}"
    verdict = Verdict({"judge.score": supported / len(claims)}, not unsupported, reason, detail)
    if unsupported:
        verdict.reason += ", but not: " + some((f'"{clip(claim, 120)}"' for claim in unsupported), 3)
        verdict.cause = "unsupported claim"
    return verdict


def _read_claim(value: Json) -> _Claim | None:
    fields = object_or_empty(value)
    text, supported = fields.get("claim"), fields.get("supported")
    if isinstance(text, str) and text.strip() and isinstance(supported, bool):
        return _Claim(text, supported, as_text(fields.get("reason") or ""))
    return None


def read_winner(reply: str, data: str, last_try: bool = False) -> Choice | None:
    said = last_object(reply, data) or {}
    winner = re.sub(r"[ -]answer\Z", "", str(said.get("winner")).strip().lower())
    return Choice(winner, _reason(said, reply)) if winner in ("first", "second", "tie") else None
