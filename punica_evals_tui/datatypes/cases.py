"""A dataset's cases, and what people decided about their answers."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from punica_evals_tui.datatypes.jsontext import Json, canonical, digest
from punica_evals_tui.datatypes.traces import ToolCall

Ruling = Literal["pass", "fail"]


def calls_made(tool_calls: Iterable[ToolCall]) -> tuple[Json, ...]:
    """The part of tool calls that a decision is about: what was asked for, not what came back."""
    return tuple({"name": call.name, "arguments": call.arguments} for call in tool_calls)


def answer_hash(output: Json, calls: tuple[Json, ...] = ()) -> int:
    """Equal for the same output with the same tool calls. Run records store it, so it can never change."""
    # The first letter keeps the text "1" apart from the number 1.
    text = f"t{output}" if isinstance(output, str) and not calls else "j" + canonical([output, calls])
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8], signed=True)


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

    def holds_for(self, answer: int, input_hash: str | None) -> bool:
        return self.input_hash in (None, input_hash) and self.answer_hash == answer

    def to_json(self) -> dict[str, Json]:
        fields = {
            "toolCalls": list(self.tool_calls),
            "inputHash": self.input_hash,
            "verdict": self.verdict,
            "note": self.note,
            "by": self.by,
            "at": self.at,
            "spotCheck": self.spot_check,
        }
        return {"output": self.output} | {key: value for key, value in fields.items() if value}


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
    # Those of `turns`, `tools` and `toolResults` that the line has, where they are in force.
    script: dict[str, Json] | None = None
    # The replies of a `recorded` target, one for each sample.
    recorded: Json = None
    # Worked out on first use. A run record gives them, as secrets may be struck from its copy of the case.
    known_input_hash: str = ""
    known_expect_hash: str = ""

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
