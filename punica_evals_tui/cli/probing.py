"""`probe`."""

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import ExitCode


@click.command()
@options.suites
@click.option("--judge", is_flag=True, help="Also try the checks that call a model, on 20 cases.")
@options.approve
@options.as_json
@click.pass_obj
def probe(output: Output, suites: tuple[str, ...], judge: bool, approve: tuple[str, ...], as_json: bool) -> ExitCode:
    """Put broken answers through a suite, to see whether its gate would notice.

    It calls no target and stores nothing. It exits 0 only if every breakage is caught.
    """
    from punica_evals_tui.cli.execution import drive
    from punica_evals_tui.display.probing import probe_text
    from punica_evals_tui.operations import probing

    bench = options.workbench()
    result = drive(output, bench, lambda _, control: probing.probe(bench, suites, judge, control, approve))
    if as_json:
        output.json(result.to_json())
    else:
        output.print(probe_text(result))
    return result.exit_code


COMMANDS = [probe]
