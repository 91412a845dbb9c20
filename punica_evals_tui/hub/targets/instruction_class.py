"""An instruction class on a model as a target."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Problem
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.traces import Message, Trace
from punica_evals_tui.gateway.catalog import Catalog
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import CallScope
from punica_evals_tui.hub.targets.base import MakeReady
from punica_evals_tui.hub.targets.scripts import refuse, script_of, turns_of
from punica_evals_tui.hub.targets.toolbox import Toolbox
from punica_evals_tui.llm.prompts import Prompts, request_settings
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.llm.tool_loop import ToolLoop, said_by_model, unknown_tool
from punica_evals_tui.workspace.dataset import Dataset
from punica_evals_tui.workspace.instruction_classes import DEFAULT_MAX_STEPS
from punica_evals_tui.workspace.instructions import Instructions
from punica_evals_tui.workspace.tools import Script, ToolConfig


class InstructionClassTarget:
    """Sends the class's prompts and each case's input to a model, and runs the tools that it calls."""

    def __init__(self, instructions: Instructions, model: ModelEndpoint, catalog: Catalog, dataset: Dataset) -> None:
        self._instructions, self._class = instructions, instructions.settings
        self._model, self._dataset = model, dataset.file
        self._prompts, self._request = Prompts(instructions), request_settings(self._class)
        self._toolbox = Toolbox(catalog)
        for index, tool in enumerate(self._class.tools or ()):
            self._toolbox.add(tool, instructions.locate(["tools", index]))
        # The cases that were checked and that have tools or turns.
        self._conversations: list[Case] = []
        self.settings = (
            {"kind": "instructionClass", "id": self._class.id}
            | model.settings()
            | {"systemPrompt": self._prompts.system_text, "userPrompt": self._prompts.user_text}
            | self._request
            | self._tool_settings(catalog, dataset)
        )
        self.warnings = instructions.warnings + model.warnings
        self.endpoint: Endpoint | None = model

    @property
    def is_reusable(self) -> bool:
        """An MCP server may list other tools today. ReusedAnswers looks at what each sample called."""
        return not self._toolbox.has_servers

    def _tool_settings(self, catalog: Catalog, dataset: Dataset) -> dict[str, Json]:
        tools = [tool.model_dump(exclude_unset=True) for tool in self._class.tools or ()]
        # A case's own tools are in its input's hash, but the code behind them is not.
        listed = (case.script.get("tools") for case in dataset.cases.values() if case.script)
        everyones = chain(tools, *(of_case for of_case in listed if isinstance(of_case, list)))
        named = {str(tool.get("capability") or tool.get("mcp")) for tool in everyones if isinstance(tool, dict)}
        sources = {name: endpoint.settings() for name in sorted(named) if (endpoint := catalog.find(name))}
        return {
            "tools": tools or None,
            "toolSources": sources or None,
            "toolChoice": None if self._class.tool_choice == "auto" else self._class.tool_choice,
            "maxSteps": None if self._class.max_steps == DEFAULT_MAX_STEPS else self._class.max_steps,
        }

    def _tools_for(self, script: Script) -> list[ToolConfig]:
        return self._class.tools or [] if script.tools is None else script.tools

    def check(self, cases: Sequence[Case]) -> None:
        # One case stands for all those that add nothing to the class.
        unscripted = next(([case] for case in cases if not case.script), [])
        self._conversations = unscripted + [case for case in cases if case.script]
        refuse(chain(self._prompts.problems(cases, self._dataset), self._script_problems()))
        self.warnings += self._prompts.warnings(cases, self._dataset)

    def _script_problems(self) -> Iterator[Problem]:
        choice = self._class.tool_choice
        for case in self._conversations:
            try:
                script, place = script_of(case, self._dataset), self._dataset.at(case.line)
                for tool in script.tools or ():
                    self._toolbox.add(tool, place)
                place = place if case.script else self._instructions.locate(["toolChoice" if choice else "tools"])
                self._toolbox.require_names(self._tools_for(script), script.tool_results, choice, place)
            except BadInput as error:
                yield from error.problems

    async def prepare(self, make_ready: MakeReady) -> None:
        self.endpoint = await make_ready(self._model)
        scripts = [(case, script_of(case, self._dataset)) for case in self._conversations]
        if any(self._tools_for(script) for _, script in scripts):
            self._model.require_tools()
        if case := next(
            (case for case, script in scripts if script.tool_results and not self._tools_for(script)), None
        ):
            self.warnings.append(f"{self._dataset.at(case.line)}: 'toolResults' has no effect, as no tool is offered")
        await self._toolbox.prepare(make_ready)
        if self._toolbox.has_servers:
            refuse(self._script_problems())  # with the names that the servers list

    def calls_for(self, case: Case) -> int:
        return 1 + len(turns_of(case) or ())

    async def run(self, case: Case, number: int, scope: CallScope) -> Trace:
        assert self.endpoint
        opening = self._prompts.messages(case.input)
        if case.script or self._class.tools:
            script = script_of(case, self._dataset)
            tools = self._toolbox.tools(self._tools_for(script), script.tool_results)
            choice = {"toolChoice": self._class.tool_choice} if tools and self._class.tool_choice else {}
            loop = ToolLoop(scope, self.endpoint.as_json, self._request | choice, tools, self._class.max_steps)
            return await loop.run(opening, script.turns or ())
        reply = await scope.call(self.endpoint.as_json, {**self._request, "messages": opening}, is_step=False)
        if reply.error is not None:
            sent = tuple(map(Message.from_json, opening)) if self._prompts.fills(case.input) else ()
            return Trace(error=reply.error, denied=reply.denied, messages=sent)
        trace = Trace.from_call_json(reply.value["output"], None, reply.value)
        trace.latency_ms = reply.latency_ms
        if trace.tool_calls or self._prompts.fills(case.input):
            trace.messages = *map(Message.from_json, opening), said_by_model(reply.value, reply.latency_ms)
            trace.calls_are_known = True
            trace.tool_calls = tuple(replace(call, error=unknown_tool(call, ())) for call in trace.tool_calls)
        return trace
