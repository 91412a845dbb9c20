"""Images and PDFs, as each provider takes them."""

import base64
import hashlib
import io
from dataclasses import replace

import pytest
from PIL import Image

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.messages import Attachment
from punica_evals_tui.gateway.endpoint import CallError
from tests.support.vendors import Turn, attach

DATA = base64.b64encode(b"bytes").decode()
PNG, PDF = f"data:image/png;base64,{DATA}", f"data:application/pdf;base64,{DATA}"
TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def attached(project, name, media_type, content=b"bytes"):
    project.write(name, content)
    return Attachment(name, media_type, hashlib.sha256(content).hexdigest(), len(content))


def inline(kind, media_type):
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": DATA}}


@pytest.mark.parametrize(
    ("api", "image", "document"),
    [
        (
            "chat",
            {"type": "image_url", "image_url": {"url": PNG}},
            {"type": "file", "file": {"filename": "b.pdf", "file_data": PDF}},
        ),
        (
            "responses",
            {"type": "input_image", "image_url": PNG, "detail": "auto"},
            {"type": "input_file", "filename": "b.pdf", "file_data": PDF},
        ),
        ("anthropic", inline("image", "image/png"), inline("document", "application/pdf")),
    ],
)
async def test_each_api_gets_a_file_in_its_own_shape(api, image, document, project, server, connect, ask):
    attach(api, project, server, Turn("ok"))
    files = [attached(project, "a.png", "image/png"), attached(project, "cases/b.pdf", "application/pdf")]
    await ask(connect(), [{"role": "user", "content": [file.to_json() for file in files]}])
    (message,) = server.requests[0].body["input" if api == "responses" else "messages"]
    assert message["content"] == [image, document]


@pytest.mark.parametrize(
    ("profile", "changes", "said"),
    [
        ({"provider": "anthropic"}, {"size": 8_000_000}, "up to 7.5 MB"),
        ({"model": "gemini-3-pro"}, {"media_type": "image/gif"}, "no GIF"),
        ({"baseUrl": "http://127.0.0.1:11434/v1"}, {"media_type": "application/pdf"}, "no PDF"),
        ({"provider": "local", "model": TEXT_MODEL}, {"media_type": "application/pdf"}, "can't read the PDF"),
        ({"provider": "local", "model": TEXT_MODEL}, {}, "can't see the image"),
    ],
)
async def test_a_file_that_the_model_cannot_take_is_refused(profile, changes, said, project, connect):
    project.profile(**profile)
    with pytest.raises(BadInput, match=said):
        connect().require_attachment(replace(attached(project, "a", "image/png"), **changes))


async def test_a_local_text_model_never_answers_without_the_image(project, connect, ask):
    project.profile(provider="local", model=TEXT_MODEL)
    with pytest.raises(CallError, match="reads only text"):
        await ask(connect(), [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": PNG}}]}])


async def test_the_local_vision_model_sees_the_picture(project, connect, ask):
    project.profile(provider="local", model="HuggingFaceTB/SmolVLM-256M-Instruct")
    picture = io.BytesIO()
    Image.new("RGB", (64, 64), "red").save(picture, "PNG")
    blocks = [attached(project, "a.png", "image/png", picture.getvalue()).to_json()]
    blocks.append({"type": "text", "text": "What color is this image? Answer in one word."})
    answer = await ask(connect(), [{"role": "user", "content": blocks}], temperature=0, maxTokens=8)
    assert "red" in answer["output"].lower()
    assert answer["finishReason"] == "stop"
