"""The spans in a file of OpenTelemetry's JSON, one at a time."""

import base64
import binascii
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import BinaryIO

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import json_or_text
from punica_evals_tui.importing.request import simple
from punica_evals_tui.importing.table import parse_document
from punica_evals_tui.workspace.disk import File, why
from punica_evals_tui.workspace.jsonl import BLANK, explain

_MARK = re.compile(rb'(?i)"(resource_?spans|scope_?spans)"\s*:|"batches"\s*:\s*\[\s*\{\s*"(resource|instrumentation)')
_HEX_ID = re.compile(r"(?:[0-9a-fA-F]{16}){1,2}")
_START_BYTES = 4096
_MOST_BYTES = 2048 * limits.MB


@dataclass(frozen=True, slots=True)
class Span:
    """One timed step of a trace. Its ids are in lower-case hex, however the file writes them."""

    line: int
    trace: str
    id: str
    parent: str
    # The library that recorded it.
    scope: str
    start: int
    end: int
    # Its own, over those of its resource.
    attributes: JsonObject


def holds_traces(file: File) -> bool:
    if not file.path.is_file():
        return False
    with _opened(file) as stream:
        return bool(_MARK.search(stream.read(_START_BYTES)))


def read_spans(file: File) -> Iterator[Span]:
    for line, export in _exports(file):
        top = _fields(_fields(export).get("trace", export))
        groups = top.get("resourcespans", top.get("batches"))
        if not isinstance(groups, list) and top and not top.keys() & {"resourcelogs", "resourcemetrics"}:
            raise bad("this is no export of spans", "It must hold `resourceSpans` or `batches`.", file.at(line))
        for group in map(_fields, list_or_empty(groups)):
            shared = _attributes(_fields(group.get("resource")).get("attributes"))
            for scope in map(
                _fields, list_or_empty(group.get("scopespans") or group.get("instrumentationlibraryspans"))
            ):
                library = str(_fields(scope.get("scope") or scope.get("instrumentationlibrary")).get("name"))
                for span in map(_fields, list_or_empty(scope.get("spans"))):
                    yield _span(span, shared, library, file, line)


def _span(span: JsonObject, shared: JsonObject, library: str, file: File, line: int) -> Span:
    try:
        trace, own, parent = (_hex(span.get(key)) for key in ("traceid", "spanid", "parentspanid"))
        start, end = (int(float(str(span.get(key) or 0))) for key in ("starttimeunixnano", "endtimeunixnano"))
        if not trace:
            raise ValueError("it has no traceId")
    except (ValueError, OverflowError, binascii.Error) as error:
        raise bad(f"a span's id or time can't be read ({error})", "Export the traces again.", file.at(line)) from None
    return Span(line, trace, own, parent, library, start, end, shared | _attributes(span.get("attributes")))


def _exports(file: File) -> Iterator[tuple[int, Json]]:
    """A file of lines is read a line at a time, so it may be far larger than one that is a single document."""
    with _opened(file) as stream:
        if file.path.stat().st_size > _MOST_BYTES:
            message = f"the file is larger than the limit of {_MOST_BYTES // limits.MB:,} MB"
            raise bad(message, "Split it into smaller files.", file.at())
        is_first = True
        for number, data in enumerate(iter(partial(stream.readline, limits.DATA_FILE_BYTES), b""), 1):
            try:
                if not (text := data.decode().strip(BLANK + "\n")):
                    continue
                value = json.loads(text)
            except (ValueError, RecursionError) as error:
                if not is_first:
                    remedy = "Keep each export whole on one line. If the last was cut off, remove it."
                    raise bad(explain(ValueError(error)), remedy, file.at(number)) from None
                document = parse_document(file, file.read_text(limits.DATA_FILE_BYTES))
                yield from ((number, export) for export in (list_or_empty(document) or [document]))
                return
            is_first = False
            yield from ((number, export) for export in (list_or_empty(value) or [value]))


def _opened(file: File) -> BinaryIO:
    try:
        return file.path.open("rb")
    except OSError as error:
        raise bad(f"the file can't be read ({why(error)})", "Check its path and permissions.", file.at()) from None


@lru_cache(maxsize=256)
def _plain_key(key: str) -> str:
    return simple(key)


def _fields(value: Json) -> JsonObject:
    """Exporters write traceId, trace_id or TraceID."""
    return {_plain_key(key): item for key, item in object_or_empty(value).items()}


def _hex(written: Json) -> str:
    text = str(written or "")
    return text.lower() if _HEX_ID.fullmatch(text) else base64.b64decode(text, validate=True).hex()


def _attributes(listed: Json) -> JsonObject:
    if isinstance(listed, dict):
        return listed
    return {str(pair.get("key")): _value(pair.get("value")) for pair in map(_fields, list_or_empty(listed))}


def _value(wrapped: Json) -> Json:
    """Each value stands in an object that names its type."""
    if not isinstance(wrapped, dict):
        return wrapped
    for kind, value in _fields(wrapped).items():
        if kind == "arrayvalue":
            return [_value(item) for item in list_or_empty(_fields(value).get("values"))]
        if kind == "kvlistvalue":
            return _attributes(_fields(value).get("values"))
        if value is not None:
            return json_or_text(value) if kind == "intvalue" and isinstance(value, str) else value
    return None
