import itertools
import json
import re

import pytest

from punica_evals_tui import run_async
from punica_evals_tui.datatypes.errors import Place
from tests.support.panel import click_event, key_event, panel_on
from tests.support.project import case, passing
from tests.support.server import Reply, say


def decisions(project):
    rows = map(json.loads, project.dataset.read_text().splitlines())
    return {(r["id"], d["output"]): (d["verdict"], d.get("note")) for r in rows for d in r.get("decisions", [])}


@pytest.fixture
def undecided(project, server):
    """Two answers to each of a, b and c."""
    numbers = itertools.cycle([1, 2])
    server.answer = lambda request: f"{request.question} in {next(numbers)} days"
    project.profile(concurrency=1)
    project.suite([case("a"), case("b"), case("c"), *passing(1)], samples=2)
    project.run()
    return project


async def test_triage_by_key_with_notes_and_many_undos(undecided):
    original = undecided.dataset.read_bytes()
    async with panel_on(undecided, (80, 24)) as panel:
        await panel.press("a")
        await panel.shows("Awaiting a person: 6", "a in 1 days", "came 1 of 2 times")
        await panel.press("y")
        await panel.shows("a in [-1-]{+2+} days")
        await panel.press("n", "c", *"too slow", "enter")
        await panel.shows("Awaiting a person: 4", "FAIL")
        await panel.press("j", "Y")
        assert decisions(undecided) == {
            ("a", "a in 1 days"): ("pass", None),
            ("a", "a in 2 days"): ("fail", "too slow"),
            ("b", "b in 1 days"): ("pass", None),
            ("b", "b in 2 days"): ("pass", None),
        }
        assert panel.app.screen.row.output == "c in 1 days"
        await panel.press("u", "u", "u")
        await panel.shows("Awaiting a person: 5", "PASS")
        assert panel.app.screen.row.output == "a in 2 days"
        await panel.press("u", "u")
        assert undecided.dataset.read_bytes() == original
        assert "nothing to undo" in panel.message


