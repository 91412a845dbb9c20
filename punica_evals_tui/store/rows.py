"""Cases, samples and steps as rows of a run's database, and back."""

import json
from collections.abc import Callable
from typing import Any

from punica_evals_tui.datatypes.cases import Case, answer_hash
from punica_evals_tui.datatypes.jsontext import Json, digest, dumps
from punica_evals_tui.datatypes.samples import Mark, Sample, Verdict
from punica_evals_tui.datatypes.traces import ModelCall, Step, Trace

Row = tuple[Any, ...]

CASE_COLUMNS = "id, input_hash, expect_hash, category, line, recorded, script, input, expect"
PUT_CASE = "INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
PUT_TEXT = "INSERT OR IGNORE INTO texts VALUES (?, ?)"
PUT_SAMPLE = "REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?)"
PUT_SCORES = "REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
PUT_STEP = "REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
PUT_APPROVAL = "REPLACE INTO approvals VALUES (?, ?, ?)"
PUT_AUDIT = "INSERT INTO audit VALUES (?)"

_decode = json.JSONDecoder().decode


def cell(value: Json) -> str | bytes | None:
    """Text stays text, so that SQL can search it. A lone surrogate can't be encoded, so it goes as JSON."""
    if value is None:
        return None
    if type(value) is str:
        try:
            value.isascii() or value.encode()
            return value
        except UnicodeEncodeError:
            pass
    return dumps(value).encode()


def value(stored: str | bytes | None) -> Json:
    return _decode(stored.decode()) if isinstance(stored, bytes) else stored


def key_cells(suite: int, variant: str | None, case_id: str, number: int) -> Row:
    return suite, cell(variant or ""), cell(case_id), number


def recorded_hashes(case: Case) -> list[str] | None:
    """The replies themselves are stored as samples. Their hashes show how many there are, and any edit."""
    return [digest(reply) for reply in case.recorded] if isinstance(case.recorded, list) else None


def case_row(case: Case, strike: Callable[[Json], Json]) -> Row:
    content = recorded_hashes(case), strike(case.script), strike(case.input), strike(case.expect)
    return cell(case.id), case.input_hash, case.expect_hash, cell(case.category), case.line, *map(cell, content)


def case_from(row: Row) -> Case:
    case_id, input_hash, expect_hash, category, line, recorded, script, question, expect = map(value, row)
    return Case(case_id, question, expect, category, line, False, (), script, recorded, input_hash, expect_hash)


def answer_row(trace: Trace, texts: list[Row]) -> Row:
    """The system prompt and the tools repeat in every sample, so they are added to `texts` and named by hash."""
    call = trace.call_json(timings=True)
    if trace.tools:
        call["tools"] = _shared(call["tools"], texts)
    if trace.messages and trace.messages[0].role == "system":
        call["messages"][0] = _shared(call["messages"][0], texts)
    return cell(trace.error), dumps(call), cell(trace.output)


def _shared(repeated: Json, texts: list[Row]) -> int:
    texts.append((text_id := answer_hash(text := dumps(repeated)), text))
    return text_id


def trace_from(error: Any, call_text: str, output: Any, text_of: Callable[[int], str]) -> Trace:
    call = _decode(call_text)
    if type(call.get("tools")) is int:
        call["tools"] = _decode(text_of(call["tools"]))
    if "messages" in call and type(call["messages"][0]) is int:
        call["messages"][0] = _decode(text_of(call["messages"][0]))
    return Trace.from_call_json(value(output), value(error), call)


def scores_row(sample: Sample, mark: Mark) -> Row:
    verdicts = dumps({engine: verdict.to_json() for engine, verdict in sample.verdicts.items()})
    return mark, sample.answer_hash if sample.error is None else None, cell(sample.reason or None), verdicts


def verdicts_from(text: str) -> dict[str, Verdict]:
    return {engine: Verdict.from_json(said) for engine, said in _decode(text).items()}


def step_row(step: Step) -> Row:
    return cell(step.capability), step.request_hash, step.occurrence, dumps(_step_json(step))


def _step_json(step: Step) -> dict[str, Json]:
    outcome = {"reply": step.reply, "error": step.error, "denied": step.denied, "struck": step.struck}
    return outcome | {"modelCalls": [call.to_json() for call in step.model_calls], "seconds": step.seconds}


def step_from(row: Row) -> Step:
    capability, request_hash, occurrence, text = row
    data = _decode(text)
    model_calls = tuple(map(ModelCall.from_json, data["modelCalls"]))
    outcome = data["reply"], data["error"], data["denied"], data["struck"]
    return Step(value(capability), request_hash, occurrence, *outcome, model_calls, data["seconds"])
