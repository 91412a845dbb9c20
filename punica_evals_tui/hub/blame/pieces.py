"""The difference between two targets, cut into pieces that can each be undone alone."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, without_nulls
from punica_evals_tui.datatypes.results import Change
from punica_evals_tui.hub.changes import FILES_READ, Settings, is_hidden, target_changes
from punica_evals_tui.workspace.instructions import PROMPT_MESSAGES

PROMPTS = ("systemPrompt", "userPrompt")
# One model is reached in one way, so these are undone with it.
MODEL_SETTINGS = ("model", "provider", "server", "api", "extraBody")
# We have only a hash or an address of these, and can't bring back what stood behind it.
_CODE = ("kind", "id", "python", "code", "imports", "interpreter", "package", "command", "dependsOn", FILES_READ)

_TAG = re.compile(r"\{\{.*?\}\}|\{# .*?#\}|\{%[-+]?\s*(\w+).*?%\}", re.DOTALL)
_OPENING_TAGS = ("if", "for", "macro", "call", "filter", "with", "raw", "block")
# Two lines this alike are one line that was edited.
_ALIKE = 0.5
# Past this many pairs of lines, they are not compared with each other.
_MOST_PAIRS = 2500


@dataclass(frozen=True)
class Piece:
    """One change: a setting, a model, a tool, a param, or a prompt's line or sentence. None is "not there"."""

    field: str
    before: Json
    after: Json
    # For a prompt: the line of today's text at which it stands.
    line: int | None = None


class _Setting(NamedTuple):
    """The pieces of one setting, and how to make its value with some of them undone, by their place in `pieces`."""

    pieces: list[Piece]
    undo: Callable[[Collection[int]], JsonObject]


class Pieces:
    """Every piece between a baseline's target and a run's. With all undone, the run's target is the baseline's."""

    def __init__(self, before: Settings, after: Settings, can_undo: Callable[[JsonObject], bool]) -> None:
        """`can_undo` says whether a target can be made with those settings."""
        self._after = after
        self._settings: list[_Setting] = []
        for setting in _settings(before, after):
            undone = without_nulls({**after, **setting.undo(range(len(setting.pieces)))})
            if setting.pieces and can_undo(undone):
                self._settings.append(setting)
        self.all = [piece for setting in self._settings for piece in setting.pieces]
        # What still differs once every piece is undone, such as code.
        self.left: list[Change] = target_changes(before, self.undone(range(len(self.all))))

    def undone(self, numbers: Collection[int]) -> JsonObject:
        """The run's settings, with the pieces of those numbers as the baseline had them."""
        settings, start = dict(self._after), 0
        for setting in self._settings:
            own = {number - start for number in numbers if 0 <= number - start < len(setting.pieces)}
            settings |= setting.undo(own) if own else {}
            start += len(setting.pieces)
        return without_nulls(settings)


def _settings(before: Settings, after: Settings) -> Iterator[_Setting]:
    if before.get("kind") != after.get("kind"):
        return
    is_model = after.get("kind") == "instructionClass"
    other_model = any(before.get(name) != after.get(name) for name in ("model", "provider", "server"))
    if is_model and other_model:
        yield _model(before, after)
    for name in {**after, **before}:
        old, new = before.get(name), after.get(name)
        if old == new or name in _CODE or is_hidden(old) or (other_model and name in MODEL_SETTINGS):
            continue
        if name in PROMPTS:
            yield _prompt(name, old, new)
        elif name == PROMPT_MESSAGES and _have_the_same_outline(old, new):
            yield _messages(list_or_empty(old), list_or_empty(new))
        elif name == "params":
            yield _params(object_or_empty(old), object_or_empty(new))
        elif name == "tools":
            yield _tools(before, after)
        elif name != "toolSources":
            yield _whole(Piece(name, old, new), {name: old})


def _whole(piece: Piece, as_before: JsonObject) -> _Setting:
    return _Setting([piece], lambda _: as_before)


def _model(before: Settings, after: Settings) -> _Setting:
    def name(settings: Settings) -> Json:
        if before.get("model") != after.get("model"):
            return settings.get("model")
        return f"{settings.get('model')} at {settings.get('server') or settings.get('provider')}"

    return _whole(Piece("model", name(before), name(after)), {key: before.get(key) for key in MODEL_SETTINGS})


