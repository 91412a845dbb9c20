"""The expected tool calls beside those that were made."""

from collections.abc import Iterator
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.jsontext import Json, same_json
from punica_evals_tui.engines.answers import quoted, shortened
from punica_evals_tui.engines.tools.expectations import schema_fault
from punica_evals_tui.engines.tools.matching import best_pairing, ordered_pairing


class _Row(NamedTuple):
    """An expectation, a call that was made, or both, and what is wrong there."""

    expected: Json
    actual: Json
    fault: str = ""


class Comparison:
    """One sample's tool calls, paired with a case's expectations under one `toolMatch`."""

    def __init__(self, wanted: list[Json], made: list[Json], mode: str, excluded: list[str]) -> None:
        self._wanted, self._made, self._excluded = wanted, made, excluded
        self._others_allowed = mode in ("includes", "inOrder")
        fits = [{at for at, call in enumerate(made) if _fits(each, call)} for each in wanted]
        best = best_pairing(fits)
        # With nothing expected nothing can be missed, but making no call is precise only where none was expected.
        self.recall = len(best) / len(wanted) if wanted else 1.0
        self.precision = len(best) / len(made) if made else float(not wanted)
        self._rows = list(
            self._lay_out(ordered_pairing(fits, len(made)) if mode in ("exact", "inOrder") else best, fits)
        )

    def faults(self) -> list[str]:
        return [row.fault for row in self._rows if row.fault]

    def rows(self) -> list[Json]:
        """For `detail`: the calls in the order that they were made, then the missing ones."""
        return [
            {"expected": _kept(row.expected), "actual": _kept(row.actual), "ok": not row.fault} for row in self._rows
        ]

    def _lay_out(self, pairing: dict[int, int], fits: list[set[int]]) -> Iterator[_Row]:
        unmet = sorted(set(range(len(self._wanted))) - set(pairing.values()))
        closest = self._closest_calls(unmet, pairing, fits)
        for at, call in enumerate(self._made):
            if at in pairing:
                yield _Row(self._wanted[pairing[at]], call)
            elif at in closest:
                wanted = self._wanted[closest[at]]
                yield _Row(wanted, call, f"{wanted['name']}: {next(_differences(wanted, call), self._order())}")
            elif call["name"] in self._excluded:
                yield _Row(None, call, f"expected no call of {call['name']}, found {_shown(call)}")
            else:
                yield _Row(None, call, "" if self._others_allowed else f"found {_shown(call)}, which was not expected")
        for index in sorted(set(unmet) - set(closest.values())):
            found = f"no such call among the {len(self._made):,} made" if self._made else "no call"
            yield _Row(self._wanted[index], None, f"expected {_shown(self._wanted[index])}, found {found}")

    def _closest_calls(self, unmet: list[int], pairing: dict[int, int], fits: list[set[int]]) -> dict[int, int]:
        """Show an unmet expectation beside the unpaired call of its tool that differs least."""
        candidates = sorted(
            (0 if at in fits[index] else 1 + len(_wrong_arguments(self._wanted[index], call)), index, at)
            for index in unmet
            for at, call in enumerate(self._made)
            if at not in pairing and call["name"] == self._wanted[index]["name"]
        )
        closest: dict[int, int] = {}
        placed = set()
        for _, index, at in candidates:
            if at not in closest and index not in placed:
                closest[at] = index
                placed.add(index)
        return closest

    def _order(self) -> str:
        return f"out of order: expected {_names(self._wanted)}, found {_names(self._made)}"


def invalid_calls(made: list[Json], offered: list[Json]) -> list[str]:
    """What is wrong with the calls themselves, whatever the case expects."""
    parameters = {tool["name"]: tool.get("parameters") for tool in offered}
    faults = []
    for call in made:
        name, arguments = call["name"], call.get("arguments")
        if offered and name not in parameters:
            faults.append(f"{clip(name, 60)} is not one of the offered tools")
        elif not isinstance(arguments, dict):
            faults.append(f"{clip(name, 60)}: the arguments {quoted(arguments)} are not a JSON object")
        elif (schema := parameters.get(name)) and not schema_fault(schema) and (misfit := _misfit(schema, arguments)):
            faults.append(f"{name}: the arguments don't fit its parameters: {misfit}")
    return faults


def _fits(wanted: Json, call: Json) -> bool:
    if call["name"] != wanted["name"] or _wrong_arguments(wanted, call):
        return False
    return wanted.get("schema") is None or not any(_differences(wanted, call))


def _wrong_arguments(wanted: Json, call: Json) -> list[str]:
    given = call["arguments"] if isinstance(call.get("arguments"), dict) else {}
    listed = wanted.get("arguments") or {}
    return [key for key in listed if key not in given or not same_json(listed[key], given[key])]


def _differences(wanted: Json, call: Json) -> Iterator[str]:
    arguments, listed, schema = call.get("arguments"), wanted.get("arguments") or {}, wanted.get("schema")
    if not isinstance(arguments, dict) and (listed or schema is not None):
        yield f"expected the arguments {quoted(listed or schema)}, found {quoted(arguments)}"
        return
    for key in _wrong_arguments(wanted, call):
        if key in arguments:
            yield _first_difference(key, listed[key], arguments[key])
        else:
            yield f"{key}: expected {quoted(listed[key])}, found no such argument"
    if schema is not None and (misfit := _misfit(schema, arguments)):
        yield f"the arguments don't fit the schema: {misfit}"


def _first_difference(path: str, wanted: Json, found: Json) -> str:
    """Quote the part that differs, since two long values cut to their starts would look the same."""
    if isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        wanted, found = dict(enumerate(wanted)), dict(enumerate(found))
    if isinstance(wanted, dict) and isinstance(found, dict) and wanted.keys() == found.keys():
        key = next(key for key in wanted if not same_json(wanted[key], found[key]))
        return _first_difference(f"{path}.{key}", wanted[key], found[key])
    return f"{path}: expected {quoted(wanted)}, found {quoted(found)}"


def _misfit(schema: Json, arguments: Json) -> str | None:
    from punica_evals_tui.engines import json_schema

    return json_schema.misfit(schema, arguments)


def _shown(call: Json) -> str:
    return f"{clip(call['name'], 60)}({quoted(call['arguments']) if call.get('arguments') else ''})"


def _names(calls: list[Json]) -> str:
    return clip(", ".join(call["name"] for call in calls), 120)


def _kept(call: Json) -> Json:
    if call is None:
        return None
    arguments = call.get("arguments")
    if isinstance(arguments, dict):
        return {"name": call["name"], "arguments": {key: shortened(value) for key, value in arguments.items()}}
    return {"name": call["name"]} | ({} if arguments is None else {"arguments": shortened(arguments)})
