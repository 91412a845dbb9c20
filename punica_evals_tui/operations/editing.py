"""What the panel needs around an edit: where a prompt is, what has gone stale, and adding a case."""

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Place, bad, count
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.rules import Rules
from punica_evals_tui.gateway import secrets
from punica_evals_tui.hub.analysis.compare import setting_changes
from punica_evals_tui.hub.targets.resolving import Callables, prompt_place, resolve_target
from punica_evals_tui.operations.results import WorkspaceResults
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.store.rows import recorded_hashes
from punica_evals_tui.workspace.dataset import add_case, parse_case, read_dataset
from punica_evals_tui.workspace.disk import editing, write_atomically


def place_of_prompt(results: WorkspaceResults, suite_id: str) -> Place:
    """The target's prompt, or a capability's source. Raises BadInput."""
    return prompt_place(results.suite(suite_id), Callables.of(results.workspace))


def stale_parts(results: WorkspaceResults, state: SuiteState) -> list[str]:
    """What was edited since the run, such as "systemPrompt" or "2 cases". It reads every case, but runs no code."""
    state = state.reopened()
    try:
        suite, callables = results.suite(state.id), Callables.of(results.workspace)
        model, variants = state.header.options.model, [v for v in suite.config.variants if v.id in state.setup.variants]
        target = resolve_target(suite, callables, model)
        of_variants = {variant.id: resolve_target(suite, callables, model, variant).settings for variant in variants}
    except BadInput:
        return []
    setup, config = state.setup, suite.config
    parts = [change.field for change in setting_changes(setup.target, target.settings)]
    edited_variants = (name for name, now in of_variants.items() if setting_changes(setup.variants[name], now))
    parts = parts or [f"variant {name}" for name in edited_variants]
    if not (state.header.options.samples or setup.is_recorded or setup.samples == config.samples):
        parts.append("samples")
    if state.header.options.judge is None and setup.engines != {
        e.name: secrets.redact_answer(e.options) for e in config.engines
    }:
        parts.append("engines")
    if Rules(**dict(setup.rules) | {"declared": {}}).to_json() != config.rules().to_json():
        parts.append("thresholds")
    current = {case.id: case for case in suite.dataset.cases.values() if not case.skip}
    edited = 0
    for old in state.record.cases(content=False):
        new = current.pop(old.id, None) or suite.dataset.cases.get(old.id)
        edited += new is None or _identity(new) != _identity(old) or recorded_hashes(new) != old.recorded
    edited += 0 if setup.some_cases else len(current)
    return parts + [count(edited, "case")] * bool(edited)


def _identity(case: Case) -> tuple[str, str, str]:
    return case.input_hash, case.expect_hash, case.category


def append_case(results: WorkspaceResults, suite_id: str, line: dict[str, Json]) -> Place:
    """Adds a line such as {"id", "input", "expect"} to the suite's dataset, and changes no other byte."""
    known = results.suite(suite_id).dataset
    if not known.takes_decisions:
        raise bad(f"'{suite_id}' is a JSON suite", "Edit its file, or give it a dataset with `punica-evals import`.")
    with editing(file := known.file, results.bench.store.folder):
        dataset = read_dataset(file, version=known.version)
        file.require_writable()
        data = dataset.data
        line_end = b"\r\n" if b"\r\n" in data else b"\n"
        data += b"" if data.endswith(b"\n") else line_end
        add_case(dataset, case := parse_case(line, file, data.count(b"\n") + 1, dataset.version))
        if not write_atomically(file.path, data + jsontext.readable(line).encode() + line_end, only_if=dataset.data):
            raise bad("the file changed while the case was added", "Nothing was changed. Try again.", file.at())
    return file.at(case.line)
