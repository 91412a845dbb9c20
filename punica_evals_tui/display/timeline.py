"""A conversation as a timeline, and where it left another's path. Tool calls are its numbered steps."""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.style import Style
from rich.text import Text

from punica_evals_tui.datatypes.json_values import Json, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, same_json
from punica_evals_tui.datatypes.messages import Message, ToolCall
from punica_evals_tui.datatypes.samples import Sample
from punica_evals_tui.display import figures
from punica_evals_tui.display.answers import content
from punica_evals_tui.display.tables import Outline
from punica_evals_tui.display.text import block, line, plain
from punica_evals_tui.operations.suite_state import SuiteState

_FOLDED_LINES, _FOLDED_CHARACTERS = 3, 240
_ROLE_STYLES = {"user": "bold blue", "assistant": "bold magenta"}


def is_conversation(messages: Sequence[Message]) -> bool:
    """More than one question and its answer."""
    return any(message.tool_calls for message in messages) or sum(m.role == "assistant" for m in messages) > 1


def folded(text: str, unfolded: bool, hint: str, style: str = "") -> Text:
    start = "\n".join(text[:_FOLDED_CHARACTERS].split("\n")[:_FOLDED_LINES])
    # A remark that is longer than what it hides saves nothing.
    if unfolded or len(text) - len(start) < 40:
        return block(text, style)
    remark = f" … {len(text) - len(start):,} more characters" + (f" ({hint})" if hint else "")
    return plain(start, style) + line(remark, "italic dim")


def _facts(message: Message | None) -> Text:
    facts = []
    if message and message.seconds is not None:
        facts.append(figures.duration(message.seconds))
    if message and message.cost_usd is not None:
        facts.append(figures.money(message.cost_usd))
    return line(f"  {', '.join(facts)}", "dim") if facts else Text()


def arguments_text(arguments: Json) -> str:
    if not isinstance(arguments, dict):
        return "" if arguments is None else as_text(arguments)
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())


def _results(messages: Sequence[Message]) -> Iterator[tuple[Message, list[Message | None]]]:
    """Each message, with the result of each of its calls. An id may repeat, so only the results right after count."""
    at = 0
    while at < len(messages):
        message, following = messages[at], []
        at += 1
        while message.tool_calls and at < len(messages) and messages[at].role == "tool":
            following.append(messages[at])
            at += 1
        results: list[Message | None] = []
        for call in message.tool_calls:
            found = next((n for n, result in enumerate(following) if result.tool_call_id in (call.id, "")), None)
            results.append(None if found is None else following.pop(found))
        yield message, results
        yield from ((unclaimed, []) for unclaimed in following)


def timeline(messages: Sequence[Message], *, unfolded: bool = False, hint: str = "", marked: int = 0) -> Outline:
    """`hint` says how to unfold what is long. The step `marked`, which `faulty_step` gives, is always unfolded.

    The first line of each call has its step under "call" in its style's meta.
    """
    outline, step = Outline(), 0
    for message, results in _results(messages):
        outline.add(0, line(message.role, _ROLE_STYLES.get(message.role, "bold dim")) + _facts(message))
        if (said := content(message)) or not message.tool_calls:
            spoken = message.role in _ROLE_STYLES
            outline.add(1, folded(said, unfolded or spoken, hint, "" if spoken else "dim"))
        for call, result in zip(message.tool_calls, results, strict=True):
            step += 1
            whole = unfolded or step == marked
            head = line(f"{step} → ", "dim") + line(call.name, "bold cyan") + _facts(result)
            if step == marked:
                head += line("  ◀ the faulty call", "bold red")
            head.stylize(Style.from_meta({"call": step}))
            outline.add(1, head)
            if arguments := arguments_text(call.arguments):
                outline.add(3, folded(arguments, whole, hint))
            if result is None:
                outline.add(2, Text("← no result", "italic dim"))
            else:
                sign, style = ("✗ error: ", "red") if result.is_error else ("← ", "dim")
                outline.add(2, line(sign, style) + folded(content(result), whole, hint, style))
    return outline


