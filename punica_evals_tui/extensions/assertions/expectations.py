"""`evals.assert.check`: refuse a broken expectation before any call is paid for."""

from collections.abc import Iterator
from functools import lru_cache

from punica_evals_tui.contracts.errors import count, nearest, some
from punica_evals_tui.contracts.jsontext import Json, canonical, is_number
from punica_evals_tui.extensions.assertions.checks import CHECKS

_MOST = 20


@lru_cache(maxsize=1024)
def _meant(key: str) -> str | None:
    return nearest(key, CHECKS, 0.8)


def check(payload: Json) -> Json:
    alone = payload.get("engines", ["assert"]) == ["assert"]
    ignored = set(payload.get("ignoreKeys") or ())
    problems: list[Json] = []
    unread: dict[str, list[str]] = {}
    vetted: set[str] = set()
    for case in payload["cases"]:
        case_id, expect = case["caseId"], case["expect"]
        if len(problems) >= _MOST or expect is None:
            continue
        if not isinstance(expect, dict):
            if alone:
                message, remedy = "'expect' must be an object", 'Write it like {"contains": ["Paris"]}.'
                problems.append({"caseId": case_id, "message": message, "remedy": remedy})
            continue
        foreign = [key for key in expect if key not in CHECKS and key not in ignored]
        for key in foreign if alone else ():
            unread.setdefault(key, []).append(case_id)
        if (text := canonical(expect)) not in vetted:
            found = [{"caseId": case_id, "message": m, "remedy": r} for m, r in _faults(expect, foreign)]
            problems += found
            vetted |= set() if found else {text}
    warnings = [
        {
            "caseId": ids[0],
            "message": f"no engine of this suite reads '{key}' ({count(len(ids), 'case')}: {some(ids)})",
        }
        for key, ids in unread.items()
    ]
    return {"problems": problems, "warnings": warnings[:_MOST]}


def _faults(expect: dict[str, Json], foreign: list[str]) -> Iterator[tuple[str, str]]:
    for key in foreign:
        if meant := _meant(key):
            remedy = f"Did you mean '{meant}'? If it is another engine's, list it in assert's option ignoreKeys."
            yield f"unknown check '{key}'", remedy
    for key, value in expect.items():
        if key in CHECKS and (fault := CHECKS[key].fault(value)):
            yield f"'{key}' {fault}", "Correct it, or remove the key."
    least, most = expect.get("minWords", 0), expect.get("maxWords")
    if is_number(least) and is_number(most) and least > most:
        yield "'minWords' is above 'maxWords', so no answer can pass", "Swap them."
