"""The workspace's `http` capabilities: from a payload to a request, and from its reply to an answer."""

import copy
import re
import uuid
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.messages import Attachment, Message, attachments_in, is_message_list
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, CallError
from punica_evals_tui.gateway.streams import PROTOCOLS, CustomStream, StreamReader
from punica_evals_tui.gateway.transports.declared import DeclaredEndpoint, data_url, with_files_as
from punica_evals_tui.gateway.transports.frames import is_frames, is_json_lines, protocol_of
from punica_evals_tui.gateway.transports.server import ServerEndpoint, filled_headers
from punica_evals_tui.gateway.transports.statuses import Refused
from punica_evals_tui.workspace.capabilities import CapabilityConfig, HttpConfig, StreamConfig
from punica_evals_tui.workspace.connection import host_of
from punica_evals_tui.workspace.environment import Environment
from punica_evals_tui.workspace.template_faults import TemplateFault
from punica_evals_tui.workspace.templates import Template, has_syntax, variables_of
from punica_evals_tui.workspace.urls import is_legal_header

if TYPE_CHECKING:
    import httpx

    from punica_evals_tui.gateway.transports.http_client import FormFile

_WITHOUT_BODY = ("GET", "DELETE")
# As in ?filter={%22a%22:1}, where the brace stands before an escape and opens no tag.
_BRACE_BEFORE_ESCAPE = re.compile(r"\{(?=%[0-9])")
_TEMPLATE_PART = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
_EMPTY_PAYLOADS: tuple[Json, ...] = (None, "", {}, [])

_MEDIA_TYPES = ("image/", "audio/", "video/", "application/pdf", "application/zip")
_EVENT_STREAM = "text/event-stream"
_JSON_LINES = re.compile(r"nd-?json|jsonl|json-seq|stream\+json")
# Enough of a stream to tell its protocol by.
_FIRST_BYTES = 200


def shown_url(url: str) -> str:
    """Without the parts that may hold a key, or that change each time a local server starts."""
    url = url.partition("?")[0]
    return secrets.strike(url.rpartition("@")[2] if "${" in url else host_of(url) + urlsplit(url).path)


class _Filled(NamedTuple):
    """What differs from one request to the next. The URL is None where it is always the same."""

    url: str | None
    headers: dict[str, str]
    # The body, or the form's fields.
    content: Json


class _RequestTemplates:
    """The URL, the headers and the body or form, as they were written."""

    def __init__(self, config: HttpConfig, place: Place, expand: Callable[[str], str]) -> None:
        """`expand` fills each ${NAME} from the environment."""
        self._config, self._place, self._expand = config, place, expand
        source = _url_source(config)
        self._url = Template(source, self._locate, "url") if source else None
        self._content: Json = config.body if config.form is None else config.form
        self._headers = {name: self._pieces(text) for name, text in config.headers.items() if has_syntax(text)}
        self._texts = {text: self._pieces(text) for text in _texts_in(self._content)}
        # A text that is one `{{ value }}` keeps that value's type.
        for text, pieces in self._texts.items():
            if len(pieces) == 1:
                self._texts[text] = [Template(text, self._locate, "json")]

    def _locate(self, line: int) -> Place:
        return self._place

    def _pieces(self, text: str) -> list[Template | str]:
        """Each ${NAME} stays apart, so that no case can name a variable, and no variable's value is a template."""
        pieces: list[Template | str] = []
        start = 0
        for variable in secrets.VARIABLE.finditer(text):
            pieces += [Template(text[start : variable.start()], self._locate), variable[0]]
            start = variable.end()
        return [*pieces, Template(text[start:], self._locate)]

    @property
    def all(self) -> list[Template]:
        pieces = [piece for group in (*self._headers.values(), *self._texts.values()) for piece in group]
        return [template for template in (self._url, *pieces) if isinstance(template, Template)]

    @property
    def variables(self) -> set[str]:
        return {name for template in self.all for name in template.variables}

    def fill(self, payload: Json, variables: JsonObject) -> _Filled:
        """Raises TemplateFault or BadInput."""
        # Values are percent-encoded by then, so none of them can name a variable.
        url = self._expand(self._url.text(variables)) if self._url else None
        headers = {name: self._text(pieces, variables).strip() for name, pieces in self._headers.items()}
        if self._content is not None:
            return _Filled(url, headers, self._json(self._content, variables))
        return _Filled(url, headers, None if self._config.method in _WITHOUT_BODY else payload)

    def _text(self, pieces: list[Template | str], variables: JsonObject) -> str:
        texts = (self._expand(piece) if isinstance(piece, str) else piece.text(variables) for piece in pieces)
        return "".join(texts)

    def _json(self, part: Json, variables: JsonObject) -> Json:
        if isinstance(part, dict):
            return {key: self._json(value, variables) for key, value in part.items()}
        if isinstance(part, list):
            return [self._json(value, variables) for value in part]
        if not isinstance(part, str):
            return part
        match self._texts[part]:
            case [Template() as whole]:
                return whole.render(variables)
            case pieces:
                return self._text(pieces, variables)


