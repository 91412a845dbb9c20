"""Work out the files that an import writes: a new suite, or more cases at the end of a dataset."""

import io
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, count, some, suggest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, canonical, digest
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.gateway import secrets
from punica_evals_tui.importing.content import Content, Destination, Line, checks_and_gate, engine_name, slug
from punica_evals_tui.importing.expectations import looks_for_text
from punica_evals_tui.importing.own_code import fields_returned
from punica_evals_tui.importing.reading import read_content
from punica_evals_tui.importing.request import Request
from punica_evals_tui.importing.table import row_refusal
from punica_evals_tui.workspace import capabilities, evals_yaml, instruction_classes, profiles
from punica_evals_tui.workspace.dataset import id_text, parse_dataset
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.evals_yaml import SuiteConfig
from punica_evals_tui.workspace.file_edits import FileEdit, with_entries
from punica_evals_tui.workspace.instruction_classes import ClassSettings
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS, is_too_long, read_objects
from punica_evals_tui.workspace.prompt_files import file_references
from punica_evals_tui.workspace.replacing import require_replaceable
from punica_evals_tui.workspace.workspace import Workspace
from punica_evals_tui.workspace.yaml_edits import to_yaml
from punica_evals_tui.workspace.yamlfile import Document, parse_yaml

_NEW_PROMPT = "# Give it your own prompt and settings, or point the suite at another target.\n"


@dataclass
class Plan:
    """The edits that an import makes, and what to tell the user."""

    notes: list[str]
    edits: list[FileEdit] = field(default_factory=list)
    first_case: JsonObject | None = None
    cases: int = 0
    # Rows that the dataset has already.
    known: int = 0


def plan_new_suite(workspace: Workspace, file: File, request: Request, suite_id: str) -> Plan:
    target = _named_target(workspace, request) if request.target else None
    content = read_content(workspace, file, request, suite_id, _destination(workspace, target, request))
    dataset = new_dataset(workspace, suite_id)
    plan = plan_dataset(workspace, content, file, dataset)
    if target and target["kind"] == "capability" and "output" not in target:
        _require_answer_field(workspace, str(target["id"]), plan)
    if not (target or "target" in content.suite):
        prompt_file = workspace.file(f"{instruction_classes.FOLDER}/{slug(suite_id)}.ic.yaml")
        if prompt_file.exists() or suite_id in workspace.classes:
            raise _taken(prompt_file.name if prompt_file.exists() else repr(suite_id))
        text = _NEW_PROMPT + to_yaml({"id": suite_id, "systemPrompt": "", **content.prompt})
        plan.edits.append(FileEdit(prompt_file, None, text.encode()))
        target = {"kind": "instructionClass", "id": suite_id}
    entry: JsonObject = {"id": suite_id, "target": target, "dataset": dataset.name}
    entry |= checks_and_gate(content.engines, content.minimum) | content.suite
    entry["thresholds"] = object_or_empty(entry["thresholds"]) | {OK_RATE: 1}
    plan.edits.append(with_entries(workspace.file(evals_yaml.PATH), "suites", [entry]))
    require_readable(plan.edits, file)
    if content.engines:
        share = "every answer" if content.minimum == 1 else f"{content.minimum:.0%} of the answers"
        plan.notes.append(f"the gate: {share} must pass, and the suite must do no worse than its baseline")
    return plan


def require_readable(edits: list[FileEdit], source: File | None = None) -> None:
    """A value that we took over, such as a temperature in quotes, must not leave a workspace that can't be opened."""
    readers: dict[str, Callable[[Document], object]] = {
        evals_yaml.PATH: evals_yaml.parse_evals,
        profiles.PATH: profiles.Profiles,
        capabilities.PATH: capabilities.parse_capabilities,
    }
    for edit in edits:
        try:
            if read := readers.get(edit.file.name):
                read(parse_yaml(edit.file.decode(edit.after or b""), edit.file.name))
        except BadInput as error:
            place = source.at() if source else None
            raise BadInput(*(replace(problem, place=place) for problem in error.problems)) from None


def new_dataset(workspace: Workspace, suite_id: str) -> File:
    dataset = workspace.file(f".punica/evals/{slug(suite_id)}.jsonl")
    if suite_id in workspace.suite_ids:
        raise _taken(repr(suite_id), ", or add cases to it with `import --append`")
    if dataset.exists():
        raise _taken(dataset.name)
    return dataset


