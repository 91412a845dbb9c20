"""`import --append`: add a file's new cases to the end of a suite's dataset."""

from collections import Counter

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, count, some, suggest
from punica_evals_tui.datatypes.jsontext import Json, as_text, canonical
from punica_evals_tui.importing.content import Content, Destination
from punica_evals_tui.importing.reading import read_content
from punica_evals_tui.importing.request import Request
from punica_evals_tui.importing.suite import Imported
from punica_evals_tui.importing.table import Row, row_refusal
from punica_evals_tui.workspace import evals_yaml
from punica_evals_tui.workspace.dataset import id_text, parse_case
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.evals_yaml import SuiteConfig
from punica_evals_tui.workspace.file_edits import FileEdit, write_all
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS, read_objects
from punica_evals_tui.workspace.workspace import Workspace


def append_cases(workspace: Workspace, file: File, request: Request, suite_id: str) -> Imported:
    suite = next((suite for suite in workspace.config.suites if suite.id == suite_id), None)
    if suite is None:
        remedy = f"Name it with --suite ID. {suggest(suite_id, workspace.suite_ids)}"
        raise bad(f"there is no suite '{suite_id}' to append to", remedy)
    if request.target:
        raise bad("--append keeps the suite's target", "Leave out --target.")
    if (suite.target.kind == "recorded") != bool(request.output):
        if request.output:
            raise bad(f"the suite '{suite_id}' calls its target, and reads no recorded answers", "Leave out --output.")
        raise bad(f"the suite '{suite_id}' scores recorded answers", "Name their field with --output NAME.")
    dataset = workspace.file(suite.dataset)
    before = dataset.read_bytes(limits.DATA_FILE_BYTES)
    present = _rows(dataset, before)
    takes_labels = any(engine.id == "label" for engine in suite.engines)
    is_class = suite.target.kind == "instructionClass"
    destination = Destination(workspace.config.version, is_class, _check_of(present), takes_labels)
    content = read_content(workspace, file, request, suite_id, destination)
    _require_same_shape(content, present)
    new, done = _with_new_ids(content, present) if content.has_own_ids else _with_new_inputs(content, present)
    known = len(content.lines) - len(new)
    content.origins, content.lines = [origin for origin, _ in new], [line for _, line in new]
    if new:
        _require_engines(content, present, suite, workspace.file(evals_yaml.PATH))
        newline = "\r\n" if b"\r\n" in before else "\n"
        start = newline.encode() if before and not before.endswith(b"\n") else b""
        write_all(workspace.root, [FileEdit(dataset, before, before + start + content.as_bytes(newline))])
    return Imported(content, [*done, f"added {count(len(new), 'case')} to {dataset.name}; {known:,} already there"])


def _rows(dataset: File, data: bytes) -> list[Row]:
    problems: list[Problem] = []
    rows = list(read_objects(dataset, dataset.decode(data), problems))
    if problems:
        raise BadInput(*problems)
    for line, row in rows:
        parse_case(row, dataset, line)
    return [row for _, row in rows]


def _check_of(present: list[Row]) -> str | None:
    """A few new rows say little about their column, so they get the check that all the others have."""
    keys = {tuple(row["expect"]) for row in present if isinstance(row.get("expect"), dict)}
    checks = {("label",): "label", ("number",): "number", ("equals",): "equals", ("reference",): "similarity"}
    return checks.get(keys.pop()) if len(keys) == 1 else None


def _require_same_shape(content: Content, present: list[Row]) -> None:
    def shape(value: Json) -> str:
        return f"an object of {', '.join(sorted(value))}" if isinstance(value, dict) else "text or a conversation"

    shapes = {shape(row["input"]) for row in present}
    for origin, line in zip(content.origins, content.lines, strict=True):
        if len(shapes) == 1 and shape(line["input"]) not in shapes:
            message = f"this input is {shape(line['input'])}, and each of the suite's is {shapes.pop()}"
            raise bad(message, "Give the --input flags that the suite was imported with.", content.file.at(origin))