def faulty_step(sample: Sample, left: "Departure | None" = None) -> int:
    """The first call that a check found wrong, else the one that left the earlier path. 0 where there is none."""
    made = sample.trace.tool_calls
    # The timeline also numbers the calls in the case's input, which come before the target's own.
    given = max(sum(len(message.tool_calls) for message in sample.trace.messages) - len(made), 0)
    for verdict in sample.verdicts.values():
        rows = list_or_empty(object_or_empty(verdict.detail).get("calls")) if verdict.passed is False else []
        if steps := _wrong_calls(made, rows):
            return given + min(steps)
    return given + left.step if left and left.sample == sample.number and left.now else 0


def _wrong_calls(made: Sequence[ToolCall], rows: list[Json]) -> list[int]:
    """Of two equal calls, the first counts as the right one."""
    unclaimed, wrong = dict(enumerate(made, 1)), []
    for row in sorted(map(object_or_empty, rows), key=lambda row: not row.get("ok")):
        actual = ToolCall.from_json(row.get("actual"))
        if step := next((step for step, call in unclaimed.items() if _same_call(call, actual)), 0):
            del unclaimed[step]
            if not row.get("ok"):
                wrong.append(step)
    return wrong


class Departure(NamedTuple):
    """Where a sample's tool calls first differ from those of an earlier one."""

    # The sample's number, and the step, which is 0 where the calls and their results are the same.
    sample: int
    step: int
    before: ToolCall | None
    now: ToolCall | None

    def headline(self, other: str = "the baseline") -> Text:
        return self.outline(other).rows[0][1]

    def outline(self, other: str = "the baseline") -> Outline:
        if not self.step:
            return Outline().add(0, line(f"It made the same tool calls as {other}, with the same results.", "dim"))
        before, now = self.before, self.now
        head = f"Left {other}'s path at step {self.step}: "
        if before and now and _same_call(before, now):
            head, sides = f"{head}{now.name} gave another result", (_outcome(before), _outcome(now))
        elif before and now and before.name == now.name:
            head += f"{now.name} got other arguments"
            sides = differing_arguments(before.arguments, now.arguments)
        else:
            head += f"it called {now.name}" if now else f"it did not call {before.name if before else 'a tool'}"
            sides = _call(before), _call(now)
        was, came = (folded(side, False, "") for side in sides)
        return Outline().add(0, line(head, "bold red")).add(1, line("was  ", "dim") + was, line("now  ", "dim") + came)


def differing_arguments(first: Json, second: Json) -> tuple[str, str]:
    if isinstance(first, dict) and isinstance(second, dict):
        same = {name for name in first.keys() & second.keys() if same_json(first[name], second[name])}
        first, second = ({name: side[name] for name in side if name not in same} for side in (first, second))
    return arguments_text(first) or "(not given)", arguments_text(second) or "(not given)"


def _call(call: ToolCall | None) -> str:
    return f"{call.name}({arguments_text(call.arguments)})" if call else "(no further call)"


def _outcome(call: ToolCall) -> str:
    return as_text(call.result) if call.error is None else f"error: {call.error}"


def _same_call(first: ToolCall, second: ToolCall) -> bool:
    return first.name == second.name and same_json(first.arguments, second.arguments)


def departure(before: Sample, now: Sample) -> Departure:
    """A result may hold a time or an id that always differs, so it counts only where the calls are all the same."""
    old, new = before.trace.tool_calls, now.trace.tool_calls
    steps = list(enumerate(zip_longest(old, new), 1))
    for step, (was, came) in steps:
        if not (was and came and _same_call(was, came)) or (was.error is None) != (came.error is None):
            return Departure(now.number, step, was, came)
    for step, (was, came) in steps:
        if _outcome(was) != _outcome(came):
            return Departure(now.number, step, was, came)
    return Departure(now.number, 0, None, None)


def first_departure(before: SuiteState, now: SuiteState, case_id: str) -> Departure | None:
    """A failed sample against the passed one that it follows longest. None where neither run called a tool."""
    old, new = _answered(before, case_id, "pass"), _answered(now, case_id, "fail")
    if not (old and new and any(sample.trace.tool_calls for sample in (*old, new[0]))):
        return None
    return max((departure(sample, new[0]) for sample in old), key=lambda found: found.step or math.inf)


def _answered(state: SuiteState, case_id: str, preferred: str) -> list[Sample]:
    samples, marks = [sample for sample in state.samples_of(case_id) if sample.error is None], state.marks(case_id)
    return [sample for sample in samples if marks[sample.number - 1] == preferred] or samples
