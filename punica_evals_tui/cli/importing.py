"""`import`."""

from typing import Any

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output

_CHECKS = ["contains", "containsAny", "equals", "number", "regex", "label", "judge", "similarity", "promptfoo"]
_LINE = click.IntRange(min=1)


@click.command("import")
@click.argument("file", type=click.Path())
@click.option("--suite", metavar="ID", help="The suite's id. Default: the file's name.")
@click.option("--target", metavar="ID", help="An instruction class or capability. Default: a new, plain class.")
@click.option("--append", is_flag=True, help="Add the file's new cases to a suite that you have.")
@click.option("--id", metavar="FIELD", help="The field with each case's id; '' numbers the rows.")
@click.option("--input", multiple=True, metavar="FIELD", help="The field with the question. Several make an object.")
@click.option("--expected", metavar="FIELD", help="The field with the right answer; '' for none.")
@click.option("--category", metavar="FIELD", help="The field with the category.")
@click.option("--output", metavar="FIELD", help="The field with a recorded answer, to score with no target call.")
@click.option(
    "--choices", multiple=True, metavar="FIELD", help="The field with the choices, or each one's; '' for none."
)
@click.option("--expect-as", type=click.Choice(_CHECKS), help="The check for the right answer. Default: by the column.")
@click.option(
    "--choice-by",
    type=click.Choice(["letter", "text", "index0", "index1"]),
    help="How the right answer names a choice. An index counts from 0 or from 1.",
)
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="The sign before a number's decimals.")
@click.option("--quotes", type=click.Choice(["csv", "literal"]), help="Whether quotes enclose a cell, or are text.")
@click.option("--short-rows", is_flag=True, help="Read a short row as lacking only its last cells.")
@click.option("--skip-line", multiple=True, type=_LINE, metavar="N", help="Leave out this line's row. Repeatable.")
@click.option("--keep-line", multiple=True, type=_LINE, metavar="N", help="Keep a row that looks like a total.")
@click.pass_obj
def import_command(screen: Output, /, file: str, **flags: Any) -> None:
    """Add a suite from a CSV, jsonl, a JSON array, a log or a JSON suite."""
    from punica_evals_tui.operations.importing import Request, import_file

    for line in import_file(options.workbench().workspace(), file, Request(**flags)):
        screen.print(line)


COMMANDS = [import_command]
