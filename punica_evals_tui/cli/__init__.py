"""The command line. Each command imports what it needs when it runs, so that start-up stays short."""

import gc
import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from punica_evals_tui import own_process
from punica_evals_tui.cli import (
    blaming,
    calling,
    comparing,
    importing,
    inspecting,
    merging,
    past,
    people,
    probing,
    running,
    setup,
    starting,
)
from punica_evals_tui.cli.help import GroupedCommands, add_examples
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import BadInput, ExitCode, Unfinished, bad
from punica_evals_tui.version import __version__


def _turn_log_on(context: click.Context, _: click.Parameter, verbose: bool) -> None:
    if verbose and not context.resilient_parsing:
        context.meta["verbose"] = True
        own_process.start_log()


_verbose = click.option(
    "--verbose", is_flag=True, expose_value=False, callback=_turn_log_on, help="Write a debug log to stderr."
)


@click.group(cls=GroupedCommands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "folder", type=click.Path(exists=True, file_okay=False), metavar="DIR", help="Start in DIR.")
@_verbose
@click.version_option(__version__, prog_name="punica-evals")
@click.pass_context
def cli(context: click.Context, folder: str | None) -> ExitCode | None:
    """I changed a prompt, a model or a temperature; what broke?

    With no command, opens the panel. `COMMAND --help` has its flags and an example.

    Exit codes: 0 passed, 1 the gate failed, 2 bad usage or a
    bad file, 3 could not finish, 130 interrupted.
    """
    if folder:
        os.chdir(folder)
    return _panel([]) if context.invoked_subcommand is None else None


@cli.command("open")
@click.argument("suite", metavar="FILE.json|builtin", type=click.Path())
@_verbose
def open_suite(suite: str) -> ExitCode:
    """Open the panel with a JSON suite in its tree."""
    return _panel([suite])


def _panel(suites: list[str]) -> ExitCode:
    from punica_evals_tui.operations import Workbench

    workbench = Workbench(Path.cwd())
    sources = [workbench.source(name) for name in suites]
    for source in sources:
        workbench.workspace().suite(source)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise bad("the panel needs a terminal", "Use `punica-evals run` to run headless.")
    from punica_evals_tui.panel.app import EvalsApp

    os.chdir(workbench.root)
    if (context := click.get_current_context()).meta.get("verbose"):
        import tempfile

        # The panel has the terminal, so the log goes to a file.
        with tempfile.NamedTemporaryFile(prefix="punica-evals-", suffix=".log", delete=False) as log:
            own_process.pass_log_on(log.name)
        context.obj.warn(f"The debug log is in {log.name}")
    app = EvalsApp(workbench, sources)
    app.run()
    return ExitCode.UNFINISHED if app.return_code else ExitCode.PASSED


for _module in (
    blaming,
    calling,
    comparing,
    importing,
    inspecting,
    merging,
    past,
    people,
    probing,
    running,
    setup,
    starting,
):
    for _command in _module.COMMANDS:
        cli.add_command(_verbose(_command))
for _command in cli.commands.values():
    add_examples(_command)


def main() -> NoReturn:
    own_process.set_up_process()
    output = Output()
    output.guard_streams()
    try:
        code = cli.main(sys.argv[1:], "punica-evals", standalone_mode=False, obj=output) or 0
    except click.ClickException as error:
        error.show()
        code = ExitCode.BAD_INPUT
    except BadInput as error:
        for problem in error.problems:
            output.warn(f"error: {problem}")
        code = ExitCode.BAD_INPUT
    except (Unfinished, OSError) as error:
        output.warn(f"error: could not finish: {error}")
        code = ExitCode.UNFINISHED
    except (click.Abort, KeyboardInterrupt):
        code = ExitCode.INTERRUPTED
    code = output.finish(code)
    threads = sys.modules.get("punica_evals_tui.gateway.threads")
    if threads and threads.any_abandoned():
        os._exit(code)  # a stuck capability may hold threads that a normal exit would wait for
    gc.freeze()  # or Python would first take every object apart, which is a fifth of a short command's time
    sys.exit(code)
