"""A prompt on a model as a target."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.chat import ChatRequest
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.messages import Attachment, Message
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.gateway.catalog import Catalog
from punica_evals_tui.gateway.scope import CallScope
from punica_evals_tui.hub.targets.base import (
    MakeReady,
    SuiteCases,
    as_stored,
    fewest_calls,
    of_case,
    refuse,
    start_session,
)
from punica_evals_tui.hub.targets.replies import conversation_in
from punica_evals_tui.hub.targets.toolbox import Toolbox
from punica_evals_tui.llm.conversation import ChatModel, Conversation
from punica_evals_tui.llm.prompts import Prompt
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.llm.tool_loop import ModelResponder
from punica_evals_tui.workspace.instruction_classes import DEFAULT_MAX_STEPS
from punica_evals_tui.workspace.instructions import Instructions
from punica_evals_tui.workspace.prompt_files import may_name_files
from punica_evals_tui.workspace.tools import Script, ToolConfig


class InstructionClassTarget:
    """Sends the class's prompts and each case's input to a model, and runs the tools that it calls."""

    def __init__(
        self, instructions: Instructions, model: ModelEndpoint, catalog: Catalog, cases: SuiteCases, *, is_variant: bool
    ) -> None:
        self._instructions, self._class = instructions, instructions.settings
        self._model, self._cases, self._is_variant = model, cases, is_variant
        self._prompt = Prompt(instructions)
        self._request = ChatRequest(
            temperature=self._class.temperature,
            max_tokens=self._class.max_tokens,
            response_format=self._class.response_format,
            output_schema=self._class.output_schema,
            reasoning=self._class.reasoning,
            tool_choice=self._class.tool_choice,
        )
        self._toolbox = Toolbox(catalog)
        for index, tool in enumerate(self._class.tools or ()):
            self._toolbox.add(tool, instructions.locate(["tools", index]))
        # The checked cases that have tools or turns, and one that stands for all the others.
        self._distinct_cases: list[Case] = []
        self._tool_settings = self._settings_of_tools(catalog)
        self.warnings = instructions.warnings + model.warnings
        self.prompt_files = instructions.files()
        self.endpoint: ChatModel = model

    @property
    def settings(self) -> JsonObject:
        settings: JsonObject = {"kind": "instructionClass", "id": self._class.id}
        settings |= self._model.settings() | self._prompt.settings()
        settings |= {key: value for key, value in self._request.to_json().items() if key != "messages"}
        return as_stored(settings | self._tool_settings | self._cases.settings())

    def sent_settings(self) -> JsonObject:
        """What the model really gets beside the messages, after what its server has refused so far."""
        return self._model.sent_settings(self._request)

    @property
    def is_reusable(self) -> bool:
        """An MCP server may list other tools today. ReusedAnswers looks at what each sample called."""
        return not self._toolbox.has_servers

    def locate(self, setting: str) -> Place:
        if file := self.prompt_files.get(setting):
            return file.at()
        return self._instructions.locate([setting])

    def _settings_of_tools(self, catalog: Catalog) -> JsonObject:
        tools: list[Json] = [tool.model_dump(exclude_unset=True) for tool in self._class.tools or ()]
        # A case's own tools are in its input's hash, but the code behind them is not.
        of_cases = [
            list_or_empty(case.script.get("tools")) for case in self._cases.dataset.cases.values() if case.script
        ]
        named = {
            str(tool.get("capability") or tool.get("mcp")) for tool in map(object_or_empty, chain(tools, *of_cases))
        }
        sources: JsonObject = {name: found.settings() for name in sorted(named) if (found := catalog.find(name))}
        return {
            "tools": tools or None,
            "toolSources": sources or None,
            "toolChoice": None if self._class.tool_choice == "auto" else self._class.tool_choice,
            "maxSteps": None if self._class.max_steps == DEFAULT_MAX_STEPS else self._class.max_steps,
        }

    def _tools_for(self, script: Script) -> list[ToolConfig]:
        if script.tools is not None:
            return script.tools
        return self._class.tools or []

    def check(self, cases: Sequence[Case]) -> None:
        dataset = self._cases.dataset
        unscripted = [case for case in cases if not case.script]
        self._distinct_cases = unscripted[:1] + [case for case in cases if case.script]
        refuse(self._cases.problems(cases))
        refuse(chain(self._prompt.problems(cases, dataset.file), self._tool_problems()))
        self._prompt.require_measured(dataset)
        if may_name_files(dataset):
            # A variant may leave a file out on purpose, to measure what it adds.
            refuse(self._prompt.attachment_problems(cases, dataset.file, all_are_sent=not self._is_variant))
            refuse(self._untaken_attachments(cases))

    def _untaken_attachments(self, cases: Sequence[Case]) -> Iterator[Problem]:
        for case in cases:
            try:
                for attachment in _attachments_of(self._prompt.messages(case.input)):
                    self._model.require_attachment(attachment)
            except BadInput as error:
                yield from of_case(case, (replace(one, place=self._cases.place_of(case)) for one in error.problems))

    def _tool_problems(self) -> Iterator[Problem]:
        choice = self._class.tool_choice
        for case in self._distinct_cases:
            script, place = self._cases.script_of(case), self._cases.place_of(case)
            try:
                for tool in script.tools or ():
                    self._toolbox.add(tool, place)
                place = place if case.script else self._instructions.locate(["toolChoice" if choice else "tools"])
                tools = self._tools_for(script)
                # A variant may take the tools away on purpose, to measure what they add.
                results = script.tool_results if tools or not self._is_variant else {}
                self._toolbox.require_names(tools, results, choice, place)
            except BadInput as error:
                yield from error.problems

    async def prepare(self, make_ready: MakeReady) -> None:
        self.endpoint = await make_ready(self._model)
        self._model.require_settings(self._request)
        await self._cases.prepare(make_ready)
        if any(self._tools_for(self._cases.script_of(case)) for case in self._distinct_cases):
            self._model.require_tools()
        await self._toolbox.prepare(make_ready)
        if self._toolbox.has_servers:
            refuse(self._tool_problems())  # with the names that the servers list

    def tool_names(self, case: Case) -> list[str] | None:
        return self._toolbox.names(self._tools_for(self._cases.script_of(case)))

    def calls_for(self, case: Case) -> int:
        return fewest_calls(case)

    async def run(self, case: Case, number: int, scope: CallScope) -> Trace:
        script, opening = self._cases.script_of(case), self._prompt.messages(case.input)
        if tools := self._toolbox.tools(self._tools_for(script), script.tool_results):
            start_session(case, scope)
        turns = script.turns or ()
        responder = ModelResponder(self.endpoint, self._request, tools, self._class.max_steps, has_turns=bool(turns))
        seen = _as_the_user_wrote_it(case.input, opening) if script.is_simulated else ()
        trace = await Conversation(responder, scope, self._cases.user_model).run(opening, turns, seen)
        trace.tools = tuple(tool.definition for tool in tools)
        trace.attachments = _attachments_of(opening)
        return trace


def _attachments_of(messages: Sequence[Message]) -> tuple[Attachment, ...]:
    return tuple(dict.fromkeys(attachment for message in messages for attachment in message.attachments))


def _as_the_user_wrote_it(question: Json, opening: Sequence[Message]) -> Sequence[Message]:
    """A template's own words are the product's. Only for an object is the filled prompt all that there is."""
    if isinstance(question, dict):
        return [message for message in opening if message.role == "user"][-1:]
    return conversation_in(question)