def plan_dataset(workspace: Workspace, content: Content, source: File | None, dataset: File) -> Plan:
    """A new dataset, and the profiles, capabilities and files that it needs."""
    plan = Plan(list(dict.fromkeys(content.notes)))
    lines = _without_repeats(_safe_for_git(content, plan), [], plan)
    data = _as_jsonl(lines, b"", plan)
    plan.edits.append(FileEdit(dataset, None, data, _mode_of(source, dataset, plan) if source else None))
    for name, data in content.files.items():
        if not (file := workspace.file(name)).exists():
            plan.edits.append(FileEdit(file, None, data))
    if content.profiles:
        plan.edits.append(with_profiles(workspace, content.profiles))
    declared = {config.id for config, _ in workspace.capabilities}
    for entry in map(object_or_empty, content.capabilities):
        if entry["id"] in declared:
            raise _taken(f"the capability '{entry['id']}'")
    if content.capabilities:
        plan.edits.append(with_entries(workspace.file(capabilities.PATH), "capabilities", content.capabilities))
    return plan


def with_profiles(workspace: Workspace, entries: list[Json]) -> FileEdit:
    file = workspace.file(profiles.PATH)
    # The first profile is the default, which must stay what it is without the file.
    default: list[Json] = [] if file.exists() else [{"id": workspace.profiles.default.id}]
    return with_entries(file, "profiles", default + entries)


def _taken(what: str, also: str = "") -> BadInput:
    return bad(f"{what} already exists", f"Choose another name with --suite ID{also}.")


def _named_target(workspace: Workspace, request: Request) -> JsonObject:
    name = request.target or ""
    kinds = dict.fromkeys((config.id for config, _ in workspace.capabilities), "capability")
    kinds |= dict.fromkeys(_prompts(workspace), "instructionClass")
    if name not in kinds:
        raise bad(f"there is no target '{name}'", suggest(name, kinds))
    target: JsonObject = {"kind": kinds[name], "id": name}
    # A suite that has this target knows where the answer stands in its reply.
    known = [suite.target for suite in workspace.config.suites if suite.target.id_in(suite.id) == name]
    if known and kinds[name] == "capability":
        keys = {"output", "messages", "usage", "cost", "params"}
        target |= known[0].model_dump(by_alias=True, exclude_unset=True, include=keys)
    return target | {"output": request.output} if request.output else target


def _prompts(workspace: Workspace) -> dict[str, ClassSettings]:
    """By id. One that is written in a suite has that suite's."""
    prompts: dict[str, ClassSettings] = {
        suite.id: suite.target
        for suite in workspace.config.suites
        if suite.target.is_short and suite.target.kind == "instructionClass"
    }
    return prompts | {name: written.instruction for name, written in workspace.classes.items()}


def _destination(workspace: Workspace, target: JsonObject | None, request: Request) -> Destination:
    if target is None or target["kind"] == "recorded":
        return Destination(is_prompt=not request.output, is_recorded=True)
    prompt = _prompts(workspace).get(str(target["id"]))
    if target["kind"] == "capability" or prompt is None:
        return Destination(is_prompt=False, has_system_prompt=True)
    return Destination(
        has_system_prompt=bool(prompt.system_prompt or prompt.system_prompt_file or prompt.messages_file)
    )


def _require_answer_field(workspace: Workspace, name: str, plan: Plan) -> None:
    """Text that is looked for in a whole object could match any of its fields."""
    if not looks_for_text(object_or_empty(plan.first_case).get("expect")):
        return
    function = next(config.python for config, _ in workspace.capabilities if config.id == name)
    if function and (returned := fields_returned(workspace.root, function)):
        remedy = f"Name the one to check, as in --output {returned[0]}, or all of it with --output ."
        raise bad(f"'{name}' replies with an object of {some(returned)}", remedy)
    plan.notes.append(f"if '{name}' replies with an object, name the answer's field as the target's `output`")


def _safe_for_git(content: Content, plan: Plan) -> Iterator[Line]:
    struck = 0
    for line in content.lines:
        if any(file_references(line.row)):
            message = "this case has a `$file`, which would send a file of yours wherever the target is"
            raise bad(message, "Remove it. If the file is meant, add the case to the dataset by hand.", line.place)
        row = object_or_empty(secrets.redact_answer(line.row)) if content.is_test_suite else secrets.strike(line.row)
        if row != line.row:
            struck += 1
        yield Line(line.place, row)
    if struck:
        plan.notes.append(f"struck what looks like a key from {count(struck, 'case')}: search for {secrets.MASK}")


