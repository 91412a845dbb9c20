"""What an imported file amounts to, and what it must fit."""

from dataclasses import dataclass, field

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.datatypes.traces import is_message_list
from punica_evals_tui.importing.table import Row, row_refusal
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.jsonl import is_too_long


@dataclass(frozen=True)
class Destination:
    """What is known of the suite that the cases go to."""

    # Of evals.yaml.
    version: int
    # Its target is an instruction class, so an object's keys must be a template's variables.
    is_class: bool = True
    # The value of --expect-as that its present cases were made with.
    check: str | None = None
    takes_labels: bool = True


@dataclass
class Content:
    """A dataset's lines, and what a suite needs to run them."""

    file: File
    lines: list[Row]
    # For each, the line of `file` that it came from.
    origins: list[int]
    # How the file was read, in sentences.
    notes: list[str]
    # False where the ids are row numbers.
    has_own_ids: bool = True
    is_multiple_choice: bool = False
    engines: list[Json] = field(default_factory=lambda: ["assert"])
    labels: list[str] = field(default_factory=list)
    thresholds: dict[str, float] = field(default_factory=lambda: {OK_RATE: 1})
    # Set where the file holds the answers too.
    target: dict[str, str] | None = None
    model: str | None = None
    evaluator: dict[str, Json] | None = None

    def choose_engines(self, check: str | None, labels: list[str]) -> None:
        self.labels = labels
        keys = {key for line in self.lines for key in line.get("expect", ())}
        if check == "judge":
            self.engines = [{"id": "judge", "options": {"preset": "correct"}}]
        elif labels:
            self.engines = [{"id": "label", "options": {"labels": labels}}]
        elif keys:
            self.engines = list(dict.fromkeys(_ENGINE_OF.get(key, "assert") for key in sorted(keys)))

    @property
    def engine_ids(self) -> list[str]:
        return [engine if isinstance(engine, str) else engine["id"] for engine in self.engines]

    def record(self) -> None:
        """Score the lines' `recorded` replies, in place of a target's."""
        self.target = {"kind": "recorded"}
        if all(is_message_list(reply) for line in self.lines for reply in line["recorded"]):
            self.target["messages"] = "messages"
            for line in self.lines:
                line["recorded"] = [{"messages": reply} for reply in line["recorded"]]

    def as_bytes(self, newline: str = "\n") -> bytes:
        texts = [jsontext.readable(line) for line in self.lines]
        for origin, text in zip(self.origins, texts, strict=True):
            try:
                if is_too_long(text):
                    raise ValueError(f"longer than the limit of {limits.LINE_BYTES // limits.MB} MB")
                jsontext.loads(text)
            except ValueError as error:
                message = f"as a line of a dataset, this case would be {getattr(error, 'msg', error)}"
                raise row_refusal(self.file, origin, message, "Make it smaller") from None
        return "".join(text + newline for text in texts).encode()


# The engine that reads each key of `expect`, where that is not `assert`.
_ENGINE_OF = {
    "judge": "judge",
    "label": "label",
    "fields": "fields",
    "reference": "similarity",
    "relevant": "retrieval",
    **dict.fromkeys(("toolCalls", "excludesTools", "toolMatch"), "tools"),
}
