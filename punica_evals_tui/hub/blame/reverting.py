"""Taking one change back in the file that holds it. The edit is only worked out here, and not yet written."""

import codecs
import difflib
import json
import re

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.blame import BlamedChange
from punica_evals_tui.datatypes.errors import BadInput, Place, bad
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import STRING
from punica_evals_tui.hub.blame.pieces import PROMPTS, Pieces
from punica_evals_tui.hub.blame.suspects import TargetMaker
from punica_evals_tui.hub.targets.resolving import RESTORABLE, Callables, written_at
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.workspace import profiles
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.file_edits import FileEdit
from punica_evals_tui.workspace.instructions import PROMPT_MESSAGES
from punica_evals_tui.workspace.suite import Suite
from punica_evals_tui.workspace.validation import KeyPath
from punica_evals_tui.workspace.yaml_edits import with_value, without_key
from punica_evals_tui.workspace.yamlfile import parse_yaml

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def revert(suite: Suite, callables: Callables, change: BlamedChange) -> FileEdit:
    """Raises BadInput unless today's files still hold the change as it was shown. Other lines may have been edited."""
    if not change.can_undo:
        raise _by_hand(change, suite.place)
    maker = TargetMaker(suite, callables)
    today = maker.today.settings
    pieces = Pieces(change.earlier_target, today, lambda settings: maker.can_make(settings, today))
    distances = {
        number: abs((piece.line or 0) - (change.line or 0))
        for number, piece in enumerate(pieces.all)
        if (piece.field, piece.before, piece.after) == (change.field, change.before, change.after)
    }
    setting = change.field.partition(".")[0]
    if not distances:
        message = f"{change.field} is no longer as the run had it"
        raise bad(message, "Nothing was changed. Run it again first.", maker.today.locate(setting))
    wanted = pieces.undone({min(distances, key=distances.__getitem__)})

    file, path = written_at(suite, callables, setting)
    data = file.read_bytes(limits.YAML_BYTES if path else limits.PROMPT_BYTES)
    now, before = today.get(setting), wanted.get(setting)
    if path is None and setting in PROMPTS:
        return FileEdit(file, data, _with_text(file, data, str(before or "")))
    if path is None and change.line is not None:
        return FileEdit(file, data, _with_messages(file, data, list_or_empty(now), list_or_empty(before)))
    if path is None:
        raise _by_hand(change, file.at())
    model = maker.today.endpoint
    if isinstance(model, ModelEndpoint) and _is_in_profile(setting, _written(file, data, path), model):
        return _profile_edit(callables, model, change, wanted)
    if setting == "model":
        before = _name_for(callables, wanted)
    if setting not in RESTORABLE | {"model"} or setting == PROMPT_MESSAGES:
        raise _by_hand(change, file.at())
    return FileEdit(file, data, _with_setting(file, data, path, _written(file, data, path), now, before))


def _by_hand(change: BlamedChange, place: Place) -> BadInput:
    return bad(f"{change.field} can't be reverted from here", "Edit it yourself.", place)


def _with_text(file: File, data: bytes, text: str) -> bytes:
    """Each line that stays keeps its own bytes, and a new one ends as the file's first does."""
    lines = _LINE.findall(file.decode(data))
    line_end = next((line[len(line.rstrip("\r\n")) :] for line in lines), "") or "\n"
    plain, wanted, kept = [re.sub(r"\r\n?", "\n", line) for line in lines], _LINE.findall(text), []
    for action, start, end, new_start, new_end in difflib.SequenceMatcher(None, plain, wanted, False).get_opcodes():
        new_lines = [line.replace("\n", line_end) for line in wanted[new_start:new_end]]
        kept += lines[start:end] if action == "equal" else new_lines
    return _encoded_like(data, "".join(kept))


def _encoded_like(data: bytes, text: str) -> bytes:
    return text.encode("utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8")


def _with_messages(file: File, data: bytes, now: list[Json], before: list[Json]) -> bytes:
    """The two lists differ in the text of one message."""
    index = next(index for index, message in enumerate(now) if message != before[index])
    contents = [object_or_empty(message).get("content") for message in now]
    wanted = object_or_empty(before[index])["content"]
    if file.path.suffix.lower() != ".json":
        return with_value(file, data, [index, "content"], wanted)
    text = file.decode(data)
    written = re.finditer(rf'"content"\s*:\s*({STRING})', text)
    same = [found for found in written if json.loads(found[1]) == contents[index]]
    start, end = same[contents[:index].count(contents[index])].span(1)
    return _encoded_like(data, text[:start] + json.dumps(wanted, ensure_ascii=text.isascii()) + text[end:])


def _written(file: File, data: bytes, path: KeyPath) -> Json:
    value = parse_yaml(file.decode(data), file.name).data
    for step in path:
        value = list_or_empty(value)[step] if isinstance(step, int) else object_or_empty(value).get(step)
    return value


def _with_setting(file: File, data: bytes, path: KeyPath, written: Json, now: Json, before: Json) -> bytes:
    """Goes down to the keys that differ, such as one tool's description, so that the rest stays as it is written."""
    if isinstance(written, dict) and isinstance(now, dict) and isinstance(before, dict):
        for key in now | before:
            if now.get(key) != before.get(key):
                data = _with_setting(file, data, [*path, key], written.get(key), now.get(key), before.get(key))
        return data
    if isinstance(written, list) and isinstance(now, list) and isinstance(before, list):
        if len(written) == len(now) == len(before):
            for index, entry in enumerate(written):
                if now[index] != before[index]:
                    data = _with_setting(file, data, [*path, index], entry, now[index], before[index])
            return data
        if added := [entry for entry in before if entry not in now]:
            return with_value(file, data, [*path, len(written)], added[0])
    return without_key(file, data, path) if before is None else with_value(file, data, path, before)


def _is_in_profile(setting: str, written: Json, model: ModelEndpoint) -> bool:
    """Whether the profile gives the setting, and not the target itself."""
    if setting == "model":
        return written in (None, model.profile.id) and written != model.profile.model
    return setting in ("api", "extraBody") or (setting == "reasoning" and not written and bool(model.profile.reasoning))


def _name_for(callables: Callables, settings: JsonObject) -> Json:
    """The id of the profile that has the model on its server, else the model's own name."""
    for profile in callables.workspace.profiles.all:
        own = callables.models.named(profile.id).settings()
        if all(own.get(name) == settings.get(name) for name in ("provider", "server", "model")):
            return profile.id
    return settings.get("model")


def _profile_edit(callables: Callables, model: ModelEndpoint, change: BlamedChange, wanted: JsonObject) -> FileEdit:
    workspace, today = callables.workspace, model.settings()
    file, ids = workspace.file(profiles.PATH), list(workspace.profiles.places)
    if model.profile.id not in ids or any(today.get(name) != wanted.get(name) for name in ("provider", "server")):
        raise _by_hand(change, file.at())
    data = file.read_bytes(limits.YAML_BYTES)
    path: KeyPath = ["profiles", ids.index(model.profile.id), change.field]
    edited = _with_setting(
        file, data, path, _written(file, data, path), today.get(change.field), wanted.get(change.field)
    )
    return FileEdit(file, data, edited)
