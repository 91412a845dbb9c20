"""`init`."""

from pathlib import Path

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.starters import KINDS

# Click doesn't rewrap a paragraph that starts with \b.
_KINDS_HELP = "\b\nKinds:\n" + "\n".join(f"  {kind:<12}{purpose}" for kind, purpose in KINDS.items())


@click.command(epilog=_KINDS_HELP)
@click.option("--kind", type=click.Choice(list(KINDS)), metavar="KIND", help="Add a starter suite of this kind.")
@click.pass_obj
def init(output: Output, kind: str | None) -> None:
    """Create a starter workspace here. Overwrites nothing."""
    from punica_evals_tui.operations.starting import create_starter

    root = options.workbench().root if kind else Path.cwd()
    started = create_starter(root, kind)
    if root != Path.cwd():
        output.print(f"In the workspace at {root}:")
    for verb, names in (("created", started.created), ("extended", started.extended), ("kept", started.kept)):
        for name in names:
            output.print(f"{verb:<7} {name}")
    for note in started.notes:
        output.print(f"\n{note}")
    if kind is None:
        _warn_if_no_model(output)
    run = f"punica-evals run {kind}" if kind else "punica-evals run"
    output.print(f"\nNext: `punica-evals` opens the panel, and `{run}` runs headless.")


def _warn_if_no_model(output: Output) -> None:
    from punica_evals_tui.operations.catalog import require_local_model

    try:
        require_local_model(options.workbench())
    except BadInput as missing:
        output.print(f"\n{missing}\nOr set OPENAI_API_KEY, and `default: openai` in that file.")
        output.print("For a suite that needs no model, run `punica-evals init --kind classifier`.")


COMMANDS = [init]