class HttpEndpoint(DeclaredEndpoint, ServerEndpoint):
    """A service that is sent the payload, or a request that is filled from it."""

    kind = "http"
    _is_tool = False

    def __init__(self, config: CapabilityConfig, place: Place, root: Path, environment: Environment) -> None:
        super().__init__(config, place, root, environment)
        assert config.http
        self.config, self._written_at = config.http, place
        self.streams = config.http.stream is not None

    def as_tool(self) -> "HttpEndpoint":
        """The same service, within the same limits, for a model to call.

        An error in a 200 reply is the tool's answer, and a server that can't be reached costs only that sample.
        """
        tool = copy.copy(self)
        tool._is_tool = True
        return tool

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_templates"}

    @cached_property
    def _templates(self) -> _RequestTemplates:
        return _RequestTemplates(self.config, self._written_at, self._with_variables)

    def _with_variables(self, text: str) -> str:
        return secrets.expand(text, self.environment, f"'{self.id}'", self.place)

    def settings(self) -> JsonObject:
        config, query = self.config, _url_source(self.config).partition("?")[2]
        shaping: JsonObject = {
            "url": shown_url(config.url),
            "method": None if config.method == "POST" else config.method,
            # As a hash, since it may hold a key.
            "query": jsontext.digest(query) if has_syntax(query) else None,
            "headers": {name: text for name, text in config.headers.items() if has_syntax(text)} or None,
            "body": config.body,
            "form": config.form,
        }
        stream = config.stream
        shaping["stream"] = stream.model_dump(exclude_none=True) if isinstance(stream, StreamConfig) else stream
        written: JsonObject = {name: value for name, value in shaping.items() if value is not None}
        return secrets.strike(written) | super().settings()

    def verify(self) -> None:
        super().verify()
        reading_params = [template.source for template in self._templates.all if "params" in template.variables]
        for name in self.params:
            # As `params.name` or `params["name"]`, or as a part of all of them.
            use = rf"""\bparams(\.{re.escape(name)}\b|(\[|\.get\()["']{re.escape(name)}["']|\.items\(|(?![.\[\w]))"""
            if not any(re.search(use, source) for source in reading_params):
                remedy = f"Put {{{{ params.{name} }}}} in its URL, a header or its body, or remove that param."
                raise bad(f"'{self.id}' is given the param '{name}', and never sends it", remedy, self.place)
        self.server()

    def address(self) -> tuple[str, dict[str, str]]:
        config, owner, source = self.config, f"'{self.id}'", _url_source(self.config)
        if first := _TEMPLATE_PART.search(source):
            fixed = self._with_variables(source[: first.start()])
            if not re.match(r"[^/]+//[^/?]+[/?]", fixed):
                message = "the URL has a template in its host, so a case could send the headers anywhere"
                raise bad(message, "Put templates in the path or the query only.", self.place)
        content = " ".join(_texts_in([config.body, config.form]))
        secrets.refuse_redirection(config.url, config.headers | {"body": content}, self.environment, owner, self.place)
        self._with_variables(content)  # so that a missing variable is found before any call
        # A header's templates are filled for each request. Here they are left out.
        written = {name: _TEMPLATE_PART.sub("", text) for name, text in config.headers.items()}
        headers = filled_headers(written, self.environment, owner, self.place)
        if self.streams and "accept" not in map(str.lower, headers):
            headers["Accept"] = f"{_EVENT_STREAM}, */*;q=0.5"  # some services stream only when they are asked to
        return self._with_variables(_TEMPLATE_PART.sub("", source) or config.url), headers

    def _variables(self, payload: Json, params: Json, session_id: str) -> JsonObject:
        ours: JsonObject = {"sessionId": session_id, "params": params}
        if (message := _latest_user_text(payload)) is not None:
            ours["message"] = message
        return ours | variables_of(payload)

    def _before_any_call(self, payloads: list[Json]) -> tuple[list[Json], list[JsonObject]]:
        """The payloads and each one's variables. A file's hash stands in for its bytes, which need not be read."""
        *payloads, params = (with_files_as(value, _without_bytes) for value in [*payloads, self.params])
        return payloads, [self._variables(payload, params, "session") for payload in payloads]

    def problems(self, payloads: list[Json]) -> Iterator[tuple[int, Problem]]:
        """The position of each of a target's payloads that can't be sent, and why. Raises BadInput."""
        payloads, filling = self._before_any_call(payloads)
        problems = [problem for template in self._templates.all for problem in template.problems([*filling])]
        if problems:
            yield from problems
            return
        requests = set()
        for position, (payload, variables) in enumerate(zip(payloads, filling, strict=True)):
            filled = self._templates.fill(payload, variables)
            requests.add(jsontext.digest(filled))
            if name := _illegal_header(filled):
                yield position, Problem(_illegal_header_message(name), "Write {{ value | urlencode }}.")
        if len(requests) == 1 and self._loses_the_case(payloads):
            where = "the URL" if self.config.method in _WITHOUT_BODY else "the body"
            remedy = f"Put {{{{ input }}}}, with two braces, or a key of the input in {where}."
            raise bad(f"'{self.id}' would send the same request for every case", remedy, self.place)
        self._refuse_single_braces(filling)

    def tells_apart(self, one: Json, other: Json) -> bool:
        """Whether the two payloads make different requests."""
        payloads, filling = self._before_any_call([one, other])
        try:
            first, second = map(self._templates.fill, payloads, filling)
        except TemplateFault:
            return True  # the call that meets this fault fails with it
        return first != second

    def _refuse_single_braces(self, filling: list[JsonObject]) -> None:
        config = self.config
        unread = {name for variables in filling for name in variables} - self._templates.variables
        for text in _texts_in([config.url, {**config.headers}, config.body, config.form]):
            Template(text, lambda _: self._written_at).refuse_single_braces(unread, "Write it with two braces.")

    def _loses_the_case(self, payloads: list[Json]) -> bool:
        """Given that all of them make the same request."""
        if any(payload != payloads[0] for payload in payloads):
            return True
        config = self.config
        if payloads[0] in _EMPTY_PAYLOADS:
            return False
        if config.body is None and config.form is None and config.method not in _WITHOUT_BODY:
            return False
        return not self._templates.variables & {"message", *variables_of(payloads[0])}

    async def attempt(self, payload: Json, context: CallContext) -> Json:
        server = self.server()
        try:
            request = self._request(payload, context)
        except TemplateFault as fault:
            raise CallError(f"{fault.message} ({self.place})") from None
        except BadInput as error:
            raise CallError(str(error), fatal=True) from None
        try:
            response = await server.open(request, context.session)
            if self.streams:
                return await self.read_stream(response, self._new_reader(), context)
            return await self._read_whole(response)
        except Refused as refusal:
            # Where the URL names a record, "not found" is about that one call.
            if refusal.status == 404 and _url_source(self.config):
                refusal.suspect = False
            raise
        except CallError as error:
            if self._is_tool and error.unavailable:
                error.fatal = False
            raise

    def _request(self, payload: Json, context: CallContext) -> "httpx.Request":
        files = {file: data_url(file, self.root) for file in attachments_in([payload, self.params])}
        payload, params = with_files_as(payload, files.__getitem__), with_files_as(self.params, files.__getitem__)
        # A target has given its sample a session by now. A check, or a call by itself, has none.
        context.session.id = context.session.id or str(uuid.uuid4())
        filled = self._templates.fill(payload, self._variables(payload, params, context.session.id))
        if name := _illegal_header(filled):
            raise CallError(_illegal_header_message(name))
        config, server = self.config, self.server()
        url = server.at(filled.url) if filled.url else None
        if config.form is not None:
            fields, parts = self._form(object_or_empty(filled.content), files)
            return server.request(config.method, url, headers=filled.headers, form=fields, files=parts)
        text: str | None = jsontext.dumps(filled.content)
        if config.body is None and config.method in _WITHOUT_BODY:
            text = None
        elif isinstance(filled.content, str) and config.content_type and "json" not in config.content_type:
            text = filled.content.encode(errors="replace").decode()
        return server.request(config.method, url, headers=filled.headers, text=text)

    def _form(self, content: JsonObject, files: dict[Attachment, str]) -> tuple[dict[str, list[str]], list["FormFile"]]:
        """Its text fields and its files. A list is that field several times."""
        by_data_url = {url: file for file, url in files.items()}
        fields: dict[str, list[str]] = {}
        parts: list[FormFile] = []
        for name, given in content.items():
            for value in given if isinstance(given, list) else [given]:
                text = "" if value is None else jsontext.as_text(value)
                if file := by_data_url.get(text):
                    parts.append((name, (Path(file.name).name, file.read(self.root), file.media_type)))
                else:
                    # A lone surrogate has no place in a form.
                    fields.setdefault(name, []).append(text.encode(errors="replace").decode())
        return fields, parts

    def _new_reader(self) -> StreamReader:
        stream = self.config.stream
        if isinstance(stream, StreamConfig):
            return CustomStream(stream.text, stream.event, stream.end)
        assert stream
        return PROTOCOLS[stream]()

    async def _read_whole(self, response: "httpx.Response") -> Json:
        """A stream stops the run, as its frames must never be scored. A model may read a tool's JSON lines."""
        content_type = response.headers.get("content-type", "").lower()
        if response.is_success and _EVENT_STREAM in content_type:
            raise self._needs_stream((await self.server().read(response, enough=_FIRST_BYTES)).text)
        reply = await self.server().read(response)
        if self._is_tool and response.is_success:
            return jsontext.json_or_text(reply.text)
        body = self.body_of(reply)
        if _JSON_LINES.search(content_type) or is_frames(reply.text) or is_json_lines(reply.text):
            raise self._needs_stream(reply.text)
        if content_type.startswith(_MEDIA_TYPES):
            raise CallError(f"the reply is {content_type}, and only text or JSON can be checked")
        if "json" in content_type and isinstance(body, str) and reply.text.lstrip().startswith(("{", "[")):
            raise CallError(f"the reply says that it is JSON, and is broken or cut off: {clip(body)}")
        return body

    def _needs_stream(self, text: str) -> CallError:
        protocol = protocol_of(text)
        line = f"`stream: {protocol}`" if protocol else "`stream: {text: PATH}` (. for an event's whole data)"
        message = f"'{self.id}' answers with a stream: add {line} under `http` ({self.place}). It begins: {text[:150]}"
        return CallError(message, fatal=True)


def _url_source(config: HttpConfig) -> str:
    """Empty where the URL is the same for every payload."""
    escaped = _BRACE_BEFORE_ESCAPE.sub("%7B", config.url)
    return escaped if has_syntax(escaped) else ""


def _texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _latest_user_text(payload: Json) -> str | None:
    """Of a turn, of a conversation, or of a case whose input is text."""
    if isinstance(payload, str):
        return payload
    entries = payload.get("messages") if isinstance(payload, dict) else payload
    if not is_message_list(entries):
        return None
    return next((Message.from_json(entry).text for entry in reversed(entries) if entry["role"] == "user"), None)


def _without_bytes(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{file.sha256}"


def _illegal_header(filled: _Filled) -> str | None:
    return next((name for name, value in filled.headers.items() if not is_legal_header(name, value)), None)


def _illegal_header_message(name: str) -> str:
    return f"the header '{name}' is filled with a line break or a letter outside ASCII, which HTTP forbids"
