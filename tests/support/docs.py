"""Doing what a page of the manual says, and checking that it prints what the page shows.

A block under a line that names a file is that file or, as `diff`, a change to it. A block of `sh` is commands, each of
which must succeed unless it ends in `# exits 1`. Each line of a `text` block after it must be part of a line that those
commands printed, where runs of spaces count as one and `…` stands for anything.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.forked import run_command

ROOT = Path(__file__).parent.parent.parent
BLOCK = re.compile(r"^(?:`([^`\n]+)`:\n\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def page(name, section=None):
    text = (ROOT / "docs" / name).read_text("utf-8")
    return text.split(f"\n## {section}\n")[1].split("\n## ")[0] if section else text


def follow(name, project, section=None, before=lambda command: None):
    """What the commands printed, in order. `before` stands in for what the page has the reader do in the panel."""
    printed, latest = [], None
    for file, language, body in BLOCK.findall(page(name, section)):
        if language == "sh":
            latest = ""
            for command in body.splitlines():
                before(command)
                done = _execute(command, project)
                printed.append(done.stdout)
                latest += done.stdout + done.stderr
            continue
        if file and language == "diff":
            _change(project.root / file, body)
        elif file:
            project.write(file, body.encode())
        elif language == "text" and latest is not None:
            _require_printed(body, latest)
        latest = None
    return printed


def _execute(command, project):
    if re.fullmatch(r"punica-evals [^$|&<>*;]*", command):
        done = run_command(shlex.split(command, comments=True)[1:], project.root)
    else:
        done = _in_a_shell(command, project)
    assert done.returncode == command.endswith("# exits 1"), f"{command}\n{done.stdout}{done.stderr}"
    return done


def _in_a_shell(command, project):
    # What the reader installs must stay out of the tests' own environment.
    installed = project.root.parent / "installed"
    line = command.replace("pip install", f"pip install --target {installed}")
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{installed}{os.pathsep}{ROOT}",
    }
    return subprocess.run(line, shell=True, cwd=project.root, env=env, capture_output=True, encoding="utf-8")


def _change(path, diff):
    text = path.read_text("utf-8")
    hunks = re.findall(r"((?:^-.*\n)+)((?:\+.*\n)*)", diff, re.MULTILINE)
    assert "".join(old + new for old, new in hunks) == diff, "each change must start with the lines that it replaces"
    for hunk in hunks:
        old, new = (re.sub(r"(?m)^.", "", lines) for lines in hunk)
        assert text.count(old) == 1, f"{path.name} doesn't hold this exactly once:\n{old}"
        text = text.replace(old, new)
    path.write_text(text, "utf-8")


def _require_printed(shown, printed):
    lines = "\n".join(" ".join(line.split()) for line in printed.splitlines())
    for line in shown.splitlines():
        found = re.search(".*".join(re.escape(part.strip()) for part in " ".join(line.split()).split("…")), lines)
        assert found, f"the page shows\n{line}\nbut the commands printed\n{printed}"
