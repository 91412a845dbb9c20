"""What a flow's stages refer to, and what is wrong with them. `pipeline` and `flow.validate` share this."""

import re
from collections.abc import Collection, Iterator, Sequence

from punica_evals_tui.datatypes.errors import Problem, nearest, suggest
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import as_text, pick
from punica_evals_tui.workspace.mlops import Flow
from punica_evals_tui.workspace.validation import repeated
from punica_evals_tui.workspace.yamlfile import Document

_OTHERS = "Pick the other stages with --stage."
# `${stage}` or `${stage.path}` in a stage's input.
_REFERENCE = re.compile(r"\$\{\s*([^${}]*?)\s*\}")


def capability_problems(
    flow: Flow, document: Document, known: Collection[str], chosen: Sequence[str] = ()
) -> list[Problem]:
    problems = []
    for index, stage in enumerate(flow.stages):
        if chosen and stage.id not in chosen:
            continue
        if stage.kind == "pipeline":
            message = f"stage '{stage.id}' is another provider's pipeline, which can't be run here"
            problems.append(Problem(message, _OTHERS, document.place(["stages", index, "kind"])))
        elif stage.capability not in known:
            message = f"stage '{stage.id}' needs the capability '{stage.capability}', which is not in the catalog"
            meant = nearest(stage.capability or "", known, 0.8)
            remedy = f"Did you mean '{meant}'?" if meant else f"Install or declare it. {_OTHERS}"
            problems.append(Problem(message, remedy, document.place(["stages", index, "capability"])))
    return problems


def reference_problems(flow: Flow, document: Document, chosen: Sequence[str] = ()) -> list[Problem]:
    ids = [stage.id for stage in flow.stages]
    problems = repeated(ids, "stage id", lambda index: document.place(["stages", index]))
    problems += [Problem(f"there is no stage '{name}'", suggest(name, ids)) for name in chosen if name not in ids]
    for index, stage in enumerate(flow.stages):
        for reference in references(stage.input) if not chosen or stage.id in chosen else ():
            source, place = stage_named(reference, ids), document.place(["stages", index, "input"])
            uses = f"stage '{stage.id}' uses ${{{reference}}}"
            if source not in ids[:index]:
                remedy = suggest(reference, ids[:index]) if index else "The first stage can refer to none."
                problems.append(Problem(f"{uses}, which names no earlier stage", remedy, place))
            elif chosen and source not in chosen:
                problems.append(Problem(f"{uses}, a stage that is left out", f"Add --stage {source}.", place))
    return problems


def references(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield from _REFERENCE.findall(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def stage_named(reference: str, ids: Collection[str]) -> str | None:
    """The longest id that fits, since an id may hold dots too."""
    return max((name for name in ids if f"{reference}.".startswith(f"{name}.")), key=len, default=None)


def fill(value: Json, answers: dict[str, Json]) -> Json:
    """A reference alone keeps its type; inside text it becomes text. Raises LookupError."""

    def resolve(reference: str) -> Json:
        if (stage := stage_named(reference, answers)) is None:
            raise LookupError(reference)
        try:
            return answers[stage] if reference == stage else pick(answers[stage], reference[len(stage) + 1 :])
        except LookupError:
            raise LookupError(reference) from None

    if isinstance(value, str):
        whole = _REFERENCE.fullmatch(value)
        return resolve(whole[1]) if whole else _REFERENCE.sub(lambda match: as_text(resolve(match[1])), value)
    if isinstance(value, dict):
        return {key: fill(item, answers) for key, item in value.items()}
    return [fill(item, answers) for item in value] if isinstance(value, list) else value
