"""Pairing the expected tool calls with those that were made, and saying how they differ.

`fits[e]` has a bit for each call, set where that call fits expectation `e`. A pairing maps a call's position to its
expectation's.
"""

from array import array
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import clip, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, json_identity, same_json
from punica_evals_tui.datatypes.messages import ToolCall
from punica_evals_tui.datatypes.traces import ToolDefinition
from punica_evals_tui.engines.answer_text import quoted, shortened
from punica_evals_tui.engines.payloads import Failure

# Each argument's name and value, in a form that sets can compare.
_Arguments = frozenset[tuple[str, Hashable]]


class ExpectedCall(NamedTuple):
    """One entry of `toolCalls`."""

    name: str
    # Only these arguments are compared. None where the entry lists none.
    arguments: JsonObject | None
    schema: Json

    @classmethod
    def from_json(cls, value: Json) -> "ExpectedCall":
        entry = object_or_empty(value)
        arguments = entry.get("arguments")
        return cls(as_text(entry["name"]), arguments if isinstance(arguments, dict) else None, entry.get("schema"))


class _Row(NamedTuple):
    """An expectation, a call that was made, or both, and what is wrong there."""

    expected: ExpectedCall | None
    actual: ToolCall | None
    failure: Failure | None = None


class Comparison:
    """One sample's tool calls, paired with a case's expectations under one `toolMatch`."""

    def __init__(self, wanted: list[ExpectedCall], made: Sequence[ToolCall], mode: str, excluded: list[str]) -> None:
        self._wanted, self._made, self._excluded = wanted, made, excluded
        self._others_allowed = mode in ("includes", "inOrder")
        self._listed = [_arguments(call.arguments) for call in wanted]
        self._given = [_arguments(call.arguments) for call in made]
        self._positions: dict[str, list[int]] = {}
        for at, call in enumerate(made):
            self._positions.setdefault(call.name, []).append(at)
        fits = [self._fitting_calls(index) for index in range(len(wanted))]
        best = best_pairing(fits)
        # With nothing expected nothing can be missed, but making no call is precise only where none was expected.
        self.recall = len(best) / len(wanted) if wanted else 1.0
        self.precision = len(best) / len(made) if made else float(not wanted)
        self._rows = list(self._lay_out(ordered_pairing(fits, len(made)) if mode in ("exact", "inOrder") else best))

    def failures(self) -> list[Failure]:
        return [row.failure for row in self._rows if row.failure]

    def rows(self) -> list[Json]:
        """For `detail`: the calls in the order that they were made, then the missing ones."""
        return [
            {"expected": _kept(row.expected), "actual": _kept(row.actual), "ok": not row.failure} for row in self._rows
        ]

    def _fitting_calls(self, index: int) -> int:
        wanted, listed, bits = self._wanted[index], self._listed[index], 0
        for at in self._positions.get(wanted.name, ()):
            arguments = self._made[at].arguments
            has_listed = listed <= self._given[at] and isinstance(arguments, dict)
            if has_listed and (wanted.schema is None or not _misfit(wanted.schema, arguments)):
                bits |= 1 << at
        return bits

    def _lay_out(self, pairing: dict[int, int]) -> Iterator[_Row]:
        unmet = sorted(set(range(len(self._wanted))) - set(pairing.values()))
        closest = self._closest_calls(unmet, pairing)
        for at, call in enumerate(self._made):
            name = clip(call.name, 60)
            if at in pairing:
                yield _Row(self._wanted[pairing[at]], call)
            elif at in closest:
                wanted = self._wanted[closest[at]]
                yield _Row(wanted, call, _difference(wanted, call) or self._out_of_order(name))
            elif call.name in self._excluded:
                yield _Row(None, call, Failure(f"expected no call of {name}, found {_shown(call)}", f"{name} excluded"))
            elif self._others_allowed:
                yield _Row(None, call)
            else:
                yield _Row(None, call, Failure(f"found {_shown(call)}, which was not expected", f"{name} not expected"))
        found = f"no such call among the {len(self._made):,} made" if self._made else "no call"
        for index in sorted(set(unmet) - set(closest.values())):
            wanted = self._wanted[index]
            cause = (
                f"{wanted.name} called too few times" if wanted.name in self._positions else f"{wanted.name} not called"
            )
            yield _Row(wanted, None, Failure(f"expected {_shown(wanted)}, found {found}", cause))

    def _closest_calls(self, unmet: list[int], pairing: dict[int, int]) -> dict[int, int]:
        """Show an unmet expectation beside the unpaired call of its tool that differs least."""
        free = {name: [at for at in positions if at not in pairing] for name, positions in self._positions.items()}

        def nearest_call(index: int) -> tuple[int, int]:
            """How many listed arguments it has wrong, and its position."""
            listed = self._listed[index]
            return min((len(listed - self._given[at]), at) for at in free[self._wanted[index].name])

        closest: dict[int, int] = {}
        for index in sorted((index for index in unmet if free.get(self._wanted[index].name)), key=nearest_call):
            if calls := free[self._wanted[index].name]:
                _, at = nearest_call(index)
                closest[at] = index
                calls.remove(at)
        return closest

    def _out_of_order(self, name: str) -> Failure:
        wanted, made = (clip(", ".join(call.name for call in calls[:40]), 120) for calls in (self._wanted, self._made))
        return Failure(f"{name}: out of order: expected {wanted}, found {made}", f"{name} out of order")


def best_pairing(fits: list[int]) -> dict[int, int]:
    """As many pairs as possible, in any order: a maximum bipartite matching."""
    pairing: dict[int, int] = {}
    taken = 0
    for expectation in range(len(fits)):
        taken |= _add(expectation, fits, pairing, taken)
    return pairing


