"""Reads one streamed answer with OpenAI's SDK, and prints its length."""

import asyncio
import sys

from openai import AsyncOpenAI


async def main():
    client = AsyncOpenAI(base_url=sys.argv[1], api_key="none")
    stream = await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "q"}], stream=True)
    print(len("".join([chunk.choices[0].delta.content or "" async for chunk in stream])))


asyncio.run(main())
