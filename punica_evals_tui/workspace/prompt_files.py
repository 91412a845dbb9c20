"""Files whose content is sent to a target: a prompt's file, and each `{"$file": PATH}` in a case or in `params`."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, bad, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.messages import FILE_KEY, Attachment, is_message_list
from punica_evals_tui.workspace.dataset import Dataset
from punica_evals_tui.workspace.disk import File

# How each kind of attachment starts. A file's name may say otherwise, and servers check the content.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "application/pdf": re.compile(rb"%PDF-"),
}
_ATTACHMENT_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")


def prompt_file(root: Path, path: str, place: Place | None = None) -> File:
    """Raises BadInput for a file that may hold keys, as its content would go to a server."""
    if "\0" in path:
        raise bad("the file's path holds a NUL", "Correct the path.", place)
    file = File.under(root, path)
    real, real_root = Path(os.path.realpath(file.path)), os.path.realpath(root)
    if not real.is_relative_to(real_root):
        raise bad(f"the file {path} lies outside the workspace", "Move it inside the root.", place)
    names = {file.path.name.casefold(), real.name.casefold()}
    if (
        any(name == ".env" or name.startswith(".env.") for name in names)
        or str(real) == os.path.realpath(root / ".env")
        or ".git" in (part.casefold() for part in real.relative_to(real_root).parts)
    ):
        raise bad(f"{path} can't be sent, as it may hold keys", "Name another file.", place)
    return file


def read_prompt(file: File, place: Place) -> str:
    """`place` is where the file is named."""
    if not file.exists():
        raise file.missing("prompt file", place)
    return _with_plain_line_ends(file.read_text(limits.PROMPT_BYTES))


def _with_plain_line_ends(text: str) -> str:
    """A checkout on Windows must send the same text, and show no change."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def file_references(value: Json) -> Iterator[JsonObject]:
    """Each object with the key `$file`, at any depth."""
    if isinstance(value, dict) and FILE_KEY in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from file_references(item)


def with_files(value: Json, root: Path, place: Place) -> Json:
    """The value with each `$file` replaced by an attachment's JSON, or by the file's text. Raises BadInput."""
    filled = _replaced(value, lambda reference: _content_of(reference, root, place))
    if is_message_list(filled):
        for message in filled:
            if isinstance(blocks := message.get("content"), list):
                message["content"] = [{"type": "text", "text": one} if isinstance(one, str) else one for one in blocks]
            elif Attachment.from_json(blocks):
                message["content"] = [blocks]
    return filled


def _replaced(value: Json, content_of: Callable[[JsonObject], Json]) -> Json:
    if isinstance(value, list):
        return [_replaced(item, content_of) for item in value]
    if not isinstance(value, dict):
        return value
    if FILE_KEY in value:
        return content_of(value)
    return {key: _replaced(item, content_of) for key, item in value.items()}


def _content_of(reference: JsonObject, root: Path, place: Place) -> Json:
    path = reference[FILE_KEY]
    if not isinstance(path, str) or not path.strip():
        raise bad(f"'{FILE_KEY}' is not a path", f'Write it like {{"{FILE_KEY}": "cases/receipt.png"}}.', place)
    file = prompt_file(root, path, place)
    if not file.path.exists():
        raise file.missing("file", place)
    status = file.path.stat()
    try:
        content = _read(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except BadInput as error:
        problem = error.problems[0]
        raise bad(f"{file.name}: {problem.message}", problem.remedy, place) from None
    filled = content.to_json() if isinstance(content, Attachment) else content
    # A reference that was filled before has the attachment's own keys.
    if len(reference) > 1 and reference != filled:
        others = some(sorted(reference.keys() - {FILE_KEY}))
        raise bad(f"'{FILE_KEY}' has other keys beside it ({others})", "Move them out of that object.", place)
    return filled


@lru_cache(maxsize=4096)
def _read(file: File, stamp: tuple[int, ...]) -> Attachment | str:
    """`stamp` changes with the file, so a file that many cases name is read once."""
    data = file.read_bytes(limits.ATTACHMENT_BYTES)
    for media_type, signature in _SIGNATURES.items():
        if signature.match(data):
            return Attachment(file.name, media_type, hashlib.sha256(data).hexdigest(), len(data))
    if file.path.suffix.lower() in _ATTACHMENT_SUFFIXES or b"\0" in data:
        remedy = "Convert it or, where Git LFS keeps it, run `git lfs pull`."
        raise bad("it is not UTF-8 text, nor a PNG, JPEG, WebP, GIF or PDF", remedy)
    if len(data) > limits.PROMPT_BYTES:
        raise bad(f"its text is larger than the limit of {limits.PROMPT_BYTES // limits.MB} MB", "Shorten it.")
    return _with_plain_line_ends(file.decode(data))


def dataset_with_files(dataset: Dataset, root: Path) -> Dataset:
    """The dataset with its inputs' files read, so that their content counts in each input's hash.

    A case whose file can't be read stays as it is written: the dataset still opens, and a run refuses that case.
    """
    if not may_name_files(dataset):
        return dataset
    cases = dict(dataset.cases)
    for case in dataset.cases.values():
        if any(file_references(case.input)):
            with suppress(BadInput):
                filled = with_files(case.input, root, dataset.file.at(case.line))
                cases[case.id] = replace(case, input=filled, known_input_hash="")
    return replace(dataset, cases=cases)


def may_name_files(dataset: Dataset) -> bool:
    """Most datasets name none, and this is much quicker than looking through every input."""
    # JSON may also write the dollar sign as an escape.
    return b'"$file"' in dataset.data or b'"\\u0024file"' in dataset.data


def named_files(value: Json, root: Path) -> Iterator[File]:
    """The files that a value names and that may be sent, whether they exist yet or not."""
    for reference in file_references(value):
        with suppress(BadInput):  # a run reports it
            yield prompt_file(root, str(reference[FILE_KEY]))
