"""Flags that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import bad

if TYPE_CHECKING:
    from punica_evals_tui.datatypes.runs import RunOptions
    from punica_evals_tui.operations import Workbench

F = TypeVar("F", bound=Callable[..., Any])


def workbench() -> "Workbench":
    from punica_evals_tui.operations import Workbench

    return Workbench()


def run_options(output: Output, flags: dict[str, Any]) -> "RunOptions":
    from punica_evals_tui.datatypes.runs import checked_options

    models = flags.get("model") or [None]
    if len(models) > 1:
        raise bad("--model is given more than once", "To compare models in one run, use --against.")
    where = " ".join(flags["where"]) if flags.get("where") else None
    return checked_options(**flags | {"model": models[0], "where": where})


def complete_suites(context: click.Context, _: click.Parameter, start: str) -> list[Any]:
    from pathlib import Path

    from click.shell_completion import CompletionItem

    from punica_evals_tui.operations import Workbench

    here = Path(context.find_root().params.get("folder") or ".").resolve()
    names = [*Workbench(here).workspace().suite_ids, "builtin", *(path.name for path in here.glob("*.json"))]
    return [CompletionItem(name) for name in names if name.startswith(start) and name.isprintable()]


def several(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
suites = click.argument("suites", nargs=-1, metavar="[SUITE|FILE.json|builtin]...", shell_complete=complete_suites)
run_id = click.argument("run", required=False)
one_suite = click.option("--suite", metavar="ID", shell_complete=complete_suites, help="Only this suite.")
approve = click.option("--approve", multiple=True, metavar="ID", help="Approve the calls of this target or tool.")
judge = click.option("--judge", is_flag=False, flag_value="", metavar="[MODEL]", help="Grade a JSON suite's rubrics.")
label = click.option("--label", metavar="TEXT", help="A name for the run, which can stand for RUN.")
concurrency = click.option("--concurrency", type=int, metavar="N", help="Target calls in flight at once.")
selection = several(
    click.option("--samples", type=int, metavar="K", help="Calls per case."),
    click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case. Repeatable."),
    click.option("--limit", type=int, metavar="N", help="A seeded sample of N cases."),
    click.option("--category", "categories", multiple=True, metavar="C", help="Only this category. Repeatable."),
    click.option("--failed", is_flag=True, help="Only the cases that failed in the last whole run."),
    click.option("--where", multiple=True, metavar="FILTER", help="Only the last whole run's cases that match."),
    click.option("--reuse", is_flag=True, help="Take the last whole run's answers where nothing changed."),
    click.option("--model", multiple=True, metavar="M", help="A profile's id or model, or a model's name."),
    click.option("--variant", "variants", multiple=True, metavar="ID", help="Also run this variant, or `all`."),
    click.option("--against", multiple=True, metavar="M", help="Also run this model, as a variant. Repeatable."),
    judge,
    click.option("--no-baseline", is_flag=True, help="Leave the baseline as it is."),
    click.option("--baseline-ref", metavar="GITREF", help="Compare with the baseline at this git ref."),
)
html = click.option("--html", type=click.Path(dir_okay=False), metavar="FILE", help="Write a report as one web page.")
report_files = several(
    click.option("--junit", type=click.Path(dir_okay=False), metavar="FILE", help="Write a JUnit report."),
    click.option("--markdown", type=click.Path(dir_okay=False), metavar="FILE", help="Write a Markdown report."),
    html,
)
execution = several(
    approve,
    click.option("--max-cost", type=float, metavar="USD", help="Stop, resumably, at this cost."),
    click.option("--scheduler", metavar="ADDRESS", help="Send calls to a Dask cluster, or `local`."),
    as_json,
    report_files,
)
