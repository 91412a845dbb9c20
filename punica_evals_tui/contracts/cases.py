"""A dataset's cases, and what people decided about their answers."""

from dataclasses import dataclass
from typing import Literal

from punica_evals_tui.contracts.jsontext import Json, canonical, digest

Ruling = Literal["pass", "fail"]


def answer_key(output: Json) -> str | tuple[str]:
    """Equal for the same answer. The tuple keeps the text "1" apart from the number 1."""
    return output if isinstance(output, str) else (canonical(output),)


@dataclass(frozen=True, slots=True)
class Decision:
    output: Json
    verdict: Ruling
    input_hash: str | None = None
    note: str = ""
    by: str = ""
    at: str = ""

    def holds_for(self, output: Json, input_hash: str | None) -> bool:
        return self.input_hash in (None, input_hash) and answer_key(self.output) == answer_key(output)

    def to_json(self) -> dict[str, Json]:
        fields = {
            "inputHash": self.input_hash,
            "verdict": self.verdict,
            "note": self.note,
            "by": self.by,
            "at": self.at,
        }
        return {"output": self.output} | {key: value for key, value in fields.items() if value}


@dataclass(slots=True)
class Case:
    id: str
    input: Json
    expect: Json = None
    category: str = "general"
    line: int = 0
    skip: bool = False
    decisions: tuple[Decision, ...] = ()

    @property
    def input_hash(self) -> str:
        return digest(self.input)

    @property
    def expect_hash(self) -> str:
        return digest(self.expect)
