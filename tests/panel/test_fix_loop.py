import json
import re
from contextlib import nullcontext

import pytest

from punica_evals_tui import run_async
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.history import make_baseline
from punica_evals_tui.panel.editor import editor_command
from tests.support.panel import panel_on
from tests.support.project import case, passing
from tests.support.server import say


def baseline_run(project):
    return json.loads(project.baseline.read_text())["suites"]["s"]["runId"]


@pytest.fixture
async def spoilt(project, server):
    """The model says what its prompt says. Since the baseline, the prompt has lost all but one of seven facts."""
    server.answer = lambda request: request.body["messages"][0]["content"]
    facts = [case(name, f"Say {name}", contains=name) for name in "ABCDEFG"]
    project.suite(facts, thresholds={"assert.pass": 0.9}, top={"baselineUpdate": "manual"})
    project.prompt("ABCDEFG")
    await run_async(root=project.root)
    make_baseline(Workbench(project.root), [project.state()])
    project.prompt("G")
    await run_async(root=project.root)
    server.requests.clear()
    return project


async def test_from_a_regression_to_a_new_baseline_without_leaving_the_panel(spoilt, server, monkeypatch):
    first = baseline_run(spoilt)

    def editor_writes(prompt):
        editor = spoilt.write("edit.sh", f"sed -i.bak 's/^systemPrompt.*/systemPrompt: {prompt}/' \"$2\"")
        monkeypatch.setenv("EDITOR", f"sh {editor}")

    async with panel_on(spoilt, (80, 24)) as panel:
        monkeypatch.setattr(panel.app, "suspend", nullcontext)  # there is no terminal to hand over
        await panel.shows("FAIL", "-0.86", "worse", "- ABCDEFG", "+ G", "Regressed (6)", "1.00 -> 0.00")
        await panel.press("g")
        assert re.search(r"Baseline .*│ This run .*\n ✓ ABCDEFG +│ ✗ assert: contains: missing \"A\"\s+│ G", panel.text)

        editor_writes("ABCDG")
        await panel.press("p")
        await panel.shows("stale", "edited since: systemPrompt")
        await panel.run("r")
        assert [request.question for request in server.requests] == ["Say A"]
        assert re.search(r"Before +run .*│ After +trial .*\n.*│ ✓ ABCDG\s+G +│", panel.text)
        await panel.run("f")
        await panel.shows("FAIL", "fixed 4, still failing 2", "✗ → ✓ D", "✗ → ✗ E")
        assert len(server.requests) == 1 + 6

        editor_writes("ABCDEFGH")
        await panel.run("p", "/", *"is:failed say e", "enter", "r")
        await panel.shows("fixed 1, still failing 0")
        await panel.press("b")
        await panel.press("escape", "escape")
        await panel.shows("1 fails", "trial stale fail")
        await panel.run("W")
        await panel.shows("1 passes")
        assert "stale" not in panel.text
        await panel.press("b")
    assert baseline_run(spoilt) == spoilt.state().header.id != first


async def test_r_in_a_filtered_list_tries_all_that_are_listed(spoilt, server):
    async with panel_on(spoilt) as panel:
        await panel.press("/", *"nothing like it", "enter", "r")
        assert panel.app.runs.active is None
        await panel.run("escape", "enter", "/", *"is:regressed", "enter", "r")
    assert sorted(request.question[-1] for request in server.requests) == list("ABCDEF")
    assert spoilt.state().result.partial


async def test_a_case_is_not_called_fixed_until_all_its_samples_are_in(project, server):
    project.profile(concurrency=1)
    project.suite([case("a", contains="yes")], samples=2)
    server.in_turn("no", "no", "yes", say("late", delay=120))
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        await panel.press("enter", "r")
        await panel.shows("✗✗ → ✓·")
        assert "fixed" not in panel.text


async def test_any_two_runs_are_compared_case_by_case_and_labelled(spoilt):
    spoilt.prompt("AB")
    await run_async(root=spoilt.root)
    async with panel_on(spoilt, (80, 24)) as panel:
        await panel.press("h", "l", *"two facts", "enter")
        await panel.shows('history  run "two facts"')
        await panel.press("v")
        await panel.shows('B run "two facts"', "regressed 1, fixed 2")
        assert re.findall(r"([✓✗] → [✓✗] [A-G]) +Say . +(\w*)", panel.text)[:4] == [
            ("✓ → ✗ G", "regressed"),
            ("✗ → ✓ A", "fixed"),
            ("✗ → ✓ B", "fixed"),
            ("✗ → ✗ C", ""),
        ]
        await panel.press("/", *"is:fixed", "enter")
        assert panel.listed == ["A", "B"]
        await panel.press("w")
        await panel.shows("two runs", "Regressed (1)")
        await panel.press("escape", "escape", "escape", "G", "space", "home", "v")
        await panel.shows("regressed 5, fixed 0")
        await panel.press("ctrl+p", *"two fac", "enter", "j", "b")
    assert baseline_run(spoilt) == spoilt.state("latest~1").header.id
    assert spoilt.state("two facts").header.id == spoilt.state().header.id


async def test_a_case_is_added_in_the_shape_of_the_others_and_no_other_byte_changes(project):
    project.suite(passing(1))
    before = project.dataset.read_text()
    async with panel_on(project, (80, 24)) as panel:
        await panel.press("+", "enter")
        await panel.shows("The case needs an input")
        await panel.press(*"Où est [b]?", "tab", *"{bad", "enter")
        await panel.shows("Expect is not valid JSON")
        await panel.press("ctrl+u", *"est", "tab", *"c0", "enter")
        await panel.shows("'c0'")
        assert project.dataset.read_text() == before
        await panel.press("ctrl+u", "enter")
        assert panel.app.home.rows.current == ("s", "case-2")
        await panel.run()
        await panel.shows("This run  trial", "✓ case-2")
    added = '{"id": "case-2", "input": "Où est [b]?", "expect": {"contains": "est"}}\n'
    assert project.dataset.read_text() == before + added


@pytest.mark.parametrize(
    ("editor", "expected"),
    [("vim", ["vim", "+7", "/a b"]), ("code -w", ["code", "-w", "--goto", "/a b:7"]), ("hx", ["hx", "/a b:7"])],
)
def test_the_editor_is_opened_at_the_line(monkeypatch, editor, expected):
    monkeypatch.setenv("EDITOR", editor)
    assert editor_command("/a b", 7) == expected