def _add(new: int, fits: list[int], pairing: dict[int, int], taken: int) -> int:
    """Gives the expectation a call, moving paired ones to other calls where that frees one.

    Returns the bit of the call that was free, or 0 where there is no way.
    """
    # For each paired expectation that might move: the call that it holds, and the expectation that wants that call.
    asked_to_move: dict[int, tuple[int, int]] = {}
    waiting, seen = deque([new]), 0
    while waiting:
        expectation = waiting.popleft()
        if free := fits[expectation] & ~taken:
            call = first_free = next(_set_bits(free))
            while expectation != new:
                pairing[call] = expectation
                call, expectation = asked_to_move[expectation]
            pairing[call] = new
            return 1 << first_free
        for call in _set_bits(fits[expectation] & ~seen):
            asked_to_move[pairing[call]] = call, expectation
            waiting.append(pairing[call])
        seen |= fits[expectation]
    return 0


def _set_bits(bits: int) -> Iterator[int]:
    """Their positions, lowest first."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def ordered_pairing(fits: list[int], calls: int) -> dict[int, int]:
    """As many pairs as possible that keep the order of both lists: a longest common subsequence."""
    most = [array("H", [0]) * (calls + 1) for _ in range(len(fits) + 1)]
    for expectation in reversed(range(len(fits))):
        row, below, fitting = most[expectation], most[expectation + 1], set(_set_bits(fits[expectation]))
        for call in reversed(range(calls)):
            row[call] = below[call + 1] + 1 if call in fitting else max(below[call], row[call + 1])
    pairing, expectation, call = {}, 0, 0
    while expectation < len(fits) and call < calls:
        if fits[expectation] & (1 << call):
            pairing[call] = expectation
            expectation, call = expectation + 1, call + 1
        elif most[expectation + 1][call] > most[expectation][call + 1]:
            expectation += 1
        else:
            call += 1
    return pairing


def invalid_calls(made: Sequence[ToolCall], offered: Sequence[ToolDefinition]) -> list[Failure]:
    """What is wrong with the calls themselves, whatever the case expects."""
    parameters = {tool.name: tool.parameters for tool in offered}
    failures = []
    for call in made:
        name, schema = clip(call.name, 60), parameters.get(call.name)
        if offered and call.name not in parameters:
            failures.append(Failure(f"{name} is not one of the offered tools", f"{name} not offered"))
        elif not isinstance(call.arguments, dict):
            reason = f"{name}: the arguments {quoted(call.arguments)} are not a JSON object"
            failures.append(Failure(reason, f"{name} with broken arguments"))
        elif schema and not schema_fault(schema) and (misfit := _misfit(schema, call.arguments)):
            reason = f"{name}: the arguments don't fit its parameters: {misfit}"
            failures.append(Failure(reason, f"{name} against its parameters"))
    return failures


def _arguments(arguments: Json) -> _Arguments:
    return frozenset((key, json_identity(value)) for key, value in object_or_empty(arguments).items())


def _difference(wanted: ExpectedCall, call: ToolCall) -> Failure | None:
    """The first way in which a call of the right tool misses an expectation."""
    name, given = wanted.name, call.arguments
    if not isinstance(given, dict):
        return Failure(f"{name}: expected a JSON object, found {quoted(given)}", f"{name} with broken arguments")
    for key, value in (wanted.arguments or {}).items():
        if key not in given:
            return Failure(f"{name}: {key}: expected {quoted(value)}, found no such argument", f"{name}.{key}")
        if not same_json(value, given[key]):
            return Failure(f"{name}: {_first_difference(key, value, given[key])}", f"{name}.{key}")
    if wanted.schema is not None and (misfit := _misfit(wanted.schema, given)):
        return Failure(f"{name}: the arguments don't fit the schema: {misfit}", f"{name} against the schema")
    return None


def _first_difference(path: str, wanted: Json, found: Json) -> str:
    """Quote the part that differs, since two long values cut to their starts would look the same."""
    parts: list[tuple[str | int, Json, Json]] = []
    if isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        parts = [(index, item, found[index]) for index, item in enumerate(wanted)]
    elif isinstance(wanted, dict) and isinstance(found, dict) and wanted.keys() == found.keys():
        parts = [(key, item, found[key]) for key, item in wanted.items()]
    for step, wanted_part, found_part in parts:
        if not same_json(wanted_part, found_part):
            return _first_difference(f"{path}.{step}", wanted_part, found_part)
    return f"{path}: expected {quoted(wanted)}, found {quoted(found)}"


def schema_fault(schema: Json, *, must_all_count: bool = False) -> str | None:
    """With `must_all_count`, a keyword or a format that has no effect is a fault too."""
    from punica_evals_tui.engines import json_schema

    if must_all_count and (parts := json_schema.unchecked_parts(schema)):
        return f"has {some(parts)}, which would check nothing"
    return json_schema.schema_fault(schema)


def _misfit(schema: Json, arguments: Json) -> str | None:
    from punica_evals_tui.engines import json_schema

    return json_schema.misfit(schema, arguments)


def _shown(call: ExpectedCall | ToolCall) -> str:
    return f"{clip(call.name, 60)}({quoted(call.arguments) if call.arguments else ''})"


def _kept(call: ExpectedCall | ToolCall | None) -> Json:
    if call is None:
        return None
    if isinstance(call.arguments, dict):
        return {"name": call.name, "arguments": {key: shortened(value) for key, value in call.arguments.items()}}
    return (
        {"name": call.name} if call.arguments is None else {"name": call.name, "arguments": shortened(call.arguments)}
    )
