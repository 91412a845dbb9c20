"""Cases, samples and steps as rows of a run's database, and back."""

import json
import re
from collections.abc import Callable
from typing import Any

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.json_values import (
    Json,
    JsonObject,
    integer_or_none,
    list_or_empty,
    number_or_none,
    object_or_empty,
    text_or_none,
    without_nulls,
)
from punica_evals_tui.datatypes.jsontext import digest, dumps
from punica_evals_tui.datatypes.samples import Mark, Sample, Verdict
from punica_evals_tui.datatypes.traces import ModelCall, Step, Trace
from punica_evals_tui.store import repeats
from punica_evals_tui.store.repeats import TextOf, Texts

# SQLite gives untyped values, and only the store sees them.
Row = tuple[Any, ...]
Cell = str | bytes | None

CASE_COLUMNS = "id, input_hash, expect_hash, category, line, recorded, script, input, expect"
PUT_CASE = "INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
PUT_TEXT = "INSERT OR IGNORE INTO texts VALUES (?, ?)"
PUT_SAMPLE = "REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?)"
PUT_SCORES = "REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
PUT_STEP = "REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
PUT_APPROVAL = "REPLACE INTO approvals VALUES (?, ?, ?)"
PUT_AUDIT = "INSERT INTO audit VALUES (?)"

_SURROGATE = re.compile("[\ud800-\udfff]")


def cell(value: object) -> Cell:
    """Text stays text, so that SQL can search it. A lone surrogate can't be encoded, so it goes as JSON."""
    if value is None:
        return None
    if isinstance(value, str) and (value.isascii() or not _SURROGATE.search(value)):
        return value
    return dumps(value).encode()


def value(stored: Cell) -> Json:
    parsed: Json = json.loads(stored) if isinstance(stored, bytes) else stored
    return parsed


def text(stored: Cell) -> str:
    """Of a cell that holds text, such as an id."""
    return stored if isinstance(stored, str) else str(value(stored))


def key_cells(suite: int, variant: str | None, case_id: str, number: int) -> Row:
    return suite, cell(variant or ""), cell(case_id), number


def recorded_hashes(case: Case) -> list[Json] | None:
    """The replies themselves are stored as samples. Their hashes show how many there are, and any edit."""
    return [digest(reply) for reply in case.recorded] if isinstance(case.recorded, list) else None


def case_row(case: Case, strike: Callable[[Json], Json]) -> Row:
    content = recorded_hashes(case), strike(case.script), strike(case.input), strike(case.expect)
    return cell(case.id), case.input_hash, case.expect_hash, cell(case.category), case.line, *map(cell, content)


def case_from(row: Row) -> Case:
    case_id, input_hash, expect_hash, category, line, recorded, script, question, expect = row
    return Case(
        id=text(case_id),
        input=value(question),
        expect=value(expect),
        category=text(category),
        line=line,
        script=object_or_empty(value(script)) or None,
        recorded=value(recorded),
        known_input_hash=input_hash,
        known_expect_hash=expect_hash,
    )


def answer_row(trace: Trace, texts: Texts, *, with_messages: bool = True) -> Row:
    """The system prompt and the tools repeat in every sample however short they are, so each is named by its id."""
    call = trace.call_json(timings=True, messages=with_messages)
    if "tools" in call:
        call["tools"] = repeats.put(call["tools"], texts)
    messages = list_or_empty(call.get("messages"))
    if messages and object_or_empty(messages[0]).get("role") == "system":
        messages[0] = repeats.put(messages[0], texts)
    return cell(trace.error), repeats.shortened(call, texts), cell(trace.output)


def trace_from(error: Cell, call_text: str, output: Cell, text_of: TextOf) -> Trace:
    call = object_or_empty(repeats.restored(call_text, text_of))
    if isinstance(text_id := call.get("tools"), int):
        call["tools"] = json.loads(text_of(text_id))
    messages = list_or_empty(call.get("messages"))
    if messages and isinstance(text_id := messages[0], int):
        messages[0] = json.loads(text_of(text_id))
    return Trace.from_call_json(value(output), None if error is None else text(error), call)


def scores_row(sample: Sample, mark: Mark) -> Row:
    verdicts = dumps({engine: verdict.to_json() for engine, verdict in sample.verdicts.items()})
    return mark, sample.answer_hash if sample.error is None else None, cell(sample.reason or None), verdicts


def verdicts_from(stored: str) -> dict[str, Verdict]:
    return {engine: Verdict.from_json(said) for engine, said in json.loads(stored).items()}


def step_row(step: Step, texts: Texts) -> Row:
    stored: JsonObject = {
        "reply": step.reply,
        "error": step.error,
        "denied": step.denied,
        "struck": step.struck,
        "modelCalls": [call.to_json() for call in step.model_calls],
        "seconds": step.seconds,
    }
    stored |= without_nulls(
        {"firstTokenSeconds": step.first_token_seconds, "retries": step.retries or None, "cookies": step.cookies}
    )
    return cell(step.capability), step.request_hash, step.occurrence, repeats.shortened(stored, texts)


def step_from(row: Row, text_of: TextOf) -> Step:
    capability, request_hash, occurrence, stored_text = row
    stored = object_or_empty(repeats.restored(stored_text, text_of))
    return Step(
        capability=text(capability),
        request_hash=request_hash,
        occurrence=occurrence,
        reply=stored["reply"],
        error=text_or_none(stored["error"]),
        denied=bool(stored["denied"]),
        struck=bool(stored["struck"]),
        model_calls=tuple(ModelCall.from_json(object_or_empty(call)) for call in list_or_empty(stored["modelCalls"])),
        seconds=number_or_none(stored["seconds"]) or 0.0,
        first_token_seconds=number_or_none(stored.get("firstTokenSeconds")),
        retries=integer_or_none(stored.get("retries")) or 0,
        cookies=stored.get("cookies"),
    )