def _without_repeats(lines: Iterable[Line], present: list[JsonObject], plan: Plan) -> Iterator[Line]:
    """A row that expects and records nothing adds nothing to a case that asks the same."""
    first_ids = {_loose_question(row): row["id"] for row in reversed(present)}
    for line in lines:
        if "recorded" not in line.row:
            question = _loose_question(line.row)
            if question in first_ids and "expect" not in line.row:
                plan.notes.append(f"left out {line.place}: it asks the same as case '{first_ids[question]}'")
                continue
            first_ids.setdefault(question, line.row["id"])
        yield line


def _loose_question(row: JsonObject) -> str:
    def loose(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: loose(item) for key, item in value.items()}
        if isinstance(value, list):
            return [loose(item) for item in value]
        return " ".join(value.split()).casefold() if isinstance(value, str) else value

    return digest(loose([row["input"], row.get("turns") or None]))


def _as_jsonl(lines: Iterable[Line], before: bytes, plan: Plan) -> bytes:
    newline = b"\r\n" if b"\r\n" in before else b"\n"
    written = io.BytesIO()
    written.write(before if before.endswith(b"\n") or not before else before + newline)
    for line in lines:
        text = jsontext.readable(line.row)
        try:
            if is_too_long(text):
                raise ValueError(f"longer than the limit of {limits.LINE_BYTES // limits.MB} MB")
            jsontext.loads(text)
        except ValueError as error:
            message = f"as a line of a dataset, this case would be {getattr(error, 'msg', error)}"
            raise row_refusal(line.place, message, "Make it smaller") from None
        written.write(text.encode() + newline)
        plan.cases += 1
        if plan.first_case is None or (plan.first_case.get("skip") and not line.row.get("skip")):
            plan.first_case = line.row
    return written.getvalue()


def _mode_of(source: File, dataset: File, plan: Plan) -> int | None:
    """A log that others may not read must not become a dataset that they may."""
    mode = stat.S_IMODE(source.path.stat().st_mode)
    if mode & stat.S_IROTH:
        return None
    plan.notes.append(f"others may not read {source.name}, nor {dataset.name}; git doesn't keep that, so mind who can")
    return mode | stat.S_IRUSR | stat.S_IWUSR


def plan_more_cases(workspace: Workspace, file: File, request: Request, suite_id: str) -> Plan:
    """`import --append`. Nothing in evals.yaml is changed, so the suite must be able to check the cases as it is."""
    suite = next((suite for suite in workspace.config.suites if suite.id == suite_id), None)
    if suite is None:
        remedy = f"Name it with --suite ID. {suggest(suite_id, workspace.suite_ids)}"
        raise bad(f"there is no suite '{suite_id}' to append to", remedy)
    if request.target:
        raise bad("--append keeps the suite's target", "Leave out --target.")
    is_recorded = suite.target.kind == "recorded"
    if request.output and not is_recorded:
        raise bad(f"the suite '{suite_id}' calls its target, and reads no recorded answers", "Leave out --output.")
    dataset = workspace.file(suite.dataset)
    before = dataset.read_bytes(limits.DATA_FILE_BYTES)
    parse_dataset(dataset, before)
    present = [row for _, row in read_objects(dataset, dataset.decode(before), [])]
    destination = _destination(workspace, {"kind": suite.target.kind, "id": suite.target.id_in(suite.id)}, request)
    takes_labels = any(engine.id == "label" for engine in suite.engines)
    destination = replace(destination, check=_check_of(present), takes_labels=takes_labels)
    content = read_content(workspace, file, request, suite_id, destination)
    if is_recorded and "target" not in content.suite:
        raise bad(f"the suite '{suite_id}' scores recorded answers", "Name their field with --output NAME.")
    plan = Plan(list(dict.fromkeys(content.notes)))
    lines = list(_safe_for_git(content, plan))
    _require_same_shape(lines, present)
    new = _with_new_ids(lines, present, plan) if content.has_own_ids else _with_new_inputs(lines, present, plan)
    new = list(_without_repeats(new, present, plan))
    plan.known = len(lines) - len(new)
    if new:
        _require_engines(content, new, present, suite)
        require_replaceable(dataset)
        plan.edits.append(FileEdit(dataset, before, _as_jsonl(new, before, plan), _mode_of(file, dataset, plan)))
    return plan


