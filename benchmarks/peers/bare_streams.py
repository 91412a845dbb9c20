"""Reads CALLS streams with httpx, IN_FLIGHT at a time, and prints the 95th percentile of the first token, in ms."""

import asyncio
import sys
import time

import httpx
from httpx_aiohttp import AiohttpTransport

url, calls, in_flight = f"{sys.argv[1]}/chat/completions", int(sys.argv[2]), int(sys.argv[3])
first_tokens = []


async def work(client, numbers):
    for _ in numbers:
        started, first = time.perf_counter(), None
        async with client.stream("POST", url, json={"model": "m", "stream": True}) as response:
            async for line in response.aiter_lines():
                if first is None and '"order' in line:
                    first = time.perf_counter() - started
        first_tokens.append(first * 1000)


async def main():
    numbers = iter(range(calls))
    async with httpx.AsyncClient(transport=AiohttpTransport(limits=httpx.Limits(max_connections=None))) as client:
        await asyncio.gather(*(work(client, numbers) for _ in range(in_flight)))


asyncio.run(main())
print(sorted(first_tokens)[int(len(first_tokens) * 0.95)])
