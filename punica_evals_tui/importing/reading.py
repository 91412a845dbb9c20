"""Read any file that `import` takes."""

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import bad, some
from punica_evals_tui.importing.content import Content, Destination
from punica_evals_tui.importing.csv_table import read_csv
from punica_evals_tui.importing.mapping import to_content
from punica_evals_tui.importing.request import Request
from punica_evals_tui.importing.table import holds_rows, read_json_rows
from punica_evals_tui.workspace import capabilities
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.json_suite import engines_of, parse_json_suite
from punica_evals_tui.workspace.workspace import Workspace

_JSON = (".json", ".jsonc")
_JSONL = (".jsonl", ".ndjson")
_CSV = (".csv", ".tsv", ".txt")


def read_content(
    workspace: Workspace, file: File, request: Request, suite_id: str, destination: Destination
) -> Content:
    suffix = file.path.suffix.lower()
    if suffix not in _JSON + _JSONL + _CSV:
        remedy = "Give a .json, .csv or .jsonl file. Save a spreadsheet as CSV UTF-8."
        raise bad("this kind of file can't be imported", remedy, file.at())
    text = file.read_text(limits.DATA_FILE_BYTES)
    if suffix in _JSON and not holds_rows(text):
        if request.is_about_a_table:
            raise bad("a JSON suite has fixed fields", "Give no flag but --suite, --target or --append.", file.at())
        return _from_json_suite(workspace, file, suite_id)
    table = read_csv(file, text, request) if suffix in _CSV else read_json_rows(file, text, request)
    if request.skip_line:
        table.notes.append(f"left out any row that starts on line {some(map(str, request.skip_line), 12)}")
    return to_content(table, request, destination)


def _from_json_suite(workspace: Workspace, file: File, suite_id: str) -> Content:
    parsed = parse_json_suite(file)
    cases = parsed.dataset.cases.values()
    lines = [
        {"id": case.id, "input": case.input, "expect": case.expect, "category": case.category}
        | ({"skip": True} if case.skip else {})
        for case in cases
    ]
    engines, declared = engines_of(parsed.content, file, None, file.at(parsed.lines.get(("evaluator",))))
    notes = ["input <- prompt or messages; id, category, expect and skip as they are"]
    if any("judge" in case.expect for case in cases):
        notes.append("expect.judge <- judge; add the engine `judge` to the suite to have rubrics graded")
    content = Content(file, lines, [case.line for case in cases], notes, engines=engines, model=parsed.content.model)
    content.thresholds = {"assert.pass": 1} | content.thresholds
    if declared and parsed.content.evaluator:
        content.engines[-1] = engine = f"{suite_id}-evaluator"
        module = workspace.file(file.path.parent / parsed.content.evaluator).name
        content.evaluator = {"id": f"evals.{engine}.score", "python": f"{module}:evaluate"}
        notes.append(f"the evaluator is the engine '{engine}', in {capabilities.PATH}")
    return content
