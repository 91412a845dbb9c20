"""A model server on loopback, whose replies a test scripts."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict
    body: object
    at: float
    method: str = "POST"

    @property
    def question(self):
        return self.body["messages"][-1]["content"]


@dataclass
class Reply:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    drop: bool = False
    drip: bool = False


def say(content, finish="stop", model=None, delay=0, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    body = {"model": model, "choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}
    return Reply(body, delay=delay)


def refuse(status, message="no", headers=None, **error):
    return Reply({"error": {"message": message, **error}}, status, headers or {})


class Server:
    """Echoes the last message, unless `answer` is set to a text, a Reply or a function of the request."""

    def __init__(self, tls=None):
        self.answer = lambda request: request.question
        self.requests = []
        # What GET /v1/models lists. That request is not kept in `requests`.
        self.models = ["m"]
        self.peak = self._in_flight = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                with suppress(OSError):
                    owner._serve(self)

            do_GET = do_PUT = do_PATCH = do_DELETE = do_CONNECT = do_POST

            def log_message(self, *_):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, *_):
                pass

        self._http = Listener(("127.0.0.1", 0), Handler)
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.origin = f"http{'s' if tls else ''}://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def in_turn(self, *replies):
        """The nth request gets the nth reply; the last one repeats."""
        queue = list(replies)
        self.answer = lambda _: queue.pop(0) if len(queue) > 1 else queue[0]

    def _serve(self, handler):
        data = handler.rfile.read(int(handler.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in handler.headers.items()}
        request = Request(handler.path, headers, json.loads(data) if data else None, time.monotonic(), handler.command)
        with self._lock:
            if request.path.endswith("/v1/models"):
                reply = Reply({"data": [{"id": name} for name in self.models]})
            else:
                self.requests.append(request)
                reply = self.answer(request) if callable(self.answer) else self.answer
            self._in_flight += 1
            self.peak = max(self.peak, self._in_flight)
        reply = reply if isinstance(reply, Reply) else say(reply)
        self._closing.wait(reply.delay)
        with self._lock:
            self._in_flight -= 1
        if reply.drop:
            handler.close_connection = True
            return
        payload = reply.body if isinstance(reply.body, str | bytes) else json.dumps(reply.body)
        payload = payload.encode() if isinstance(payload, str) else payload
        handler.send_response(reply.status)
        for name, value in {"Content-Length": 10**6 if reply.drip else len(payload), **reply.headers}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        while reply.drip and not self._closing.wait(0.05):
            handler.wfile.write(b" ")
        handler.wfile.write(payload)

    def close(self):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
