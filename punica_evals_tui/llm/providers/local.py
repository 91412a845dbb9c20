"""A Hugging Face chat model in this process. Requests that wait together run as one batch."""

import asyncio
import threading
from dataclasses import dataclass
from pathlib import Path

from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.thinking import split_thinking
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.gateway.threads import in_thread
from punica_evals_tui.llm.providers import local_files, local_model
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.llm.providers.local_model import Completion, LocalModel, Prompt
from punica_evals_tui.llm.providers.local_tools import split_calls, template_message, why_no_tools
from punica_evals_tui.llm.providers.request import ChatReply, ChatRequest, Tokens
from punica_evals_tui.workspace.profiles import Profile

DEFAULT_MAX_TOKENS = 512
# Long enough for the requests that one burst of workers makes to arrive.
_GATHER_SECONDS = 0.02
_NO_TOOLS_REMEDY = "Choose a model that was trained for tools, or serve this one with llama.cpp or vLLM."


@dataclass
class _Job:
    """A prompt that waits for its batch."""

    prompt: Prompt
    done: asyncio.Future[Completion]


class LocalChat(ModelEndpoint):
    """`provider: local`."""

    default_concurrency = 48

    def __init__(self, profile: Profile, place: Place | None, root: Path) -> None:
        super().__init__(profile, place, root)
        # A call's time depends on the batch that it lands in; maxTokens bounds it instead.
        self.policy.timeout = None
        self._source = local_files.source(profile, root)
        self._model: asyncio.Future[LocalModel] | None = None
        self._takes_tools = False
        self._queue: list[_Job] = []
        self._server: asyncio.Task[None] | None = None
        self._closed: threading.Event | None = None

    def verify(self) -> None:
        local_files.require_libraries(self.profile, self.place)

    def require_tools(self) -> None:
        self.verify()
        try:
            tokenizer = local_model.load_tokenizer(self._source)
        except CallError:
            return  # loading the model fails in the same way, and stops the run
        if why := why_no_tools(tokenizer):
            raise bad(f"{self.profile.model} can't take tools: {why}", _NO_TOOLS_REMEDY, self.place)

    async def warm_up(self) -> None:
        await self._loaded()

    async def _loaded(self) -> LocalModel:
        if self._model is None:
            notify = local_files.from_any_thread(self.notify)
            self._model = asyncio.ensure_future(in_thread(lambda: local_model.load(self._source, notify)))
        return await asyncio.shield(self._model)

    async def complete(self, request: ChatRequest) -> ChatReply:
        model = await self._loaded()
        prompt = model.prompt(
            [template_message(message, request) for message in self.typed_messages(request)],
            request.max_tokens or DEFAULT_MAX_TOKENS,
            request.temperature,
            self._template_options(request, model),
        )
        job = _Job(prompt, asyncio.get_running_loop().create_future())
        self._queue.append(job)
        if self._server is None or self._server.done():
            self._server = asyncio.create_task(self._serve(model))
        completion = await job.done
        reply = ChatReply(
            completion.text,
            "length" if completion.truncated else "stop",
            Tokens(len(prompt.tokens), completion.tokens),
            allowed=prompt.limit,
        )
        if request.tools and request.tool_choice != "none":
            # A call that the model only considers while it thinks is no call.
            answer, reply.thinking = split_thinking(completion.text)
            reply.text, reply.tool_calls = split_calls(answer)
            if reply.tool_calls and not completion.truncated:
                reply.finish_reason = "tool_calls"
        return reply

    def _template_options(self, request: ChatRequest, model: LocalModel) -> dict[str, Json]:
        options = dict(self.profile.extra_body.get("chat_template_kwargs", {}))
        if request.reasoning and "enable_thinking" in str(model.tokenizer.chat_template):
            options.setdefault("enable_thinking", request.reasoning != "none")
        elif request.reasoning not in (None, "none"):
            self.dropped("reasoning", "its chat template has no switch for thinking")
        if request.output_schema or request.format:
            self.dropped(
                "outputSchema" if request.output_schema else "responseFormat", "a local model can't enforce it"
            )
        if request.tool_choice not in (None, "auto", "none"):
            self.dropped("toolChoice", "a local model can't be made to call a tool")
        if request.tools and request.tool_choice != "none":
            if not self._takes_tools and (why := why_no_tools(model.tokenizer)):
                message = f"{self.profile.model} can't take tools: {why}. {_NO_TOOLS_REMEDY}"
                raise CallError(message, fatal=True)
            self._takes_tools = True
            options["tools"] = [{"type": "function", "function": function} for function in request.functions()]
        return options

    async def _serve(self, model: LocalModel) -> None:
        self._closed = closed = threading.Event()
        while self._queue:
            await asyncio.sleep(_GATHER_SECONDS)
            size = local_model.batch_size([job.prompt for job in self._queue])
            batch, self._queue = self._queue[:size], self._queue[size:]
            await self._generate(model, batch, closed)

    async def _generate(self, model: LocalModel, batch: list[_Job], closed: threading.Event) -> None:
        loop = asyncio.get_running_loop()

        def settle(job: _Job, outcome: Completion | CallError) -> None:
            if job.done.done():
                return
            if isinstance(outcome, CallError):
                job.done.set_exception(outcome)
            else:
                job.done.set_result(outcome)

        def finished(index: int, completion: Completion) -> None:
            if not closed.is_set():
                loop.call_soon_threadsafe(settle, batch[index], completion)

        self.notify(f"generating {len(batch)} answers at once" if batch[1:] else "")
        try:
            await in_thread(lambda: model.generate([job.prompt for job in batch], finished, closed.is_set))
        except Exception as error:
            for job in batch:
                settle(job, CallError(f"the local model failed: {type(error).__name__}: {error}", suspect=True))

    async def close(self) -> None:
        if self._closed:
            self._closed.set()
        for task in (self._server, self._model):
            if task:
                task.cancel()
