"""A dataset's cases, and what people decided and noted about their answers."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.jsontext import canonical, digest
from punica_evals_tui.datatypes.messages import ToolCall

Ruling = Literal["pass", "fail"]

INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_WITHOUT_INVISIBLE = str.maketrans("", "", INVISIBLE)
_SPACES_AFTER_A_WORD = re.compile(r"(?<=\S)\s+")


def calls_made(tool_calls: Iterable[ToolCall]) -> tuple[Json, ...]:
    """The part of tool calls that a decision is about: what was asked for, not what came back."""
    return tuple({"name": call.name, "arguments": call.arguments} for call in tool_calls)


def answer_hash(output: Json, calls: tuple[Json, ...] = ()) -> int:
    """Equal for the same output with the same tool calls. Run records store it, so it can never change."""
    # The first letter keeps the text "1" apart from the number 1.
    text = f"t{output}" if isinstance(output, str) and not calls else "j" + canonical([output, calls])
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8], signed=True)


def lookalike_hash(output: Json, calls: tuple[Json, ...] = ()) -> int:
    """Equal for answers that read the same, such as one with and one without a final line break."""
    return answer_hash(_as_read(output), tuple(map(_as_read, calls)))


def _as_read(value: Json) -> Json:
    """Without blank lines, spare spaces and invisible characters. A line's indentation stays: in code it counts."""
    if isinstance(value, dict):
        return {key: _as_read(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_read(item) for item in value]
    if not isinstance(value, str):
        return value
    lines = unicodedata.normalize("NFC", value).translate(_WITHOUT_INVISIBLE).strip().splitlines()
    return "\n".join(_SPACES_AFTER_A_WORD.sub(" ", line).rstrip() for line in lines if line.strip())


def now() -> str:
    """For the `at` of a decision or a note."""
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def person(name: str) -> str:
    """Equal for two spellings of one person's name."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's verdict on one answer to one input."""

    output: Json
    verdict: Ruling
    input_hash: str | None = None
    note: str = ""
    by: str = ""
    at: str = ""
    tool_calls: tuple[Json, ...] = ()
    # Made blind, on an answer that was drawn to check an engine.
    spot_check: bool = False

    @property
    def answer_hash(self) -> int:
        return answer_hash(self.output, self.tool_calls)

    def is_for_input(self, input_hash: str | None) -> bool:
        """A decision without a hash, as a person may type it, holds whatever the input is."""
        return self.input_hash in (None, input_hash)

    def holds_for(self, answer: int, input_hash: str | None) -> bool:
        return self.is_for_input(input_hash) and self.answer_hash == answer

    def is_by(self, name: str) -> bool:
        return person(self.by) == person(name)

    def to_json(self) -> JsonObject:
        fields: JsonObject = {
            "toolCalls": list(self.tool_calls),
            "inputHash": self.input_hash,
            "verdict": self.verdict,
            "note": self.note,
            "by": self.by,
            "at": self.at,
            "spotCheck": self.spot_check,
        }
        return {"output": self.output} | {key: value for key, value in fields.items() if value}


def by_answer(decisions: Iterable[Decision], input_hash: str) -> dict[int, tuple[Decision, ...]]:
    """By answer hash, the decisions that stand for this input: each person's last."""
    answers: dict[int, dict[str, Decision]] = {}
    for decision in decisions:
        if not decision.is_for_input(input_hash):
            continue
        people = answers.setdefault(decision.answer_hash, {})
        earlier = people.get(person(decision.by))
        if earlier and earlier.verdict == decision.verdict and not decision.note:
            decision = replace(decision, note=earlier.note)
        people[person(decision.by)] = decision
    return {answer: tuple(people.values()) for answer, people in answers.items()}


def is_tied(decisions: Sequence[Decision]) -> bool:
    passes = sum(decision.verdict == "pass" for decision in decisions)
    return bool(decisions) and passes * 2 == len(decisions)


def majority(decisions: Sequence[Decision]) -> Decision | None:
    """The decision that counts, of several people's on one answer, with all their notes. A tie is a rejection."""
    if len(decisions) <= 1:
        return decisions[0] if decisions else None
    passes = [decision for decision in decisions if decision.verdict == "pass"]
    fails = [decision for decision in decisions if decision.verdict == "fail"]
    winners = passes if len(passes) > len(fails) else fails
    notes = [f"{each.by}: {each.note}" if each.by else each.note for each in decisions if each.note]
    return replace(
        winners[-1],
        note="; ".join(notes),
        by=", ".join(winner.by for winner in winners if winner.by),
        spot_check=all(winner.spot_check for winner in winners),
    )


class Note(NamedTuple):
    """A person's remark on a case, or on one answer to it, with no verdict."""

    note: str
    by: str = ""
    at: str = ""
    output: Json = None

    def to_json(self) -> JsonObject:
        answer: JsonObject = {} if self.output is None else {"output": self.output}
        return {"note": self.note, **answer, "at": self.at, "by": self.by}


@dataclass(slots=True)
class Case:
    """One line of a dataset."""

    id: str
    input: Json
    expect: Json = None
    category: str = "general"
    line: int = 0
    skip: bool = False
    decisions: tuple[Decision, ...] = ()
    # Those of `turns`, `tools` and `toolResults` that the line has.
    script: JsonObject | None = None
    # The replies of a `recorded` target, one for each sample.
    recorded: Json = None
    # Worked out on first use. A run record gives them, as secrets may be struck from its copy of the case.
    known_input_hash: str = ""
    known_expect_hash: str = ""
    # People's names for what goes wrong, and their remarks. Like decisions, these are not in a run's record.
    tags: tuple[str, ...] = ()
    review_notes: tuple[Note, ...] = ()
    # Keys of the line that nothing reads, though they are ours misspelt, or belong inside `expect`.
    stray_keys: tuple[str, ...] = ()

    @property
    def is_reviewed(self) -> bool:
        return bool(self.decisions or self.tags or self.review_notes)

    @property
    def input_hash(self) -> str:
        if not self.known_input_hash:
            self.known_input_hash = digest({"input": self.input, **self.script} if self.script else self.input)
        return self.known_input_hash

    @property
    def expect_hash(self) -> str:
        if not self.known_expect_hash:
            self.known_expect_hash = digest(self.expect)
        return self.known_expect_hash
