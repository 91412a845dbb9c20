"""A Hugging Face chat model in this process. Requests that wait together run as one batch."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from punica_evals_tui.datatypes.chat import ChatRequest
from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.events import ignore
from punica_evals_tui.datatypes.json_values import JsonObject, object_or_empty
from punica_evals_tui.datatypes.messages import Attachment, Message, Opaque, Text, Thinking
from punica_evals_tui.datatypes.thinking import split_thinking
from punica_evals_tui.gateway.endpoint import CallContext, CallError
from punica_evals_tui.gateway.threads import in_thread
from punica_evals_tui.llm.providers import local_files
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.llm.providers.local_model import Completion, TextModel, TokenPrompt, batch_size
from punica_evals_tui.llm.providers.local_tools import split_calls, template_message, why_no_tools
from punica_evals_tui.llm.providers.local_vision import VisionModel, reads_images
from punica_evals_tui.llm.providers.request import Incoming, Outgoing, Tokens
from punica_evals_tui.workspace.profiles import Profile

DEFAULT_MAX_TOKENS = 512
# Long enough for the requests that one burst of workers makes to arrive.
_GATHER_SECONDS = 0.02
_NO_TOOLS_REMEDY = "Choose a model that was trained for tools, or serve this one with llama.cpp or vLLM."
_NO_IMAGES_REMEDY = "Choose a vision model, such as HuggingFaceTB/SmolVLM-256M-Instruct."

LocalModel = TextModel | VisionModel
# Kept between runs, so that the panel loads a model once.
_loaded: dict[str, LocalModel] = {}


def load(source: str, notify: local_files.Notify) -> LocalModel:
    """`source` is a folder, or a model's name on the Hugging Face hub."""
    with local_files.loading(source, notify):
        if source not in _loaded:
            model = VisionModel(source, notify) if reads_images(source) else TextModel(source, notify)
            _loaded.clear()  # one at a time: they are large
            _loaded[source] = model
        return _loaded[source]


def _tokenizer(source: str) -> object:
    """With the chat template, and without the weights."""
    with local_files.loading(source, ignore):
        from transformers import AutoTokenizer

        if source in _loaded:
            return _loaded[source].tokenizer
        return AutoTokenizer.from_pretrained(source, trust_remote_code=False)


@dataclass
class _Job:
    """A prompt that waits for its batch."""

    prompt: TokenPrompt
    done: asyncio.Future[Completion]


