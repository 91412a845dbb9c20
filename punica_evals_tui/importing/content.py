"""What an imported file amounts to: cases, and what a suite needs to run them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty

# The share of a user's own cases that must pass, in a suite that we write.
USUAL_MINIMUM = 0.8
# The engine that reads each key of `expect`, where that is not `assert`.
_ENGINE_OF = {
    "judge": "judge",
    "label": "label",
    "fields": "fields",
    "reference": "similarity",
    "minCosine": "similarity",
    "relevant": "retrieval",
    **dict.fromkeys(("toolCalls", "excludesTools", "toolMatch"), "tools"),
}
# The metric for each answer, where it is not `pass`.
_SCORES = {"judge": "score", "similarity": "f1", "retrieval": "recall"}


@dataclass(frozen=True)
class Line:
    """One line of a dataset, and where it came from."""

    place: Place
    row: JsonObject


@dataclass(frozen=True)
class Destination:
    """What is known of the suite that the cases go to."""

    # Its target is a prompt, so an object's keys must be a template's variables.
    is_prompt: bool = True
    # Its target has a system prompt of its own, which a log's would replace.
    has_system_prompt: bool = False
    # It scores recorded answers.
    is_recorded: bool = False
    # The value of --expect-as that its present cases were made with.
    check: str | None = None
    takes_labels: bool = True


@dataclass
class Content:
    """A dataset's lines, and what a suite needs to run them."""

    # Read once, since there may be more of them than fit into memory as objects.
    lines: Iterable[Line]
    # How the file was read, in sentences.
    notes: list[str]
    # False where the ids are row numbers.
    has_own_ids: bool = True
    # It was written as tests, so what looks like a key in it is one that somebody made up for a test.
    is_test_suite: bool = False
    # Entries of the suite's `engines`. There are none where no case expects anything.
    engines: list[JsonObject] = field(default_factory=list)
    minimum: float = USUAL_MINIMUM
    # The suite's other keys, where the file settles them: `target`, `variants` and `samples`.
    suite: JsonObject = field(default_factory=dict)
    # For a new prompt, where the file brings no target.
    prompt: JsonObject = field(default_factory=dict)
    capabilities: list[Json] = field(default_factory=list)
    profiles: list[Json] = field(default_factory=list)
    # Further files, by their path from the root. One that exists is kept.
    files: dict[str, bytes] = field(default_factory=dict)


def engines_for(expect_keys: Iterable[str]) -> list[JsonObject]:
    return [{"id": name} for name in sorted({_ENGINE_OF.get(key, "assert") for key in expect_keys})]


def engine_name(entry: JsonObject) -> str:
    return str(entry.get("as") or entry["id"])


def checks_and_gate(engines: list[JsonObject], minimum: float = USUAL_MINIMUM) -> JsonObject:
    """A suite's `engines` and `thresholds`: a floor under each engine's metric, and no drop from the baseline."""
    thresholds: JsonObject = {}
    for entry in engines:
        name = engine_name(entry)
        if entry["id"] == "judge" and minimum == 1:
            continue  # a pass may score below 1, and with no threshold every verdict must be a pass
        measure = _SCORES.get(str(entry["id"]), "pass")
        if object_or_empty(entry.get("options")).get("measures") == ["cosine"]:
            measure = "pass"  # `minCosine` gives a verdict
        thresholds[f"{name}.{measure}"] = {"min": minimum, "noRegression": True}
    listed: list[Json] = [entry["id"] if len(entry) == 1 else entry for entry in engines]
    return {"engines": listed or ["assert"], "thresholds": thresholds}


def slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-.")[:80] or "imported"


def unused_name(name: str, taken: Collection[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate
