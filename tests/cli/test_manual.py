"""The pages on reading a result and on scripts, followed as a reader would."""

import re

import pytest

from punica_evals_tui.operations.filters import Field, Kind
from tests.support.docs import follow, page
from tests.support.project import case

PROMPT = "You answer for a bicycle shop.\nReturns are accepted within 30 days.\nWe are closed on Sunday.\n"


@pytest.fixture
def spoilt(project, server):
    """A suite that passed, and whose prompt has since lost a fact."""
    server.answer = lambda request: request.body["messages"][0]["content"]
    returns = [case(f"returns{n}", contains="30 days") | {"category": "returns"} for n in range(1, 9)]
    hours = [case(f"hours{n}", contains="Sunday") | {"category": "hours"} for n in range(1, 12)]
    rows = [*returns, *hours, case("greeting", maxWords=5) | {"category": "hours"}]
    thresholds = {"assert.pass": {"min": 0.8, "noRegression": True}}
    target = {"model": "m", "systemPromptFile": "prompt.md"}
    project.suites(project.entry("support", rows, target, samples=1, thresholds=thresholds))
    project.write("prompt.md", PROMPT)
    assert project.run().passed
    project.write("prompt.md", PROMPT.replace("Returns are accepted within 30 days.", "Be friendly."))
    return project


def test_the_page_on_results_shows_what_is_printed(spoilt):
    follow("results.md", spoilt)
    assert "returns1" in (spoilt.root / "report.html").read_text("utf-8")


def test_the_loop_for_scripts_ends_in_a_pass(spoilt):
    def mend(command):
        if "--failed" in command:
            spoilt.write("prompt.md", PROMPT)

    assert '"pass": true' in follow("scripts.md", spoilt, before=mend)[-1]


def test_the_keys_that_the_page_names_are_printed(spoilt):
    result = spoilt.run().to_json()
    rows = page("scripts.md", "A suite's JSON").split("|---|---|\n")[1].strip().splitlines()
    named = {key for row in rows for key in re.findall(r"`(\w+)`", row.split(" | ")[0])}
    assert len(named) > 20
    assert named - result.keys() == set()


def test_every_term_of_the_filter_is_listed():
    terms = [f"is:{kind}" for kind in Kind] + [f"{field}:" for field in Field if field]
    assert [term for term in terms if f"`{term}" not in page("commands.md", "Filters")] == []
