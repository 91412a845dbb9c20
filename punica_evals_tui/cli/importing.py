"""`import`."""

from typing import TypedDict, Unpack

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output

_CHECKS = ["contains", "containsAny", "equals", "number", "regex", "label", "judge", "similarity", "promptfoo"]
_CHOICE_BY = ["letter", "text", "index0", "index1"]
_LINE = click.IntRange(min=1)


class _ImportFlags(TypedDict):
    """The fields of `Request`, which is imported only once the command runs."""

    suite: str | None
    target: str | None
    append: bool
    dry_run: bool
    skip_unsupported: bool
    id: str | None
    input: tuple[str, ...]
    expected: str | None
    category: str | None
    output: str | None
    choices: tuple[str, ...]
    keep_field: tuple[str, ...]
    where: tuple[str, ...]
    rows: str | None
    expect_as: str | None
    choice_by: str | None
    decimal: str | None
    quotes: str | None
    short_rows: bool
    skip_line: tuple[int, ...]
    keep_line: tuple[int, ...]


@click.command("import")
@click.argument("file", type=click.Path())
@click.option("--suite", metavar="ID", help="The suite's id. Default: the file's name.")
@click.option("--target", metavar="ID", help="Send the cases to a target that you have. Default: a new, empty prompt.")
@click.option("--append", is_flag=True, help="Add the file's new cases to a suite that you have.")
@click.option("--dry-run", is_flag=True, help="Show what would be written, and write nothing.")
@click.option("--id", metavar="FIELD", help="The field with each case's id; '' numbers the rows.")
@click.option("--input", multiple=True, metavar="FIELD", help="The field with the question. Several make an object.")
@click.option("--expected", metavar="FIELD", help="The field with the right answer; '' for none.")
@click.option("--category", metavar="FIELD", help="The field with the category.")
@click.option(
    "--output", metavar="FIELD", help="The field with a recorded answer or, with --target, its reply's answer."
)
@click.option("--choices", multiple=True, metavar="FIELD", help="The field with the choices, or each one's.")
@click.option("--keep-field", multiple=True, metavar="FIELD", help="Copy this field too. Others are left out.")
@click.option("--where", multiple=True, metavar="FIELD=VALUE", help="Keep only the rows that have this value.")
@click.option("--rows", metavar="PATH", help="The list of rows, inside a JSON object.")
@click.option("--expect-as", type=click.Choice(_CHECKS), help="The check for the right answer. Default: by the column.")
@click.option("--choice-by", type=click.Choice(_CHOICE_BY), help="How the right answer names a choice.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="The sign before a number's decimals.")
@click.option("--quotes", type=click.Choice(["csv", "literal"]), help="Whether quotes enclose a cell, or are text.")
@click.option("--short-rows", is_flag=True, help="Read a short row as lacking only its last cells.")
@click.option("--skip-line", multiple=True, type=_LINE, metavar="N", help="Leave out this line's row. Repeatable.")
@click.option("--keep-line", multiple=True, type=_LINE, metavar="N", help="Keep a row that looks like a total.")
@click.option("--skip-unsupported", is_flag=True, help="Import a promptfoo config without what can't be carried over.")
@click.pass_obj
def import_command(screen: Output, /, file: str, **flags: Unpack[_ImportFlags]) -> None:
    """Add a suite from a table, a log, traces, a promptfoo config or a JSON suite."""
    from punica_evals_tui.operations.starting import Request, import_file

    for line in import_file(options.workbench().workspace(), file, Request(**flags)).lines:
        screen.print(line)


COMMANDS = [import_command]
