"""promptfoo's HTTP provider as the keys of an `http` capability."""

import re
from urllib.parse import quote

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.importing.promptfoo.adapter.adapter import printed
from punica_evals_tui.importing.promptfoo.config import FILE, Node
from punica_evals_tui.importing.promptfoo.variables import Variables

_KEYS = ("url", "method", "headers", "body", "queryParams", "auth", "request", "useHttps")
_CODE_KEYS = ("transformRequest", "transformResponse", "responseParser")
_REFUSED_KEYS = ("session", "signatureAuth", "tls", "multipart", "tools")
_RAW_REQUEST = re.compile(r"([A-Z]+) (.+?) HTTP/[0-9.]+\n((?:[\w-]+:.*\n)+)(?:\n((?s:.*)))?")
_TEMPLATE_OR_VARIABLE = re.compile(r"(\{\{.*?\}\}|\{%.*?%\}|\$\{\w+\})")


def read_http(provider_id: str, config: Node, variables: Variables) -> JsonObject:
    """With promptfoo's templates still in them. The `body` is text where it is JSON only once it is filled."""
    variables.project.only_keys(config, (*_KEYS, *_CODE_KEYS), _REFUSED_KEYS)
    if config["request"].value:
        config = _from_raw_request(provider_id, config, variables)
    config = _with_auth(config)
    url = variables.url(
        config["url"].text() if config["url"].value or "://" not in provider_id else provider_id, config
    )
    for name, value in object_or_empty(variables.without_keys(config["queryParams"])).items():
        url += f"{'&' if '?' in url else '?'}{quote(name)}={_quoted_around_templates(printed(value))}"
    http: JsonObject = {"url": url, "method": str(config["method"].value or "GET").upper()}
    headers = object_or_empty(variables.without_keys(config["headers"]))
    content_type = next((str(headers.pop(name)) for name in list(headers) if name.lower() == "content-type"), None)
    if headers:
        http["headers"] = headers
    if config["body"].value is not None and http["method"] != "GET":
        http["body"] = _body(config["body"], content_type, variables)
    return http


def _body(body: Node, content_type: str | None, variables: Variables) -> Json:
    if str(body.value).startswith(FILE):
        body = variables.project.loaded(body)
    # Without the header, promptfoo sends a text as a form.
    is_json = "json" in content_type.lower() if content_type else not isinstance(body.value, str)
    if isinstance(body.value, str):
        body = body.holding(jsontext.json_or_text(body.value))
    if not is_json or (isinstance(body.value, str) and not body.value.lstrip().startswith(("{", "["))):
        raise body.unsupported("this body is not sent as JSON")
    return variables.json_text(body.value, body) if isinstance(body.value, str) else variables.without_keys(body)


def _quoted_around_templates(value: str) -> str:
    """What a template gives is quoted when it is filled."""
    pieces = _TEMPLATE_OR_VARIABLE.split(value)
    return "".join(piece if _TEMPLATE_OR_VARIABLE.fullmatch(piece) else quote(piece, safe="") for piece in pieces)


def _with_auth(config: Node) -> Node:
    """With `auth` as the header or the parameter that it stands for."""
    auth = config["auth"]
    if not auth.keys:
        return config
    if auth["type"].value == "bearer":
        part, name, value = "headers", "Authorization", f"Bearer {auth['token'].text()}"
    elif auth["type"].value == "api_key":
        part = "queryParams" if auth["placement"].value == "query" else "headers"
        name, value = auth["keyName"].text(), auth["value"].text()
    else:
        raise auth.unsupported(f"`auth` of the type {auth['type'].value} has no counterpart here")
    return config.holding(config.mapping() | {part: config[part].mapping() | {name: value}})


def _from_raw_request(provider_id: str, config: Node, variables: Variables) -> Node:
    """With `request` as the keys that say the same."""
    request = config["request"]
    text = request.text()
    if text.startswith(FILE):
        text = variables.project.files(request)[0].read_text(limits.PROMPT_BYTES)
    parts = _RAW_REQUEST.fullmatch(text.replace("\r\n", "\n").strip() + "\n")
    if not parts or config["transformRequest"].value:
        raise request.unsupported("this is no plain HTTP request")
    method, path, header_lines, body = parts.groups()
    pairs = [line.split(":", 1) for line in header_lines.splitlines()]
    headers: JsonObject = {name.lower(): value.strip() for name, value in pairs if name.lower() != "content-length"}
    is_secure = str(config["url"].value or provider_id).startswith("https") or config["useHttps"].value
    origin = f"{'https' if is_secure else 'http'}://{headers.pop('host', '')}"
    url = path if path.startswith("http") else origin + path
    return config.holding(config.mapping() | {"url": url, "method": method, "headers": headers, "body": body})
