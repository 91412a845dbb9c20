"""`invoke` and `pipeline`."""

import sys
from typing import TYPE_CHECKING

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import ExitCode, bad

if TYPE_CHECKING:
    from punica_evals_tui.datatypes.pipelines import StageResult


@click.command()
@click.argument("capability", metavar="ID")
@click.option("--input", "payload", default="{}", metavar="JSON", help="The payload; - reads it from stdin.")
@options.approve
@options.as_json
@click.pass_obj
def invoke(output: Output, capability: str, payload: str, approve: tuple[str, ...], as_json: bool) -> ExitCode:
    """Call a capability and print its answer as JSON. Exits 1 on `pass: false`."""
    from punica_evals_tui.cli.execution import drive
    from punica_evals_tui.datatypes.runs import checked_options

    try:
        value = jsontext.loads(sys.stdin.buffer.read().decode("utf-8-sig") if payload == "-" else payload)
    except ValueError as error:
        raise bad(f"--input is not JSON ({error})", """Write it like '{"suite": "support"}' or '"text"'.""") from None
    settings = checked_options(approve=approve)
    reply = drive(output, options.workbench(), lambda runs, control: runs.invoke(capability, value, settings, control))
    if reply.error is not None:
        output.warn(f"error: {capability} failed: {reply.error}")
        return ExitCode.UNFINISHED
    output.json(reply.value)
    said_no = isinstance(reply.value, dict) and reply.value.get("pass") is False
    return ExitCode.FAILED if said_no else ExitCode.PASSED


@click.command()
@click.option("--stage", "stages", multiple=True, metavar="ID", help="Only this stage. Repeatable.")
@options.approve
@options.as_json
@click.pass_obj
def pipeline(output: Output, stages: tuple[str, ...], approve: tuple[str, ...], as_json: bool) -> ExitCode:
    """Run the stages of .punica/mlops.yaml in order."""
    from punica_evals_tui.cli.execution import drive
    from punica_evals_tui.datatypes.runs import checked_options

    def report(stage: "StageResult") -> None:
        if not as_json:
            output.print(f"{stage.status:<8} {stage.id}" + (f": {stage.reason}" if stage.reason else ""))
            output.flush()

    settings = checked_options(approve=approve)
    result = drive(output, options.workbench(), lambda runs, control: runs.pipeline(stages, settings, control, report))
    if as_json:
        output.json(result.to_json())
    else:
        output.print(f"{'PASS' if result.passed else 'FAIL'} {result.reason}")
    return result.exit_code


COMMANDS = [invoke, pipeline]
