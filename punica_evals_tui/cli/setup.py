"""`check`, `catalog`, `schema` and `completion`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import count

if TYPE_CHECKING:
    from punica_evals_tui.operations.runs import Estimate


@click.command()
@options.suites
@options.selection
@options.as_json
@click.pass_obj
def check(output: Output, /, suites: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Validate everything, and count the calls that a run would make."""
    import asyncio

    from punica_evals_tui.operations.runs import Runs

    estimates = asyncio.run(Runs(options.workbench()).check(suites, options.run_options(output, flags)))
    if as_json:
        output.json({"version": 1, "suites": [_estimate_json(estimate) for estimate in estimates]})
        return
    for estimate in estimates:
        output.print(_estimate_line(estimate))
        for warning in estimate.warnings:
            output.print(f"  warning: {warning}")
    output.print("No problems found." if estimates else "No case failed in the last whole run.")


def _estimate_json(estimate: "Estimate") -> dict[str, Any]:
    sizes = {name: getattr(estimate, name) for name in ("id", "cases", "skipped", "samples", "calls", "reused")}
    return sizes | {
        "variants": [{"id": name, "calls": calls} for name, calls in estimate.calls_by_variant.items() if name],
        "engineModelCalls": estimate.engine_model_calls,
        "estimatedCostUsd": estimate.cost_usd,
        "warnings": estimate.warnings,
    }


def _estimate_line(estimate: "Estimate") -> str:
    from punica_evals_tui.display.figures import money

    target, variants = estimate.targets[None], len(estimate.targets) - 1
    size = f"{count(estimate.cases, 'case')} x {estimate.samples}" + (f" x {variants + 1} targets" if variants else "")
    callee = f"{target.get('model') or target['id']}" + (f" and {count(variants, 'variant')}" if variants else "")
    calls = f" = {count(estimate.calls, 'call')} to {callee}"
    if target["kind"] == "recorded" and not variants:
        calls = ", recorded, so no target call"
    reused = f", with {count(estimate.reused, 'answer')} reused" if estimate.reused else ""
    extra = estimate.engine_model_calls
    rubrics = f", and {count(extra, 'extra model call')} for rubrics" if extra else ""
    cost = "cost unknown" if estimate.cost_usd is None else f"about {money(estimate.cost_usd)}, going by the last run"
    return f"{estimate.id}: {size}{calls}{reused}{rubrics}; {cost}"


@click.command()
@options.as_json
@click.pass_obj
def catalog(output: Output, as_json: bool) -> None:
    """List the capabilities: installed ones, and the workspace's own."""
    from punica_evals_tui.display.tables import table
    from punica_evals_tui.operations.starting import list_capabilities

    entries = [asdict(entry) for entry in list_capabilities(options.workbench().workspace())]
    if as_json:
        output.json(entries)
    else:
        output.print(table(list(entries[0]), [list(entry.values()) for entry in entries], ""))


@click.command()
@click.argument("name")
@click.pass_obj
def schema(output: Output, name: str) -> None:
    """Print a file's JSON Schema: evals, llm-profiles, capabilities, instruction-class, dataset,
    json-suite or mlops."""
    from punica_evals_tui.operations.starting import schema_text

    output.write(schema_text(name))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "punica-evals", "_PUNICA_EVALS_COMPLETE", f"{shell}_source")


COMMANDS = [check, catalog, schema, completion]
