"""The vision starter's pictures: one coloured shape each, on white."""

import struct
import zlib

_SIZE = 128
_RADIUS = 44
_WHITE = bytes((255, 255, 255))
# Numbered, so that no file's name gives the answer away.
_PICTURES = [
    ("circle", (220, 20, 20)),
    ("square", (20, 60, 220)),
    ("circle", (20, 160, 40)),
    ("square", (250, 225, 0)),
    ("circle", (130, 30, 170)),
    ("square", (0, 0, 0)),
]


def starter_pictures() -> dict[str, bytes]:
    return {
        f".punica/pictures/{number}.png": _png(shape, bytes(colour))
        for number, (shape, colour) in enumerate(_PICTURES, 1)
    }


def _is_inside(shape: str, x: int, y: int) -> bool:
    """`x` and `y` count from the middle."""
    return x * x + y * y <= _RADIUS**2 if shape == "circle" else max(abs(x), abs(y)) <= _RADIUS


def _png(shape: str, colour: bytes) -> bytes:
    steps = range(-_SIZE // 2, _SIZE // 2)
    # Each row starts with its filter, which is none.
    rows = (b"\0" + b"".join(colour if _is_inside(shape, x, y) else _WHITE for x in steps) for y in steps)
    header = struct.pack(">IIBBBBB", _SIZE, _SIZE, 8, 2, 0, 0, 0)  # 8 bits for each of red, green and blue
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(b"".join(rows))), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)) for kind, data in chunks
    )
