"""A Hugging Face chat model that also reads images. It answers one request at a time."""

import base64
import io
import threading
from collections.abc import Callable

from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.messages import Attachment, Opaque, Text, ToolResult
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.llm.providers import local_files
from punica_evals_tui.llm.providers.local_model import Completion
from punica_evals_tui.llm.providers.local_tools import template_message
from punica_evals_tui.llm.providers.request import Outgoing, inline_data


def reads_images(source: str) -> bool:
    from transformers import AutoConfig

    return hasattr(AutoConfig.from_pretrained(source, trust_remote_code=False), "vision_config")


class VisionModel:
    """A loaded model with its image processor."""

    def __init__(self, source: str, notify: local_files.Notify) -> None:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        self._processor = AutoProcessor.from_pretrained(source, trust_remote_code=False)
        self.tokenizer = self._processor.tokenizer
        self._model = local_files.load_weights(AutoModelForImageTextToText, source, notify)
        self._busy = threading.Lock()

    def answer(
        self, request: Outgoing, limit: int, options: JsonObject, stopped: Callable[[], bool]
    ) -> tuple[int, Completion]:
        """The number of tokens that it read, and what it wrote."""
        messages, files = _messages_and_images(request)
        sampling: dict[str, object] = {}
        if request.temperature is not None:
            sampling = {"do_sample": request.temperature > 0, "temperature": request.temperature or None}
        with self._busy:
            if stopped():
                raise CallError("the run has stopped")
            try:
                text = self._processor.apply_chat_template(messages, add_generation_prompt=True, **options)
                inputs = self._processor(text=text, return_tensors="pt", **self._image_inputs(files))
                tokens = self._model.generate(**inputs.to(self._model.device), max_new_tokens=limit, **sampling)
            except Exception as error:
                raise CallError(f"the local model failed: {type(error).__name__}: {error}", suspect=True) from None
        tokens_read = inputs["input_ids"].shape[1]
        written = tokens[0, tokens_read:].tolist()
        truncated = written[-1] not in local_files.end_tokens(self._model, self.tokenizer)
        text = self.tokenizer.decode(written, skip_special_tokens=True).strip()
        return tokens_read, Completion(text, len(written), truncated)

    def _image_inputs(self, files: list[bytes]) -> dict[str, object]:
        from PIL import Image

        images = [Image.open(io.BytesIO(content)).convert("RGB") for content in files]
        if not images:
            return {}
        # SmolVLM enlarges an image and reads it in 17 tiles. One tile is enough for an image that fits in it.
        tile_size = getattr(self._processor.image_processor, "max_image_size", None)
        tile = tile_size["longest_edge"] if isinstance(tile_size, dict) else 0
        fits = all(max(image.size) <= tile for image in images)
        return {"images": [images], "do_image_splitting": False} if fits else {"images": [images]}


def _messages_and_images(request: Outgoing) -> tuple[list[JsonObject], list[bytes]]:
    """The messages with a mark where each image stands, and the images in that order."""
    messages: list[JsonObject] = []
    files: list[bytes] = []
    for message in request.messages:
        blocks: list[Json] = []
        for part in message.parts:
            if isinstance(part, Text | ToolResult):
                blocks.append({"type": "text", "text": part.text})
            elif isinstance(part, Attachment | Opaque):
                blocks.append({"type": "image"})
                files.append(part.read(request.root) if isinstance(part, Attachment) else _inline_image(part))
        messages.append(template_message(message, request) | {"content": blocks or ""})
    return messages, files


def _inline_image(part: Opaque) -> bytes:
    inline = inline_data(str(object_or_empty(object_or_empty(part.block).get("image_url")).get("url")))
    if inline is None:
        remedy = 'Give an image as {"$file": "path"} or as a data URL'
        raise CallError(f"a local model can't read this part of type '{part.kind}'. {remedy}", fatal=True)
    try:
        return base64.b64decode(inline[1])
    except ValueError:
        raise CallError("an image's data URL is not base64") from None
