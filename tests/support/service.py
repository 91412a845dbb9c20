"""A user's own service on loopback, which takes any body and can stream its reply."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)


@dataclass
class Sent:
    """`chunks` holds bytes to send, and seconds to wait between them. `cut` drops the connection after them."""

    chunks: object
    headers: dict = field(default_factory=dict)
    status: int = 200
    cut: bool = False


def as_json(value, status=200, **headers):
    return Sent([json.dumps(value).encode()], {"Content-Type": "application/json", **headers}, status)


def events(*chunks, **options):
    return Sent(chunks, {"Content-Type": "text/event-stream"}, **options)


class Service:
    """Answers "ok", unless `answer` is set to a Sent or to a function of the request."""

    def __init__(self):
        self.answer = as_json("ok")
        self.received = []
        service = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                with suppress(OSError):
                    service._serve(self)

            do_GET = do_DELETE = do_POST

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}/ask"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def _serve(self, handler):
        data = handler.rfile.read(int(handler.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in handler.headers.items()}
        self.received.append(request := Received(handler.command, handler.path, headers, data))
        sent = self.answer(request) if callable(self.answer) else self.answer
        handler.send_response(sent.status)
        for name, value in {"Transfer-Encoding": "chunked", **sent.headers}.items():
            handler.send_header(name, value)
        handler.end_headers()
        for chunk in sent.chunks:
            if isinstance(chunk, bytes):
                handler.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            else:
                time.sleep(chunk)
        if sent.cut:
            handler.close_connection = True
        else:
            handler.wfile.write(b"0\r\n\r\n")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