def _question(row: Row) -> str:
    return canonical([row["input"], row.get("turns") or None])


def _with_new_ids(content: Content, present: list[Row]) -> tuple[list[tuple[int, Row]], list[str]]:
    by_id = {id_text(row["id"]): row for row in present}
    new, problems, differing = [], list[Problem](), []
    for origin, line in zip(content.origins, content.lines, strict=True):
        if (old := by_id.get(id_text(line["id"]))) is None:
            new.append((origin, line))
        elif _question(old) != _question(line) or old.get("recorded") != line.get("recorded"):
            what = "another input" if _question(old) != _question(line) else "other recorded answers"
            message = f"the suite already has the id '{line['id']}', with {what}"
            remedy = "Change the id, or add --id '' to tell cases apart by their content and number the new ones"
            problems += row_refusal(content.file, origin, message, remedy).problems
        elif _differs(old, line):
            differing.append(as_text(line["id"]))
    if problems:
        raise BadInput(*problems[:MOST_PROBLEMS])
    return new, _kept_notes(differing)


def _with_new_inputs(content: Content, present: list[Row]) -> tuple[list[tuple[int, Row]], list[str]]:
    """A row's number says nothing about which case it is, so its content does."""
    by_content: dict[str, list[Row]] = {}
    for row in present:
        for reply in _replies(row):
            by_content.setdefault(_question(row) + reply, []).append(row)
    ids = [as_text(row["id"]) for row in present]
    last = max((int(name) for name in ids if name.isascii() and name.isdigit() and len(name) < 100), default=0)
    new, differing, seen = list[tuple[int, Row]](), [], Counter[str]()
    for origin, line in zip(content.origins, content.lines, strict=True):
        key = _question(line) + _replies(line)[0]
        # A row that the file repeats is as many cases, as on a first import.
        matches, seen[key] = by_content.get(key, [])[seen[key] : seen[key] + 1], seen[key] + 1
        if not matches:
            new.append((origin, line | {"id": last + len(new) + 1}))
        elif _differs(matches[0], line):
            differing.append(as_text(matches[0]["id"]))
    return new, _kept_notes(differing)


def _replies(row: Row) -> list[str]:
    replies = row.get("recorded")
    return [canonical(reply) for reply in replies] if isinstance(replies, list) and replies else [""]


def _differs(old: Row, line: Row) -> bool:
    return any(key in line and canonical(old.get(key)) != canonical(line[key]) for key in ("expect", "category"))


def _kept_notes(ids: list[str]) -> list[str]:
    note = f"not changed, though the file gives another expectation or category: {some(ids, 12)}"
    return [f"{note}. Edit the dataset to change a case"] if ids else []


def _expect_keys(rows: list[Row]) -> set[str]:
    return {key for row in rows if isinstance(row.get("expect"), dict) for key in row["expect"]}


def _require_engines(content: Content, present: list[Row], suite: SuiteConfig, evals: File) -> None:
    """Nothing in evals.yaml is changed, so the suite must be able to check the new cases as it is."""
    engines = {engine.id: engine for engine in suite.engines}
    has_new_keys = _expect_keys(content.lines) - _expect_keys(present)
    if has_new_keys and (missing := [name for name in content.engine_ids if name not in engines]):
        remedy = "Add it to the suite's engines, or choose another check with --expect-as."
        raise bad(f"the new cases need the engine '{missing[0]}', which '{suite.id}' lacks", remedy, evals.at())
    listed = engines["label"].options.get("labels") if "label" in engines else None
    if isinstance(listed, list):
        labels = {as_text(label).casefold() for label in listed}
        for origin, line in zip(content.origins, content.lines, strict=True):
            if (label := line.get("expect", {}).get("label")) is not None and as_text(label).casefold() not in labels:
                remedy = f"Correct it, or add it to the suite's option `labels` in {evals.name}"
                raise row_refusal(content.file, origin, f"'{label}' is not one of the suite's labels", remedy)
