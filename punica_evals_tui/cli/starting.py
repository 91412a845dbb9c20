"""`init`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.starters import KINDS

if TYPE_CHECKING:
    from punica_evals_tui.operations.starting import Started

# Click doesn't rewrap a paragraph that starts with \b.
_INIT_HELP = """\b
Kinds of starter:
""" + "\n".join(f"  {kind:<12}{purpose}" for kind, purpose in KINDS.items())


@click.command(epilog=_INIT_HELP)
@click.option("--prompt", metavar="FILE", help="Measure the prompt in this file.")
@click.option("--python", metavar="FILE:FUNCTION", help="Measure this function, in its own environment.")
@click.option("--url", metavar="URL", help="Measure this HTTP service.")
@click.option("--suite", metavar="ID", help="The suite's id. Default: the file's name.")
@click.option("--model", metavar="MODEL", help="The model that gets the prompt.")
@click.option("--output", metavar="PATH", help="The answer's field, in a reply that is an object.")
@click.option("--cases", metavar="FILE", help="Start with the cases in this file, read as `import` reads it.")
@click.option("--kind", type=click.Choice(list(KINDS)), metavar="KIND", help="Add a starter suite of this kind.")
@click.pass_obj
def init(
    screen: Output,
    prompt: str | None,
    python: str | None,
    url: str | None,
    suite: str | None,
    model: str | None,
    output: str | None,
    cases: str | None,
    kind: str | None,
) -> None:
    """Add a suite on your own prompt, function or service, or an example. Overwrites nothing."""
    from punica_evals_tui.operations.starting import NewSuite, create_own_suite, create_starter, must_name_a_model

    is_own = (prompt, python, url) != (None, None, None)
    if is_own and kind:
        raise bad("--kind adds an example, and not a suite on your own product", "Give one or the other.")
    if not is_own and (suite or output or cases):
        raise bad("--suite, --output and --cases need something to measure", "Add --prompt, --python or --url.")
    bench = options.workbench()
    root = bench.root if is_own or kind else Path.cwd()
    needs_model = prompt or not (is_own or kind or bench.workspace().exists)
    if needs_model and not model and sys.stdin.isatty() and must_name_a_model(bench.workspace()):
        model = click.prompt("Which model of your server? (Enter if it has only one)", "", show_default=False) or None
    if is_own:
        if python and (Path.cwd() / python.rpartition(":")[0]).is_file():
            python = _absolute(python)
        new = NewSuite(_absolute(prompt), python, url, suite, model, output, _absolute(cases))
        _report(screen, root, create_own_suite(root, new))
    else:
        _report(screen, root, create_starter(root, kind, model), needs_model=kind in (None, "vision"))


def _absolute(path: str | None) -> str | None:
    """A path is typed from where one stands, which may be below the root."""
    return path and str(Path.cwd() / path)


def _report(screen: Output, root: Path, started: "Started", *, needs_model: bool = False) -> None:
    from punica_evals_tui.operations.starting import missing_local_model

    if root != Path.cwd():
        screen.print(f"In the workspace at {root}:")
    for verb, names in (("created", started.created), ("extended", started.extended), ("kept", started.kept)):
        for name in names:
            screen.print(f"{verb:<8} {name}")
    for note in started.notes:
        screen.print(f"\n{note}")
    profile = "vision" if started.suite == "vision" else None
    if needs_model and (missing := missing_local_model(options.workbench().workspace(), profile)):
        screen.print(f"\n{missing}\nOr set OPENAI_API_KEY, and `default: openai` in that file.")
        screen.print("For a suite that needs no model, run `punica-evals init --kind classifier`.")
    run = f"punica-evals run {started.suite}" if started.suite else "punica-evals run"
    screen.print(f"\nNext: `{run}` gives a verdict, and `punica-evals` opens the panel.")


COMMANDS = [init]
