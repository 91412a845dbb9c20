import json
import re
from contextlib import nullcontext

import pytest

from punica_evals_tui import run_async
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.history import make_baseline
from punica_evals_tui.panel.actions.editing import editor_command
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
    await run_async(root=project.root, update_baseline=True)
    make_baseline(Workbench(project.root), [project.state()])
    project.prompt("G")
    await run_async(root=project.root, update_baseline=True)
    server.requests.clear()
    return project


@pytest.fixture
def editor(project, monkeypatch):
    """`editor(panel, "s/a/b/")` makes that what the next edit does."""

    def prepare(panel, change):
        monkeypatch.setattr(panel.app, "suspend", nullcontext)  # there is no terminal to hand over
        monkeypatch.setenv("EDITOR", f"""sh {project.write("edit.sh", f"sed -i.bak '{change}' $2")}""")

    return prepare


async def test_from_a_regression_to_a_new_baseline_without_leaving_the_panel(spoilt, server, editor):
    first = baseline_run(spoilt)
    async with panel_on(spoilt, (80, 24)) as panel:
        await panel.shows("FAIL", "cases got worse", "-0.86 worse", "- ABCDEFG", "+ G")
        await panel.press("g")
        assert re.search(r'Baseline .*│ This run .*\n ✓ ABCDEFG +│ ✗ assert: contains: missing "A"\s+│ G', panel.text)

        editor(panel, "s/^systemPrompt.*/systemPrompt: ABCDG/")
        await panel.press("p")
        await panel.shows("stale", "edited since: systemPrompt")
        await panel.run("r")
        assert [request.question for request in server.requests] == ["Say A"]
        assert re.search(r"Before +run .*│ Now +trial .*\n.*│ ▶ ✓ ABCDG", panel.text)
        await panel.run("f")
        await panel.shows("FAIL", "fixed 4, still failing 2", "✗ → ✓ D", "✗ → ✗ E")
        assert len(server.requests) == 1 + 6

        editor(panel, "s/^systemPrompt.*/systemPrompt: ABCDEFGH/")
        await panel.run("p", "/", *"id:E,F", "enter", "R")
        await panel.shows("fixed 2, still failing 0")
        await panel.press("escape", "escape")
        await panel.shows("1 fails", "trial stale fail")
        await panel.run("r")
        await panel.shows("1 passes")
        assert "stale" not in panel.text
        await panel.press("b")
    assert baseline_run(spoilt) == spoilt.state().header.id != first


async def test_b_on_a_failed_run_asks_then_compares_with_it_at_once_and_is_undone(spoilt):
    before = spoilt.baseline.read_bytes()
    async with panel_on(spoilt, (80, 24)) as panel:
        await panel.press("b", "enter")
        await panel.shows("This run failed. Make it the baseline?")
        assert spoilt.baseline.read_bytes() == before
        await panel.run("y")
        await panel.shows("This run is the baseline.", "0.00 same")
        assert "worse" not in panel.text
        await panel.press("g")
        assert panel.listed == []
        await panel.run("u")
        assert panel.listed == list("ABCDEF")
    assert spoilt.baseline.read_bytes() == before


async def test_an_edited_expectation_shows_with_the_key_that_scores_again(spoilt, server, editor):
    before = spoilt.dataset.read_bytes()
    async with panel_on(spoilt, (80, 24)) as panel:
        editor(panel, '1s/"contains": "A"/"contains": "G"/')
        await panel.press("g", "e")
        await panel.shows("Expect    {contains: G}", "S scores")
        await panel.run("S")
        assert panel.listed == list("BCDEF")
        await panel.press("u")
    assert server.requests == []
    assert spoilt.dataset.read_bytes() == before


async def test_a_trial_of_other_files_marks_no_case_as_fixed(spoilt):
    spoilt.prompt("ABCDEFG")
    await run_async(root=spoilt.root, failed=True)
    async with panel_on(spoilt) as panel:
        await panel.shows("fixed 6", "✗ → ✓ A")
        spoilt.prompt("G")
        await panel.until(lambda: "fixed" not in panel.text and "→ ✓" not in panel.text)


async def test_a_case_is_not_called_fixed_until_all_its_samples_are_in(project, server):
    project.profile(concurrency=1)
    project.suite([case("a", contains="yes")], samples=2)
    server.in_turn("no", "no", "yes", say("late", delay=120))
    await run_async(root=project.root, update_baseline=True)
    async with panel_on(project) as panel:
        await panel.press("enter", "r")
        await panel.shows("✗✗ → ✓·")
        assert "fixed" not in panel.text


async def test_history_says_what_changed_and_two_runs_are_the_list_with_a_filter(spoilt):
    spoilt.prompt("AB")
    spoilt.commit()
    await run_async(root=spoilt.root, update_baseline=True)
    async with panel_on(spoilt, (80, 24)) as panel:
        await panel.press("h", "l", *"two facts", "enter")
        await panel.shows("two facts", "systemPrompt", spoilt.git("rev-parse", "HEAD")[:7])
        await panel.run("v")
        await panel.shows('B run "two facts"', "1 got worse, 2 better", "against:")
        assert re.search(r"▌✓ → ✗ G .* regressed", panel.text)
        await panel.press("/", *"is:fixed", "enter")
        assert panel.listed == ["A", "B"]
        await panel.run("h", "G", "space", "home", "v")
        await panel.shows("5 got worse, 0 better")
        await panel.choose("two fac")
        await panel.press("h", "j", "b", "y")
        assert baseline_run(spoilt) == spoilt.state("latest~1").header.id
        await panel.press("escape", "u", "u")
    assert spoilt.state().header.label == ""


async def test_a_case_is_added_in_the_shape_of_the_others_and_no_other_byte_changes(project):
    project.suite([passing(1)[0] | {"category": "billing"}])
    before = project.dataset.read_text()
    async with panel_on(project, (80, 24)) as panel:
        await panel.press("j", "+")
        await panel.shows('"category": "billing"')
        await panel.press("escape", "k", "+", "enter")
        await panel.shows("The case needs an input")
        await panel.press(*"Où est [b]?", "tab", *"{bad", "enter")
        await panel.shows("Expect is not valid JSON")
        await panel.press("ctrl+u", *"est", "tab", *"c0", "enter")
        await panel.shows("'c0'")
        assert project.dataset.read_text() == before
        await panel.press("ctrl+u", "enter")
        assert panel.selected == "case-2"
        added = '{"id": "case-2", "input": "Où est [b]?", "expect": {"contains": "est"}}\n'
        assert project.dataset.read_text() == before + added
        await panel.press("u")
    assert project.dataset.read_text() == before


@pytest.mark.parametrize(
    ("editor", "expected"),
    [("vim", ["vim", "+7", "/a b"]), ("code -w", ["code", "-w", "--goto", "/a b:7"]), ("hx", ["hx", "/a b:7"])],
)
def test_the_editor_is_opened_at_the_line(monkeypatch, editor, expected):
    monkeypatch.setenv("EDITOR", editor)
    assert editor_command("/a b", 7) == expected
