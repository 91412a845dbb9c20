"""What is wrong with a flow. `pipeline` and `flow.validate` share this, so they always agree."""

from collections.abc import Collection, Sequence

from punica_evals_tui.datatypes.errors import Problem, nearest, suggest
from punica_evals_tui.pipeline.references import references, stage_named
from punica_evals_tui.workspace.mlops import Flow
from punica_evals_tui.workspace.validation import repeated
from punica_evals_tui.workspace.yamlfile import Document

_OTHERS = "Pick the other stages with --stage."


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
