"""Import a file into a test's project, in this process."""

import json

from punica_evals_tui.operations.starting import Request, import_file
from punica_evals_tui.workspace.workspace import Workspace


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def words(*answers):
    """What an imported answer is expected as."""
    return {"contains": list(answers), "match": "words"}


def say(project, content, name="in.csv", **flags):
    """What `import` prints. The suite is called `new`."""
    path = project.write(name, content.encode() if isinstance(content, str) else content)
    flags = {key: (value,) if key == "input" and isinstance(value, str) else value for key, value in flags.items()}
    return "\n".join(import_file(Workspace(project.root), path, Request(**{"suite": "new"} | flags)).lines)


def lines_of(project):
    return [json.loads(row) for row in (project.root / ".punica/evals/new.jsonl").read_text("utf-8").splitlines()]


def bring(project, content, name="in.csv", **flags):
    say(project, content, name, **flags)
    return lines_of(project)


def refused(project, content, name="in.csv", **flags):
    """The message, once it is sure that nothing was written."""
    before = project.stored()
    message = project.refusal(lambda: say(project, content, name, **flags))
    assert project.stored() == before
    return message
