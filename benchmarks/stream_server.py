"""A model server that streams: CHUNKS pieces of text, the first after WAIT seconds and then one every GAP."""

import asyncio
import json
import sys
from contextlib import suppress

_LIFETIME_SECONDS = 1800
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def _framed(data):
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def _chunk(delta, finish_reason=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    head = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    return _framed(json.dumps({**head, "choices": choices}))


async def main(chunks, wait, gap):
    piece, ending = _chunk({"content": "order "}), _chunk({}, "stop") + _framed("[DONE]") + b"0\r\n\r\n"

    async def serve(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0]))
                writer.write(_HEAD + _chunk({"role": "assistant", "content": ""}))
                await asyncio.sleep(wait)
                for _ in range(int(chunks)):
                    writer.write(piece)
                    await (asyncio.sleep(gap) if gap else writer.drain())
                writer.write(ending)

    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await asyncio.sleep(_LIFETIME_SECONDS)


if __name__ == "__main__":
    asyncio.run(main(*map(float, sys.argv[1:])))
