"""The shared parts of an engine's `check`: finding bad options and expectations, and declaring metrics."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice

from punica_evals_tui.datatypes.errors import clip, nearest, suggest
from punica_evals_tui.datatypes.jsontext import Json, is_number

# Says what is wrong with a value, such as "must be text", or None where nothing is.
Fault = Callable[[Json], str | None]

MOST_PROBLEMS = 20
# The hub's part of a check's payload, and an answer's five fields, which an option may replace.
_NOT_OPTIONS = frozenset({"suite", "engines", "cases", "otherCases", "output", "expect", "caseId", "target"})
_OUR_ENGINES = frozenset({"assert", "judge", "manifest", "tools", "fields", "label", "similarity", "retrieval"})
# Comparing a key with ours is slow, and a dataset may give each case keys of its own.
_MOST_KEYS_COMPARED = 1_000


def text_fault(value: Json) -> str | None:
    return None if isinstance(value, str) and value.strip() else "must be text"


def texts_fault(value: Json) -> str | None:
    fits = isinstance(value, list) and not any(map(text_fault, value))
    return None if fits else 'must be a list of texts, such as ["a", "b"]'


def flag_fault(value: Json) -> str | None:
    return None if isinstance(value, bool) else "must be true or false, without quotes"


def amount_fault(value: Json) -> str | None:
    return None if is_number(value) and value >= 0 else "must be a number, 0 or more, without quotes"


def positive_fault(value: Json) -> str | None:
    return None if is_number(value) and value >= 1 and value == int(value) else "must be a whole number, 1 or more"


def choice_fault(*choices: str) -> Fault:
    return lambda value: None if value in choices else f"must be one of {', '.join(choices)}"


def problem(message: str, remedy: str = "", case_id: str | None = None) -> dict[str, Json]:
    """An entry of `problems` or `warnings`."""
    return {"message": message, "remedy": remedy} | ({} if case_id is None else {"caseId": case_id})


def unit_metrics(*names: str) -> list[Json]:
    """Entries of `metrics`, for scores from 0 to 1 where higher is better."""
    return [{"name": name, "unit": True} for name in names]


def option_problems(payload: Json, engine: str, options: Mapping[str, Fault]) -> list[Json]:
    """Options that the engine doesn't have, or whose value is wrong. A null counts as unset."""
    known = {**options, "ignoreKeys": texts_fault}
    found = []
    for name, value in payload.items():
        if name in known:
            if value is not None and (fault := known[name](value)):
                found.append(problem(f"{engine}'s option '{name}' {fault}", "Correct it, or remove it."))
        elif name not in _NOT_OPTIONS:
            found.append(problem(f"{engine} has no option '{clip(name, 60)}'", suggest(name, known)))
    return found


def only_our_engines(payload: Json) -> bool:
    """False where the suite has someone else's engine, which may read any part of `expect`."""
    return _OUR_ENGINES.issuperset(payload.get("engines", ()))


def expectations(payload: Json) -> Iterable[tuple[str | None, Json]]:
    """Each case's id and `expect`. An option named `expect` replaces them all, and belongs to no case."""
    if "expect" in payload:
        return [(None, payload["expect"])]
    return ((case["caseId"], case["expect"]) for case in payload["cases"])


def case_problems(payload: Json, faults: Callable[[dict[str, Json]], Iterable[tuple[str, str]]]) -> list[Json]:
    """The first few problems. `faults` gives a (message, remedy) for each thing wrong in one `expect` object."""
    found = (
        problem(message, remedy, case_id)
        for case_id, expect in expectations(payload)
        if isinstance(expect, dict)
        for message, remedy in faults(expect)
    )
    return list(islice(found, MOST_PROBLEMS))


def misspelt_keys(
    payload: Json, keys: Collection[str], other_names: Mapping[str, str] | None = None, noun: str = "key"
) -> list[Json]:
    """Keys of `expect` that are nearly one of `keys`, each at its first case.

    `other_names` maps what other tools call a key to ours. Each problem names its `key`, so that the hub
    can drop it where another engine of the suite reads that key.
    """
    ignored = payload.get("ignoreKeys")
    seen = {*keys, *(() if texts_fault(ignored) else ignored)}
    meanings = {_bare(name): key for name, key in (other_names or {}).items()} | {_bare(key): key for key in keys}
    found = []
    for case_id, expect in expectations(payload):
        if not isinstance(expect, dict) or seen.issuperset(expect):
            continue
        for key in [key for key in expect if key not in seen]:
            seen.add(key)
            near = nearest(_bare(key), meanings, 0.8)
            # Someone else's engine may well use another tool's name for a key.
            if near and (only_our_engines(payload) or nearest(key, keys, 0.8)):
                remedy = (
                    f"Did you mean '{meanings[near]}'? If it is another engine's, list it in the option ignoreKeys."
                )
                found.append(problem(f"unknown {noun} '{clip(key, 60)}'", remedy, case_id) | {"key": key})
        if len(seen) > _MOST_KEYS_COMPARED:
            break
    return found[:MOST_PROBLEMS]


def _bare(name: str) -> str:
    return name.replace("_", "").replace("-", "").casefold()
