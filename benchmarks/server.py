"""A model server that costs almost nothing: it echoes the question after a fixed wait.

Prints its address. GET /stats gives the calls so far, and the time from the first to the last reply.
"""

import asyncio
import json
import random
import sys
import time

_LIFETIME_SECONDS = 4 * 3600


class Counters:
    calls = 0
    first = last = 0.0


class Connection(asyncio.Protocol):
    def __init__(self, latency: float, failing: float, answer_bytes: float) -> None:
        self.latency, self.failing, self.buffer = latency, failing, b""
        self.answer_bytes = int(answer_bytes)

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.buffer += data
        head, gap, rest = self.buffer.partition(b"\r\n\r\n")
        length = int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0)
        if not gap or len(rest) < length:
            return
        self.buffer = rest[length:]
        if head.startswith(b"GET"):
            self.send(200, {"calls": Counters.calls, "span": Counters.last - Counters.first})
            return
        Counters.calls += 1
        Counters.first = Counters.first or time.monotonic()
        fault = random.choice([429, 500, "drop", "slow"]) if random.random() < self.failing else None
        delay = self.latency + 3 * (fault == "slow")
        asyncio.get_running_loop().call_later(delay, self.answer, json.loads(rest[:length]), fault)

    def answer(self, request, fault):
        if fault == "drop":
            self.transport.abort()
        elif fault in (429, 500):
            self.send(fault, {"error": {"message": "try again"}})
        else:
            text = f"You asked: {request['messages'][-1]['content']}".ljust(self.answer_bytes, ".")
            message = {"role": "assistant", "content": text}
            usage = {"prompt_tokens": 12, "completion_tokens": 14, "total_tokens": 26}
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            head = {"id": "1", "object": "chat.completion", "created": 0, "model": request["model"]}
            self.send(200, {**head, "choices": choices, "usage": usage})
        Counters.last = time.monotonic()

    def send(self, status, body):
        data = json.dumps(body).encode()
        head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
        if not self.transport.is_closing():
            self.transport.write(head.encode() + data)


async def main(latency: float, failing: float, answer_bytes: float = 0) -> None:
    random.seed(0)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(latency, failing, answer_bytes), "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await asyncio.sleep(_LIFETIME_SECONDS)


if __name__ == "__main__":
    asyncio.run(main(*map(float, sys.argv[1:])))
