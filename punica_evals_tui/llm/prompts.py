"""An instruction class and a case's input, as a request to `llm.chat`."""

from collections.abc import Iterable, Iterator, Sequence

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Problem
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.samples import opening_messages
from punica_evals_tui.datatypes.traces import is_message_list
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.instruction_classes import InstructionClass
from punica_evals_tui.workspace.instructions import Instructions
from punica_evals_tui.workspace.workspace import Workspace


def request_settings(instruction: InstructionClass) -> dict[str, Json]:
    """Only what is set: some servers refuse even a null."""
    names = {"temperature", "max_tokens", "response_format", "output_schema", "reasoning"}
    settings = instruction.model_dump(by_alias=True, include=names)
    return {name: value for name, value in settings.items() if value is not None}


def at_their_lines(found: Iterable[tuple[int, Problem]], cases: Sequence[Case], dataset: File) -> Iterator[Problem]:
    """Each problem comes with the position of its case."""
    for position, problem in found:
        case = cases[position]
        yield Problem(f"case '{case.id}': {problem.message}", problem.remedy, dataset.at(case.line))


def first_messages(workspace: Workspace, class_id: str, case: Case, dataset: File) -> list[Json]:
    """What a class sends first for a case. Raises BadInput."""
    prompts = Prompts(Instructions(workspace.root, workspace.classes[class_id], workspace.config.version))
    if problems := list(prompts.problems([case], dataset)):
        raise BadInput(*problems)
    return prompts.messages(case.input)


class Prompts:
    """A class's two prompts, which turn a case's input into its first messages."""

    def __init__(self, instructions: Instructions) -> None:
        self._system, self._user = instructions.prompt("system_prompt"), instructions.prompt("user_prompt")
        self._version = instructions.version
        self.system_text = self._system.source if self._system else None
        self.user_text = self._user.source if self._user else None

    def fills(self, question: Json) -> bool:
        """Whether a template is filled with this input. A conversation is sent as it is."""
        return self._user is not None and not is_message_list(question)

    def messages(self, question: Json) -> list[Json]:
        """For an input that `problems` has passed."""
        if not (self._user and self.fills(question)):
            return opening_messages(self.system_text, question)
        system = self._system.render(question) if self._system and isinstance(question, dict) else self.system_text
        return opening_messages(system, self._user.render(question))

    def problems(self, cases: Sequence[Case], dataset: File) -> Iterator[Problem]:
        """Of the cases that can't be sent. Raises BadInput where a template itself is at fault."""
        if self._user is None:
            for case in cases:
                if not (isinstance(case.input, str) or is_message_list(case.input)):
                    yield self._needs_user_prompt(case, dataset)
            return
        filled = [case for case in cases if self.fills(case.input)]
        objects = [case for case in filled if isinstance(case.input, dict)]
        for template, its_cases in ((self._system, objects), (self._user, filled)):
            if template:
                yield from at_their_lines(template.problems([case.input for case in its_cases]), its_cases, dataset)

    def _needs_user_prompt(self, case: Case, dataset: File) -> Problem:
        message = f"case '{case.id}': for an instruction class, 'input' is text or a list of {{role, content}}"
        remedy = "Put it in quotes."
        if isinstance(case.input, dict):
            version = "" if self._version > 1 else ", and evals.yaml `version: 2`"
            remedy = f"To fill a template from its keys, give the class a `userPrompt`{version}."
        return Problem(message, remedy, dataset.at(case.line))

    def warnings(self, cases: Sequence[Case], dataset: File) -> Iterator[str]:
        if self._user is None:
            return
        if case := next((case for case in cases if is_message_list(case.input)), None):
            yield f"{dataset.at(case.line)}: an input that is a conversation is sent as it is, without `userPrompt`"
        case = next((case for case in cases if not isinstance(case.input, dict) and self.fills(case.input)), None)
        if case and "input" not in self._user.variables:
            where = self._user.locate(1)
            yield f"{where}: the user prompt has no {{{{ input }}}}, so the input of case '{case.id}' is not sent"
