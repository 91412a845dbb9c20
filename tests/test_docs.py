"""The docs' examples run, and what they list matches the product."""

import json
import re

import pytest

import punica_evals_tui
from punica_evals_tui.cli import cli
from punica_evals_tui.datatypes import limits
from punica_evals_tui.engines.assertions.checks import CHECKS
from tests.support.docs import BLOCK, ROOT, follow, page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def assistant(bare, server):
    """A model that knows only what its system prompt says."""
    server.answer = lambda request: request.body["messages"][0]["content"].split("facts.\n")[-1]
    return bare


def test_the_manifest_suite_runs(bare, server):
    server.answer = lambda request: "\n".join(request.body["messages"][0]["content"].splitlines()[1:3])
    assert re.search(r"manifest\.valid +1\.00", follow("engines.md", bare)[0])


def test_the_engine_that_reaches_a_model_runs(project, server):
    (code,) = (body for _, language, body in BLOCK.findall(page("engines.md")) if language == "python")
    server.answer = "Yes."
    project.write("polite.py", code)
    project.capability("evals.polite.score", python="polite.py:score")
    project.suite([{"id": 1, "input": "Hi"}], engines=["polite"])
    result = project.run()
    assert (result.verdicts["polite"]["pass"], result.engine_spend.calls) == (1, 1)


def test_the_json_suite_and_the_import_run(bare, server):
    server.answer = "Lima"
    _, imported, *_, smoke = follow("importing.md", bare)
    assert "1 rubric not graded" in smoke
    assert re.search(r"assert\.contains +1\.00", imported)


def test_the_pipeline_runs(assistant):
    assistant.cli("init")
    follow("pipelines.md", assistant)
    assert json.loads((assistant.root / "release-note.json").read_text()).startswith("Evals passed in run 2")


def test_the_pytest_example_passes(assistant):
    assistant.cli("init")
    assert "1 passed" in follow("python-api.md", assistant)[0]


def test_the_public_api_is_what_the_docs_list():
    names, members = (re.findall(r"^\| `(.*?)` \|", part, re.MULTILINE) for part in page("python-api.md").split("## "))
    assert sorted(names) == sorted(punica_evals_tui.__all__)
    listed = set(re.findall(r"(\w+)(?:\(.*?\))?(?:`|$)", "`".join(members)))
    assert listed == {name for name in vars(punica_evals_tui.Gateway) if not name.startswith("_")}


def test_every_limit_is_stated():
    def shown(name, value):
        if name.endswith("_BYTES"):
            return f"{value // limits.MB} MB"
        return f"{value:g} s" if name.endswith("_SECONDS") else f"{value:,}"

    real = [shown(name, value) for name, value in vars(limits).items() if name.isupper() and name != "MB"]
    stated = [row.split(" | ")[1] for row in page("limits.md").splitlines() if row.startswith("| ")][1:]
    assert sorted(stated) == sorted(real)


def test_every_command_flag_of_run_and_check_is_listed():
    flags = [flag for parameter in cli.commands["run"].params for flag in parameter.opts if flag.startswith("--")]
    assert [name for name in [*cli.commands, *flags] if f"`{name}" not in page("commands.md")] == []
    assert [key for key in CHECKS if f"`{key}`" not in page("engines.md")] == []


@pytest.mark.parametrize("source", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(source):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text("utf-8")):
        target = source.parent / (file or source.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
