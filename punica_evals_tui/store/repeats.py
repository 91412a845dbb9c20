"""What would repeat in a record is stored once, in the table `texts`, and referred to by its hash.

That is any long text, such as a picture's data URL, and the start of a conversation, which an agent returns anew
at each turn.
"""

import json
from collections.abc import Callable

from punica_evals_tui.datatypes.cases import answer_hash
from punica_evals_tui.datatypes.json_values import Json, list_or_empty
from punica_evals_tui.datatypes.jsontext import dumps

# Rows for the table `texts`: an id, and a value's JSON.
Texts = list[tuple[int, str]]
TextOf = Callable[[int], str]

# {_SAME: id} is the value stored under that id.
_SAME = "$punica.same"
# {_AFTER: id, "items": [...]} is the list stored under that id, followed by these items.
_AFTER = "$punica.after"
_LONG_TEXT = 2000
# A conversation is stored in pieces of this many messages, each of which names the piece before it.
_PIECE = 8


def put(value: Json, texts: Texts) -> int:
    text = dumps(value)
    text_id = answer_hash(text)
    texts.append((text_id, text))
    return text_id


def shortened(value: Json, texts: Texts) -> str:
    """The value's JSON, with the parts that may repeat moved to `texts`."""
    text = dumps(value)
    if len(text) < _LONG_TEXT and not _has_references(text):
        return text
    return dumps(_with_references(value, texts))


def restored(text: str, text_of: TextOf) -> Json:
    value: Json = json.loads(text)
    return _without_references(value, text_of) if _has_references(text) else value


def _has_references(text: str) -> bool:
    return '"$punica.' in text


def _with_references(value: Json, texts: Texts) -> Json:
    if isinstance(value, str) and len(value) >= _LONG_TEXT:
        return {_SAME: put(value, texts)}
    if isinstance(value, dict):
        if _SAME in value or _AFTER in value:  # someone's own key, which must not be read as a reference
            return {_SAME: put(value, texts)}
        return {key: _with_references(item, texts) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [_with_references(item, texts) for item in value]
    if not (items and isinstance(value[-1], dict)):
        return items
    so_far: Json = items[:_PIECE]
    for start in range(_PIECE, len(items), _PIECE):
        so_far = {_AFTER: put(so_far, texts), "items": items[start : start + _PIECE]}
    return so_far


def _without_references(value: Json, text_of: TextOf) -> Json:
    if isinstance(value, list):
        return [_without_references(item, text_of) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(text_id := value.get(_SAME), int):
        same: Json = json.loads(text_of(text_id))
        return same
    if _AFTER not in value:
        return {key: _without_references(item, text_of) for key, item in value.items()}
    pieces: list[list[Json]] = []
    while isinstance(value, dict) and isinstance(text_id := value.get(_AFTER), int):
        pieces.append(list_or_empty(value["items"]))
        value = json.loads(text_of(text_id))
    pieces.append(list_or_empty(value))
    return [_without_references(item, text_of) for piece in reversed(pieces) for item in piece]
