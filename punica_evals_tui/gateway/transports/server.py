"""What every endpoint behind HTTP shares: posting JSON, and reading a refusal."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, Callee, CallError, too_large
from punica_evals_tui.gateway.transports.statuses import error_in, failure
from punica_evals_tui.workspace.environment import Environment

if TYPE_CHECKING:
    import httpx

    from punica_evals_tui.gateway.streams import StreamReader
    from punica_evals_tui.gateway.transports.http_client import Response, Server


def filled_headers(
    templates: dict[str, str], environment: Environment, owner: str, place: Place | None
) -> dict[str, str]:
    """With ${NAME} read from the environment. The value of a header that is named like a key becomes a secret."""
    headers = {}
    for name, template in templates.items():
        secret = bool(secrets.SECRET_NAME.search(name))
        headers[name] = secrets.expand(template, environment, owner, place, secret=secret).strip()
        if secret:
            secrets.register(headers[name].rpartition(" ")[2])
    return headers


class ServerEndpoint(Callee, ABC):
    """The part of an endpoint whose calls are HTTP requests."""

    is_server = True
    _server: "Server | None" = None

    @abstractmethod
    def address(self) -> tuple[str, dict[str, str]]:
        """The URL and headers, with the environment filled in. Raises BadInput."""

    def verify(self) -> None:
        self.server()

    def host(self) -> str:
        return self.server().host

    def server(self) -> "Server":
        if self._server is None:
            from punica_evals_tui.gateway.transports.http_client import Server

            self._server = Server(*self.address(), self.place)
        return self._server

    async def post(self, payload: Json) -> Json:
        """The body of the reply. Raises Refused where the server answers with an error."""
        return self.body_of(await self.server().send(jsontext.dumps(payload)))

    async def post_streamed(self, payload: Json, reader: "StreamReader", context: CallContext) -> JsonObject:
        """The whole reply that `reader` makes of the stream. Raises as `post` does."""
        server = self.server()
        response = await server.open(server.request("POST", text=jsontext.dumps(payload)))
        return await self.read_stream(response, reader, context)

    async def read_stream(self, response: "httpx.Response", reader: "StreamReader", context: CallContext) -> JsonObject:
        from punica_evals_tui.gateway.streams import StreamFault

        server = self.server()
        if not response.is_success:
            self.body_of(await server.read(response))

        def take(chunk: bytes) -> None:
            reader.feed(chunk)
            if reader.has_output:
                context.note_first_token()

        try:
            await server.read_chunks(response, take, limits.STREAM_BYTES)
            reply = reader.finish()
        except StreamFault as fault:
            if self.is_model and fault.error:
                raise failure(200, {}, {"error": fault.error}, server.host, from_model=True) from None
            raise CallError(str(fault), retry=True) from None
        if jsontext.exceeds_bytes(reply, limits.ANSWER_BYTES):
            raise too_large()
        return reply

    def body_of(self, response: "Response") -> Json:
        body = jsontext.json_or_text(response.text)
        if 200 <= response.status < 300 and not (isinstance(body, dict) and error_in(body)):
            return body
        raise failure(response.status, response.headers, body, self.server().host, from_model=self.is_model)

    async def close(self) -> None:
        if self._server is not None:
            await self._server.close()
            self._server = None
