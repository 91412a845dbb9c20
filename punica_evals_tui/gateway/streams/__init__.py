"""Streamed replies: bytes go in as they arrive, and one whole reply comes out. No I/O."""

from punica_evals_tui.gateway.streams.custom import CustomStream as CustomStream
from punica_evals_tui.gateway.streams.events import StreamFault as StreamFault
from punica_evals_tui.gateway.streams.events import StreamReader as StreamReader
from punica_evals_tui.gateway.streams.vendors import AnthropicStream, ChatStream, ResponsesStream
from punica_evals_tui.gateway.streams.vercel import VercelStream

# By the name that `stream` gives. Each reply needs a new reader.
PROTOCOLS: dict[str, type[StreamReader]] = {
    "openai": ChatStream,
    "responses": ResponsesStream,
    "anthropic": AnthropicStream,
    "vercel": VercelStream,
}
