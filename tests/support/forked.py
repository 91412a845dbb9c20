"""The command in a process of its own, forked from one that has imported it, since tests start it hundreds of times."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from punica_evals_tui.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "punica_evals_tui.cli.execution",
        "punica_evals_tui.display.reports.terminal",
        "punica_evals_tui.engines.assertions",
        "punica_evals_tui.gateway.transports.http_client",
        "filelock",
        "pytest",
    ]
)


def run_command(arguments, folder):
    with tempfile.TemporaryDirectory() as scratch:
        out, err = Path(scratch, "out"), Path(scratch, "err")
        process = _CONTEXT.Process(target=_be_the_command, args=(arguments, folder, dict(os.environ), out, err))
        process.start()
        process.join(240)
        process.kill()
        process.join()
        printed = [path.read_text("utf-8", "replace") for path in (out, err)]
    return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def _be_the_command(arguments, folder, environment, out, err):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path, mode in ((0, Path(os.devnull), "r"), (1, out, "w"), (2, err, "w")):
        with path.open(mode) as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = ["punica-evals", *arguments]
    main()