def _params(old: JsonObject, new: JsonObject) -> _Setting:
    names = [name for name in new | old if (name in old, old.get(name)) != (name in new, new.get(name))]

    def undo(numbers: Collection[int]) -> JsonObject:
        return {"params": _mixed(old, new, {names[number] for number in numbers}) or None}

    return _Setting([Piece(f"params.{name}", old.get(name), new.get(name)) for name in names], undo)


def _mixed(old: JsonObject, new: JsonObject, undone: Collection[str]) -> JsonObject:
    """`new`, with the entries in `undone` as `old` has them, or lacks them."""
    sources = {name: old if name in undone else new for name in new | old}
    return {name: source[name] for name, source in sources.items() if name in source}


def _tools(before: Settings, after: Settings) -> _Setting:
    old, new = _tools_by_name(before), _tools_by_name(after)
    names = [name for name in new | old if old.get(name) != new.get(name)]
    pieces = [Piece(f"tools.{name}", old.get(name), new.get(name)) for name in names]
    order_before, order_now = [name for name in old if name in new], [name for name in new if name in old]
    if order_before != order_now:
        pieces.append(Piece("tools", [*order_before], [*order_now]))

    def undo(numbers: Collection[int]) -> JsonObject:
        tools = _mixed(old, new, {names[number] for number in numbers if number < len(names)})
        keeps_old_order = order_before == order_now or len(names) in numbers
        order = _merged_order(list(old), list(new)) if keeps_old_order else _merged_order(list(new), list(old))
        undone: JsonObject = {"tools": [tools[name] for name in order if name in tools] or None}
        # The code behind a tool stays today's. Only which tools have any changes with the list.
        old_sources, new_sources = (object_or_empty(side.get("toolSources")) for side in (before, after))
        in_use = {str(tool.get("capability") or tool.get("mcp")) for tool in map(object_or_empty, tools.values())}
        sources = (old_sources | new_sources).items()
        in_both = old_sources.keys() & new_sources.keys()
        undone["toolSources"] = {name: code for name, code in sources if name in in_use | in_both} or None
        return undone

    return _Setting(pieces, undo)


def _tools_by_name(settings: Settings) -> JsonObject:
    tools = map(object_or_empty, list_or_empty(settings.get("tools")))
    return {str(tool.get("name") or tool.get("capability") or tool.get("mcp")): tool for tool in tools}


def _merged_order(first: list[str], second: list[str]) -> list[str]:
    """`first`, with each name that only `second` has put in behind the one that it follows there."""
    merged = list(first)
    for place, name in enumerate(second):
        if name not in merged:
            merged.insert(merged.index(second[place - 1]) + 1 if place else 0, name)
    return merged


def _prompt(name: str, old: Json, new: Json) -> _Setting:
    edit = _TextEdit(name, str(old or ""), str(new or ""))
    return _Setting(edit.pieces, lambda numbers: {name: edit.undone(numbers) or None})


def _have_the_same_outline(old: Json, new: Json) -> bool:
    """Whether two lists of messages differ in nothing but their texts."""

    def outline(messages: Json) -> list[JsonObject]:
        listed = map(object_or_empty, list_or_empty(messages))
        return [message | {"content": ""} if isinstance(message.get("content"), str) else message for message in listed]

    return outline(old) == outline(new)


def _messages(old: list[Json], new: list[Json]) -> _Setting:
    messages = [object_or_empty(message) for message in new]
    edits = {
        index: _TextEdit(f"{PROMPT_MESSAGES}.{index}", str(object_or_empty(was)["content"]), str(now["content"]))
        for index, (was, now) in enumerate(zip(old, messages, strict=True))
        if was != now
    }
    # For each piece: its message, and its number within that.
    places = [(index, number) for index, edit in edits.items() for number in range(len(edit.pieces))]

    def undo(numbers: Collection[int]) -> JsonObject:
        chosen, undone = [places[number] for number in numbers], list(new)
        for index, edit in edits.items():
            own = {number for message, number in chosen if message == index}
            undone[index] = messages[index] | {"content": edit.undone(own)}
        return {PROMPT_MESSAGES: undone}

    return _Setting([piece for edit in edits.values() for piece in edit.pieces], undo)


class _Row(NamedTuple):
    """A line or a sentence, as each text has it. None where one lacks it."""

    old: str | None
    new: str | None


