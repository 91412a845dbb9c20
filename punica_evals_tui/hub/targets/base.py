"""What the scheduler asks of every kind of target, and the checks of a case that all kinds share."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Protocol

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty, without_nulls
from punica_evals_tui.datatypes.jsontext import dumps
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Answer, Callee, Endpoint, Request
from punica_evals_tui.gateway.scope import CallScope
from punica_evals_tui.llm.conversation import ChatModel
from punica_evals_tui.workspace.dataset import Dataset
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.instruction_classes import RENAME_IF_OWN
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS
from punica_evals_tui.workspace.prompt_files import file_references, may_name_files, with_files
from punica_evals_tui.workspace.tools import Script
from punica_evals_tui.workspace.validation import validate


class MakeReady(Protocol):
    """Gives the endpoint to call in that one's place. Raises BadInput. Under `check` it runs no code."""

    async def __call__(self, endpoint: Endpoint[Request, Answer], /) -> Endpoint[Request, Answer]: ...


class Target(Protocol):
    """Answers cases. Making one reads files, but runs no code and calls nothing."""

    warnings: list[str]
    # The files that hold its prompts, by the names of the settings that hold their text.
    prompt_files: dict[str, File]

    @property
    def settings(self) -> JsonObject:
        """`kind`, `id`, and all that shapes an answer. It is stored, and compared to find what changed.

        A model that the server chooses is known only after `prepare`.
        """

    @property
    def endpoint(self) -> Callee | None:
        """Where most of its calls go, which sets how many samples run at once. None where it makes no call."""

    @property
    def is_reusable(self) -> bool:
        """Equal settings mean equal behaviour, so `--reuse` may take its earlier answers."""

    def locate(self, setting: str) -> Place:
        """Where one of `settings` is written."""

    async def prepare(self, make_ready: MakeReady) -> None: ...

    def check(self, cases: Sequence[Case]) -> None:
        """Raises BadInput for cases that it can't take."""

    def tool_names(self, case: Case) -> list[str] | None:
        """The tools that a checked case is offered. None where we don't know them."""

    def calls_for(self, case: Case) -> int:
        """The fewest calls that one sample of the case takes."""

    async def run(self, case: Case, number: int, scope: CallScope) -> Trace:
        """One sample. A failure is a trace with an error. Secrets are struck from the trace afterwards."""


@dataclass
class SuiteCases:
    """A suite's cases as a target needs them, with the model that plays their simulated users."""

    root: Path
    dataset: Dataset
    # None where no case has a simulated user.
    user_model: ChatModel | None = None

    def place_of(self, case: Case) -> Place:
        return self.dataset.file.at(case.line)

    def script_of(self, case: Case) -> Script:
        """Raises BadInput, at the case's line."""
        if not case.script:
            return _NO_SCRIPT
        try:
            return validate(Script, case.script, lambda _: self.place_of(case))
        except BadInput as error:
            problems = [replace(one, remedy=f"{one.remedy} {RENAME_IF_OWN}") for one in error.problems]
            raise BadInput(*of_case(case, problems)) from None

    def problems(self, cases: Sequence[Case]) -> Iterator[Problem]:
        """Of their scripts and their files."""
        with_references = may_name_files(self.dataset)
        for case in cases:
            try:
                self.script_of(case)
            except BadInput as error:
                yield from error.problems
            try:
                if with_references and any(file_references(case.input)):
                    with_files(case.input, self.root, self.place_of(case))
            except BadInput as error:
                yield from of_case(case, error.problems)

    def settings(self) -> JsonObject:
        """A simulated user shapes the answers as much as the target does."""
        return {"userModel": self.user_model.settings()} if self.user_model else {}

    async def prepare(self, make_ready: MakeReady) -> None:
        if self.user_model:
            self.user_model = await make_ready(self.user_model)

    def unused_tools(self, cases: Sequence[Case], target: str) -> Iterator[str]:
        """Warnings for a target to which we offer no tools."""
        for key in ("tools", "toolResults"):
            if case := next((case for case in cases if key in (case.script or ())), None):
                yield f"{self.place_of(case)}: '{key}' has no effect on {target}"


_NO_SCRIPT = Script.model_construct()


def turns_of(case: Case) -> list[Json] | None:
    """As they are written."""
    turns = case.script.get("turns") if case.script else None
    return turns if isinstance(turns, list) else None


def fewest_calls(case: Case) -> int:
    return 1 + len(turns_of(case) or ())


def start_session(case: Case, scope: CallScope) -> None:
    """The id is the same when the sample is resumed, so that its finished turns are not asked again."""
    scope.session.id = str(uuid.uuid5(uuid.NAMESPACE_OID, dumps([scope.run_id, scope.key, case.input_hash])))


def as_stored(settings: JsonObject) -> JsonObject:
    """Only what is set, so that a new setting shows no change in a baseline from before it."""
    return object_or_empty(secrets.redact_answer(without_nulls(settings)))


def of_case(case: Case, problems: Iterable[Problem]) -> list[Problem]:
    return [replace(problem, message=f"case '{case.id}': {problem.message}") for problem in problems]


def refuse(problems: Iterable[Problem]) -> None:
    """Raises BadInput with the first of them, if there are any."""
    if first := list(islice(problems, MOST_PROBLEMS)):
        raise BadInput(*first)