def _check_of(present: list[JsonObject]) -> str | None:
    """A few new rows say little about their column, so they get the check that all the others have."""
    keys = {tuple(expect) for row in present if isinstance(expect := row.get("expect"), dict)}
    checks = {("label",): "label", ("number",): "number", ("equals",): "equals", ("reference",): "similarity"}
    return next((check for only, check in checks.items() if keys == {only}), None)


def _require_same_shape(lines: list[Line], present: list[JsonObject]) -> None:
    def shape(value: Json) -> str:
        return f"an object of {', '.join(sorted(value))}" if isinstance(value, dict) else "text or a conversation"

    shapes = {shape(row["input"]) for row in present}
    for line in lines:
        if len(shapes) == 1 and shape(line.row["input"]) not in shapes:
            message = f"this input is {shape(line.row['input'])}, and each of the suite's is {shapes.pop()}"
            raise bad(message, "Give the --input flags that the suite was imported with.", line.place)


def _question(row: JsonObject) -> str:
    return canonical([row["input"], row.get("turns") or None])


def _with_new_ids(lines: list[Line], present: list[JsonObject], plan: Plan) -> list[Line]:
    by_id = {id_text(row["id"]): row for row in present}
    new, differing = [], []
    problems: list[Problem] = []
    for line in lines:
        row = line.row
        if (old := by_id.get(id_text(row["id"]))) is None:
            new.append(line)
        elif _question(old) != _question(row) or old.get("recorded") != row.get("recorded"):
            what = "another input" if _question(old) != _question(row) else "other recorded answers"
            remedy = "Change the id, or add --id '' to tell cases apart by their content and number the new ones"
            problems += row_refusal(
                line.place, f"the suite already has the id '{row['id']}', with {what}", remedy
            ).problems
        elif _differs(old, row):
            differing.append(as_text(row["id"]))
    if problems:
        raise BadInput(*problems[:MOST_PROBLEMS])
    _note_kept(differing, plan)
    return new


def _with_new_inputs(lines: list[Line], present: list[JsonObject], plan: Plan) -> list[Line]:
    """A row's number says nothing about which case it is, so its content does."""
    by_content = {content: row for row in reversed(present) for content in _contents(row)}
    ids = [as_text(row["id"]) for row in present]
    last = max((int(name) for name in ids if name.isascii() and name.isdigit() and len(name) < 100), default=0)
    new: list[Line] = []
    differing = []
    for line in lines:
        content = _contents(line.row)[0]
        if (old := by_content.get(content)) is None:
            by_content[content] = line.row | {"id": last + len(new) + 1}
            new.append(Line(line.place, by_content[content]))
        elif _differs(old, line.row):
            differing.append(as_text(old["id"]))
    _note_kept(differing, plan)
    return new


def _contents(row: JsonObject) -> list[str]:
    """Its question, with each of its recorded replies."""
    return [_question(row) + canonical(reply) for reply in list_or_empty(row.get("recorded")) or [None]]


def _differs(old: JsonObject, row: JsonObject) -> bool:
    return any(key in row and canonical(old.get(key)) != canonical(row[key]) for key in ("expect", "category"))


def _note_kept(ids: list[str], plan: Plan) -> None:
    if ids:
        note = f"not changed, though the file gives another expectation or category: {some(ids, 12)}"
        plan.notes.append(f"{note}. Edit the dataset to change a case")


def _expect_keys(rows: Iterable[JsonObject]) -> set[str]:
    return {key for row in rows for key in object_or_empty(row.get("expect"))}


def _require_engines(content: Content, new: list[Line], present: list[JsonObject], suite: SuiteConfig) -> None:
    engines = {engine.id: engine for engine in suite.engines} | {engine.name: engine for engine in suite.engines}
    has_new_keys = _expect_keys(line.row for line in new) - _expect_keys(present)
    missing = [name for name in map(engine_name, content.engines) if name not in engines]
    if has_new_keys and missing:
        remedy = f"Add it to the suite's engines in {evals_yaml.PATH}, or choose another check with --expect-as."
        raise bad(f"the new cases need the engine '{missing[0]}', which '{suite.id}' lacks", remedy)
    listed = engines["label"].options.get("labels") if "label" in engines else None
    labels = {as_text(label).casefold() for label in list_or_empty(listed)}
    for line in new:
        label = object_or_empty(line.row.get("expect")).get("label")
        if labels and label is not None and as_text(label).casefold() not in labels:
            remedy = f"Correct it, or add it to the suite's option `labels` in {evals_yaml.PATH}"
            raise row_refusal(line.place, f"'{label}' is not one of the suite's labels", remedy)