class _TextEdit:
    """The edit from one prompt to another, line by line. Where each is one paragraph, sentence by sentence."""

    def __init__(self, name: str, old: str, new: str) -> None:
        # A file's last line break is no line of its own.
        self._end = "\n" if all(text.endswith("\n") for text in (old, new) if text) else ""
        old, new = old.removesuffix(self._end), new.removesuffix(self._end)
        if "\n" in old.strip() or "\n" in new.strip():
            self._joint, boundary = "\n", "\n"
        elif re.search("[。！？]", old + new):
            self._joint, boundary = "", "(?<=[。！？])(?=.)"
        else:
            self._joint, boundary = " ", "(?<=[.!?]) "
        self._rows = list(_aligned(*(re.split(boundary, text) if text else [] for text in (old, new))))
        self._groups = self._grouped()
        self.pieces = [self._piece(name, group) for group in self._groups]

    def undone(self, numbers: Collection[int]) -> str:
        as_before = {row for number in numbers for row in self._groups[number]}
        parts = (row.old if index in as_before else row.new for index, row in enumerate(self._rows))
        text = self._joined(parts)
        return "" if text is None else text + self._end

    def _joined(self, parts: Iterator[str | None]) -> str | None:
        present = [part for part in parts if part is not None]
        return self._joint.join(present) if present else None

    def _piece(self, name: str, group: list[int]) -> Piece:
        rows = [self._rows[index] for index in group]
        lines_above = sum(row.new is not None for row in self._rows[: group[0]]) if self._joint == "\n" else 0
        return Piece(
            name, self._joined(row.old for row in rows), self._joined(row.new for row in rows), lines_above + 1
        )

    def _grouped(self) -> list[list[int]]:
        """The changed rows, each alone. But where a block's tags changed, all that changed in it is one piece."""
        changed = {index for index, row in enumerate(self._rows) if row.old != row.new}
        blocks = [*self._blocks([row.old for row in self._rows]), *self._blocks([row.new for row in self._rows])]
        # A tag that both texts have ties a block of the old text to one of the new.
        edited = [tags for tags in _merged(blocks) if tags & changed]
        in_blocks = [changed.intersection(range(min(tags), max(tags) + 1)) for tags in edited]
        alone = changed.difference(*in_blocks)
        return sorted([sorted(rows) for rows in _merged(in_blocks)] + [[row] for row in alone])

    def _blocks(self, parts: list[str | None]) -> Iterator[set[int]]:
        """For each block of a template, the rows of its tags. Any other tag counts as a block by itself."""
        text, row_at = "", list[int]()
        for index, part in enumerate(parts):
            if part is not None:
                text += part + self._joint
                row_at += [index] * len(part + self._joint)
        open_blocks: list[set[int]] = []
        for tag in _TAG.finditer(text):
            rows, word = set(row_at[tag.start() : tag.end()]), tag[1] or ""
            if word in _OPENING_TAGS or (word == "set" and "=" not in tag[0]):
                open_blocks.append(rows)
            elif open_blocks and (word in ("else", "elif") or word.startswith("end")):
                open_blocks[-1] |= rows
                if word.startswith("end"):
                    yield open_blocks.pop()
            else:
                yield rows


def _merged(sets: Iterable[set[int]]) -> list[set[int]]:
    """Those that overlap become one."""
    merged: list[set[int]] = []
    for one in sets:
        overlapping = [other for other in merged if other & one]
        merged = [other for other in merged if not other & one] + [one.union(*overlapping)]
    return merged


def _aligned(old: list[str], new: list[str]) -> Iterator[_Row]:
    for action, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        gone, came = old[old_start:old_end], new[new_start:new_end]
        yield from map(_Row, gone, came) if action == "equal" else _paired(gone, came)


def _paired(gone: list[str], came: list[str]) -> Iterator[_Row]:
    """Tells the edited lines from those that were removed or added, by pairing the most alike first."""
    if 0 < len(gone) * len(came) <= _MOST_PAIRS:
        nearest_first = sorted(product(range(len(gone)), range(len(came))), key=lambda pair: abs(pair[0] - pair[1]))
        old, new = max(nearest_first, key=lambda pair: _likeness(gone[pair[0]], came[pair[1]]))
        if _likeness(gone[old], came[new]) >= _ALIKE:
            yield from _paired(gone[:old], came[:new])
            yield _Row(gone[old], came[new])
            yield from _paired(gone[old + 1 :], came[new + 1 :])
            return
    if len(gone) == len(came):
        yield from map(_Row, gone, came)
    else:
        yield from (_Row(line, None) for line in gone)
        yield from (_Row(None, line) for line in came)


@lru_cache(_MOST_PAIRS)
def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one.split(), other.split()).ratio()