async def test_triage_by_right_click(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("a")
        await panel.click("b in 1 days", button=3)
        await panel.click("Fail this answer")
        assert decisions(undecided) == {("b", "b in 1 days"): ("fail", None)}
        await panel.press("m", "y")
        assert ("b", "b in 2 days") in decisions(undecided)


async def test_a_note_straight_after_a_decision_belongs_to_that_decision(undecided):
    async with panel_on(undecided, (80, 24)) as panel:
        await panel.press("a", "j", "n", "c")
        await panel.shows("Note on a, just failed")
        await panel.press(*"curt", "enter", "y")
        assert decisions(undecided) == {("a", "a in 2 days"): ("fail", "curt"), ("b", "b in 1 days"): ("pass", None)}
        await panel.press("c", "tab", *"for this one", "enter", "y")
        assert decisions(undecided)["b", "b in 2 days"] == ("pass", "for this one")
        await panel.press("G", "y", "home", "y", "y", "c", *"the last", "enter")
        assert decisions(undecided)["c", "c in 1 days"] == ("pass", "the last")


async def test_a_pending_note_stays_in_view_until_it_is_saved_or_discarded(undecided):
    async with panel_on(undecided, (80, 24)) as panel:
        await panel.press("a", "c", *"keep me", "enter", "G", "y", "escape")
        await panel.shows("Note on a, until y or n: keep me")
        await panel.press("q")
        await panel.shows("Discard and quit")
        await panel.press("enter", "a", "n")
        assert decisions(undecided) == {("c", "c in 2 days"): ("pass", None), ("a", "a in 1 days"): ("fail", "keep me")}
        assert "until y or n" not in panel.text
        await panel.press("u")
        await panel.shows("until y or n: keep me")
        await panel.press("X")
        assert (panel.message, panel.app.notes) == ("Discarded the note: keep me", {})


async def test_a_key_meant_for_a_row_that_has_just_gone_decides_nothing(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("a")
        pressed = key_event("n")
        others = undecided.results()
        others.decide(others.rows()[:1], "pass", {})
        await panel.shows("Awaiting a person: 5")
        await panel.send(pressed)
        assert "Nothing was decided" in panel.message
    assert decisions(undecided) == {("a", "a in 1 days"): ("pass", None)}


async def test_rows_come_flagged_first_and_then_in_the_order_of_the_dataset(project, server):
    rejected = {"decisions": [{"output": "old", "verdict": "fail"}]}
    project.suite([case("slow"), case("quick"), case("flagged") | rejected])
    server.answer = lambda request: say("new", delay=0.2 * (request.question == "slow"))
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        await panel.press("a")
        assert re.findall(r"^.([⚑?]) (\w+)", panel.text, re.MULTILINE) == [
            ("⚑", "flagged"),
            ("?", "slow"),
            ("?", "quick"),
        ]


async def test_a_spot_check_hides_the_verdict_until_it_is_decided(project):
    project.suite([case("a", contains="never")], spotChecks=5)
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        for keys in (["a"], ["z"], ["escape", "m"]):
            await panel.press(*keys)
            assert "◐" in panel.text
            assert not re.search("✗|✓|missing|assert", panel.text)
        for query in ("is:failed", "is:passed", "missing"):
            await panel.press("escape", "/", *query)
            assert panel.listed == []
        await panel.press("escape", "y", "d")
        await panel.shows('missing "never"')
    assert '"spotCheck": true' in project.dataset.read_text()


async def test_a_decided_row_is_gone_after_a_restart_and_can_be_changed(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("a", "n")
    async with panel_on(undecided) as panel:
        await panel.shows("Awaiting a person: 5", "FAIL")
        await panel.press("a")
        await panel.shows("⚑")
        await panel.press("d", "home", "y")
        await panel.shows("PASS")
    assert decisions(undecided) == {("a", "a in 1 days"): ("pass", None)}


async def test_typing_a_filter_decides_nothing(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("a", "/", *"c in 2 day", "enter")
        assert (decisions(undecided), len(panel.app.screen.rows.items)) == ({}, 1)
        await panel.press("/", *"/c")
        assert panel.app.screen.filter_text.endswith("/c")
        await panel.press("escape")
        await panel.press("end")
        assert panel.app.screen.edit_place() == Place(".punica/evals/s.jsonl", 3)


async def test_nothing_breaks_on_an_empty_list(project):
    project.suite(passing(1))
    async with panel_on(project) as panel:
        await panel.press("a", "enter", *"ynYNcuAezCjkdm")
        await panel.press("escape")
        await panel.send(click_event(2, 1, button=3))
        await panel.shows("Nothing has run yet")


async def test_an_editors_save_and_a_decision_both_land(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("a")
        undecided.dataset.write_text('{"id": "new", "input": "n"}\n' + undecided.dataset.read_text())
        await panel.press("y")
    assert list(decisions(undecided)) == [("a", "a in 1 days")]
    assert undecided.dataset.read_text().startswith('{"id": "new"')


async def test_a_read_only_dataset_says_so_and_the_row_stays(undecided):
    undecided.dataset.chmod(0o444)
    async with panel_on(undecided) as panel:
        await panel.press("a", "y")
        assert ("read-only" in panel.message, len(panel.app.screen.rows.items)) == (True, 6)
        undecided.dataset.chmod(0o644)
        await panel.press("y")
        undecided.dataset.chmod(0o444)
        await panel.press("c", *"not lost", "enter")
        await panel.shows("not lost", "read-only", "Enter keeps it")


async def test_the_list_fills_during_a_run_and_a_decision_then_counts(project, server):
    project.profile(concurrency=1)
    project.suites(project.entry("s", [case("first"), *passing(1)]))
    server.in_turn("early", say("ok", delay=1.5))
    async with panel_on(project) as panel:
        await panel.press("r", "a")
        await panel.shows("early", "running")
        await panel.run("n")
        await panel.shows("FAIL s: a person rejected 1 answer")


async def test_an_answer_that_an_engine_judged_can_be_decided_and_shows_in_agreement(project):
    project.suite(passing(2))
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        await panel.press("j", "enter", "n", "escape", "t")
        await panel.shows("0.0%", "assert passed it", "failed it")
    assert decisions(project) == {("c0", "ok 0"): ("fail", None)}


@pytest.fixture
def guarded(project, server):
    server.answer = Reply("ok")
    cases = [case(f"c{n}", {"text": f"ok {n}\nand more"}, contains="ok") for n in range(4)]
    project.capability("pay", http={"url": server.origin}, approval="step")
    project.capability("free", "def f(p): return p")
    project.suites(project.entry("s", cases, target="pay"), project.entry("t", passing(1), target="free"))
    return project


async def test_approvals_unblock_a_run_while_other_work_goes_on(guarded, server):
    async with panel_on(guarded) as panel:
        await panel.press("R", "a")
        await panel.shows("Awaiting a person: 4", "Approve this call to pay?", "ok 0")
        await panel.until(lambda: panel.app.results.runs["t"].whole)
        assert server.requests == []
        assert re.match(r" y Approve +n Deny +A Approve for the run", panel.footer)
        assert re.search(r"text: \|-? *\n.* ok 0 *\n.* and more", panel.text)
        panel.app.runs.active.run_id = None  # as when the record is read before the process's first message
        await panel.press("y")
        await panel.until(lambda: len(server.requests) == 1)
        await panel.press("n")
        await panel.run("A")
        await panel.shows("Awaiting a person: 0", "a person denied")
    assert sorted(request.body["text"][:4] for request in server.requests) == ["ok 0", "ok 2", "ok 3"]


async def test_a_request_survives_a_restart_and_approving_it_resumes_the_run(guarded, server):
    async with panel_on(guarded) as panel:
        await panel.press("r")
        await panel.shows("Awaiting a person: 4")
    async with panel_on(guarded) as panel:
        await panel.press("a", "y")
        await panel.until(lambda: len(server.requests) == 1)
        await panel.shows("Awaiting a person: 3")
        await panel.run("A")
        await panel.shows("PASS")
    assert len(server.requests) == 4