class LocalChat(ModelEndpoint):
    """`provider: local`."""

    api = "local"
    default_concurrency = 48

    def __init__(self, profile: Profile, place: Place | None, root: Path) -> None:
        super().__init__(profile, place, root)
        # A call's time depends on the batch that it lands in; maxTokens bounds it instead.
        self.policy.timeout = None
        self._source = local_files.source(profile, root)
        self._model: asyncio.Future[LocalModel] | None = None
        self._takes_tools = self._can_think = False
        self._reads_images: bool | None = None
        self._queue: list[_Job] = []
        self._server: asyncio.Task[None] | None = None
        self._is_closed = False

    def verify(self) -> None:
        local_files.require_libraries(self.profile, self.place)

    def require_tools(self) -> None:
        self.verify()
        try:
            tokenizer = _tokenizer(self._source)
        except CallError:
            return  # loading the model fails in the same way, and stops the run
        if why := why_no_tools(tokenizer):
            raise bad(f"{self.profile.model} can't take tools: {why}", _NO_TOOLS_REMEDY, self.place)

    def require_attachment(self, attachment: Attachment) -> None:
        self.verify()
        if not attachment.is_image:
            message = f"a local model can't read the PDF {attachment.name}"
            raise bad(message, "Give its pages as images, or choose a model server.", self.place)
        if self._reads_images is None:
            # Where this fails, loading the model fails in the same way, and stops the run.
            with suppress(CallError), local_files.loading(self._source, ignore):
                self._reads_images = reads_images(self._source)
        if self._reads_images is False:
            raise bad(f"{self.profile.model} can't see the image {attachment.name}", _NO_IMAGES_REMEDY, self.place)

    def sent_settings(self, request: ChatRequest) -> JsonObject:
        offers_tools = request.tool_choice != "none"
        return {
            "model": self.profile.model,
            "temperature": request.temperature,
            "maxTokens": request.max_tokens or DEFAULT_MAX_TOKENS,
            "thinks": self._can_think and self.outgoing(request).reasoning != "none",
            "template": self.profile.extra_body.get("chat_template_kwargs"),
            "tools": [tool.to_json() for tool in request.tools if offers_tools],
        }

    async def warm_up(self) -> None:
        await self._loaded()

    async def _loaded(self) -> LocalModel:
        if self._model is None:
            notify = local_files.from_any_thread(self.notify)
            self._model = asyncio.ensure_future(in_thread(lambda: load(self._source, notify)))
        return await asyncio.shield(self._model)

    async def complete(self, request: Outgoing, context: CallContext) -> Incoming:
        model = await self._loaded()
        self.drop_other_keys(request)
        limit, options = request.max_tokens or DEFAULT_MAX_TOKENS, self._template_options(request, model)
        if isinstance(model, VisionModel):
            answer = partial(model.answer, request, limit, options, lambda: self._is_closed)
            tokens_read, completion = await in_thread(answer)
        else:
            self._require_only_text(request)
            messages = [template_message(message, request) for message in request.messages]
            prompt = model.prompt(messages, limit, request.temperature, options)
            tokens_read, limit = len(prompt.tokens), prompt.limit
            completion = await self._in_a_batch(model, prompt)
        message, reason = Message.of("assistant", completion.text), "stop"
        if "tools" in options:
            # A call that the model only considers while it thinks is no call.
            said, thinking = split_thinking(completion.text)
            text, calls = split_calls(said)
            message = Message("assistant", (Thinking(thinking or ""), Text(text), *calls))
            reason = "tool_calls" if calls else "stop"
        reason = "length" if completion.truncated else reason
        return Incoming(message, reason, Tokens(tokens_read, completion.tokens), allowed=limit)

    def _require_only_text(self, request: Outgoing) -> None:
        for message in request.messages:
            for part in message.parts:
                if isinstance(part, Opaque):
                    reason = f"{self.profile.model} reads only text, and a message has a part of type '{part.kind}'"
                    raise CallError(f"{reason}. {_NO_IMAGES_REMEDY}", fatal=True)

    async def _in_a_batch(self, model: TextModel, prompt: TokenPrompt) -> Completion:
        job = _Job(prompt, asyncio.get_running_loop().create_future())
        self._queue.append(job)
        if self._server is None or self._server.done():
            self._server = asyncio.create_task(self._serve(model))
        return await job.done

    def _template_options(self, request: Outgoing, model: LocalModel) -> JsonObject:
        options = dict(object_or_empty(self.profile.extra_body.get("chat_template_kwargs")))
        self._can_think = "enable_thinking" in str(model.tokenizer.chat_template)
        if request.reasoning and self._can_think:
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

    async def _serve(self, model: TextModel) -> None:
        while self._queue:
            await asyncio.sleep(_GATHER_SECONDS)
            size = batch_size([job.prompt for job in self._queue])
            batch, self._queue = self._queue[:size], self._queue[size:]
            await self._generate(model, batch)

    async def _generate(self, model: TextModel, batch: list[_Job]) -> None:
        loop = asyncio.get_running_loop()

        def settle(job: _Job, outcome: Completion | CallError) -> None:
            if job.done.done():
                return
            if isinstance(outcome, CallError):
                job.done.set_exception(outcome)
            else:
                job.done.set_result(outcome)

        def finished(index: int, completion: Completion) -> None:
            if not self._is_closed:
                loop.call_soon_threadsafe(settle, batch[index], completion)

        self.notify(f"generating {len(batch)} answers at once" if len(batch) > 1 else "")
        try:
            await in_thread(partial(model.generate, [job.prompt for job in batch], finished, lambda: self._is_closed))
        except Exception as error:
            for job in batch:
                settle(job, CallError(f"the local model failed: {type(error).__name__}: {error}", suspect=True))

    async def close(self) -> None:
        self._is_closed = True
        for task in (self._server, self._model):
            if task:
                task.cancel()
