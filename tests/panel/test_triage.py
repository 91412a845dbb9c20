import itertools
import json
import re

import pytest

from punica_evals_tui import run_async
from tests.support.panel import click_event, key_event, panel_on
from tests.support.project import case, passing
from tests.support.server import Reply, say


def lines_of(project):
    return {row["id"]: row for row in map(json.loads, project.dataset.read_text().splitlines())}


def decisions(project):
    rows = lines_of(project).values()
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
        await panel.press("n", "c")
        await panel.shows("Note on a, just failed")
        await panel.press(*"too slow", "enter")
        await panel.shows("Awaiting a person: 4", "FAIL")
        await panel.press("j")
        await panel.choose("yes to all")
        assert decisions(undecided) == {
            ("a", "a in 1 days"): ("pass", None),
            ("a", "a in 2 days"): ("fail", "too slow"),
            ("b", "b in 1 days"): ("pass", None),
            ("b", "b in 2 days"): ("pass", None),
        }
        assert panel.answer == "c in 1 days"
        await panel.press("u", "u", "u")
        await panel.shows("Awaiting a person: 5", "PASS")
        assert panel.answer == "a in 2 days"
        await panel.press("u", "u")
    assert undecided.dataset.read_bytes() == original


async def test_an_undo_brings_its_row_back_after_the_list_was_made_anew(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("a", "y")
        panel.app.reload()
        await panel.idle()
        await panel.press("u")
        assert panel.answer == "a in 1 days"


async def test_the_same_keys_decide_each_answer_of_a_case_in_every_place(undecided):
    async with panel_on(undecided, (80, 24)) as panel:
        await panel.press("j")
        await panel.shows("▶ ? a in 1 days")
        await panel.press("y")
        await panel.shows("▶ ? a in 2 days")
        await panel.press("enter", "n", "y")
        assert panel.answer == "b in 2 days"
        await panel.press("escape", "home", "enter", "/", *"id:c", "enter", "]", "n")
        await panel.press("a")
        await panel.click("c in 1 days", button=3)
        await panel.click("No: fail this answer")
    verdicts = {answer: verdict for (_, answer), (verdict, _) in decisions(undecided).items()}
    assert verdicts == {
        "a in 1 days": "pass",
        "a in 2 days": "fail",
        "b in 1 days": "pass",
        "c in 1 days": "fail",
        "c in 2 days": "fail",
    }


async def test_a_note_needs_no_verdict_and_its_letters_run_no_command(undecided):
    async with panel_on(undecided, (80, 24)) as panel:
        await panel.press("enter", "c", *"ask Dyn; rq", "enter")
        await panel.shows("✎", "Note      ask Dyn; rq")
        assert decisions(undecided) == {}
        assert [note["note"] for note in lines_of(undecided)["a"]["reviewNotes"]] == ["ask Dyn; rq"]
        await panel.press("n", "c", "tab", *"the next one", "enter", "/", *"dyn", "enter")
        assert panel.listed == ["a"]
    assert decisions(undecided) == {("a", "a in 1 days"): ("fail", None)}
    assert lines_of(undecided)["a"]["reviewNotes"][1]["output"] == "a in 2 days"


async def test_tags_are_offered_taken_off_and_undone_and_a_case_is_deleted(undecided):
    original = undecided.dataset.read_bytes()
    async with panel_on(undecided, (80, 24)) as panel:
        await panel.press("enter", "#", *"slow reply", "enter", "j", "#")
        await panel.shows("In use (↓ picks): slow reply")
        await panel.press("down", "enter", "/", *'tag:"slow reply"', "enter")
        assert panel.listed == ["a", "b"]
        await panel.press("home", "#", "down")
        await panel.shows("Enter takes it off")
        await panel.press("enter", "escape", "end", "D", "enter")
        await panel.shows("Delete c0?")
        await panel.press("y")
        await panel.shows("deleted")
        assert {name: row.get("tags") for name, row in lines_of(undecided).items()} == {
            "a": None,
            "b": ["slow reply"],
            "c": None,
        }
        await panel.press(*"uuuu")
    assert undecided.dataset.read_bytes() == original


async def test_a_case_that_was_edited_after_it_was_shown_is_not_deleted(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("j", "D")
        undecided.dataset.write_text(edited := undecided.dataset.read_text().replace('"input": "a"', '"input": "new"'))
        await panel.until(lambda: panel.app.suite("s").dataset.cases["a"].input == "new")
        await panel.press("y")
        assert "Nothing was deleted" in panel.message
    assert undecided.dataset.read_text() == edited


async def test_an_undo_that_would_lose_an_edit_is_refused_and_can_be_skipped(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("a", "y", "G", "n")
        edited = undecided.dataset.read_text().replace('"fail"', '"pass"')
        undecided.dataset.write_text(edited)
        await panel.press("u")
        await panel.shows("Can't undo: failed c")
        assert undecided.dataset.read_text() == edited
        await panel.press("y", "u")
    assert decisions(undecided) == {("c", "c in 2 days"): ("pass", None)}


async def test_a_key_meant_for_a_row_that_has_just_gone_writes_nothing(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("a")
        pressed = key_event("n")
        others = undecided.results()
        others.decide(others.rows()[:1], "pass", {})
        await panel.shows("Awaiting a person: 5")
        await panel.send(pressed)
        assert "Nothing was written" in panel.message
    assert decisions(undecided) == {("a", "a in 1 days"): ("pass", None)}


async def test_rows_come_flagged_first_and_then_in_the_order_of_the_dataset(project, server):
    rejected = {"decisions": [{"output": "old", "verdict": "fail"}]}
    project.suite([case("slow"), case("quick"), case("flagged") | rejected])
    server.answer = lambda request: say("new", delay=0.2 * (request.question == "slow"))
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        await panel.press("a")
        rows = re.findall(r"^.([⚑?]) (\w+)", panel.text, re.MULTILINE)
    assert rows == [("⚑", "flagged"), ("?", "slow"), ("?", "quick")]


async def test_a_spot_check_hides_the_verdict_until_it_is_decided(project):
    project.suite([case("a", contains="never")], spotChecks=5)
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        for keys in (["a"], ["enter"], ["escape", "m"]):
            await panel.press(*keys)
            assert "◐" in panel.text
            assert not re.search("✗|✓|missing|assert", panel.text)
        for query in ("is:failed", "is:passed", "missing"):
            await panel.press("escape", "/", *query)
            assert panel.listed == []
        await panel.press("escape", "y", "/", *"is:decided", "enter")
        await panel.shows('missing "never"')
    assert '"spotCheck": true' in project.dataset.read_text()


async def test_a_second_person_decides_blind_and_a_tie_awaits_again(project):
    theirs = {"decisions": [{"output": "a", "verdict": "fail", "note": "too curt", "by": "ada"}]}
    project.suite([case("a") | theirs])
    project.commit()
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        await panel.choose("second opinion")
        assert panel.listed == ["a"]
        assert not re.search("✗|ada|curt|FAIL|✎", panel.text)
        await panel.press("y")
        assert panel.listed == []
        await panel.press("a")
        await panel.shows("Awaiting a person: 1", "= a", "People differ", "ada", "too curt", "test")


async def test_a_suite_with_no_check_shows_how_many_answers_people_passed(project):
    project.suite([case(f"c{n}") for n in range(5)], engines=[])
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        await panel.press("a", *"yynyy", "escape")
        await panel.shows("fail 4 of 5")


async def test_a_decided_row_is_gone_after_a_restart_and_can_be_changed(undecided):
    results = undecided.results()
    results.decide(results.rows()[:1], "fail", {})
    async with panel_on(undecided) as panel:
        await panel.shows("Awaiting a person: 5", "FAIL")
        await panel.press("a", "/", *"c in 2 day", "enter")
        assert panel.listed == ["c"]
        await panel.press("escape", "/", *"is:decided", "enter", "y")
        await panel.shows("PASS")
    assert decisions(undecided) == {("a", "a in 1 days"): ("pass", None)}


async def test_nothing_breaks_on_an_empty_list(project):
    project.suite(passing(1))
    async with panel_on(project) as panel:
        await panel.press("a", "enter", *"ync#DuzrRt][jkm", "escape")
        await panel.press("a")
        await panel.send(click_event(2, 3, button=3))
        await panel.shows("Nothing has run yet")


async def test_an_editors_save_and_a_decision_both_land_and_a_read_only_dataset_says_so(undecided):
    async with panel_on(undecided) as panel:
        await panel.press("a")
        undecided.dataset.chmod(0o444)
        await panel.press("y")
        assert "read-only" in panel.message
        assert len(panel.listed) == 6
        await panel.press("c", *"not lost", "enter")
        await panel.shows("not lost", "read-only", "Enter keeps it")
        undecided.dataset.chmod(0o644)
        undecided.dataset.write_text('{"id": "new", "input": "n"}\n' + undecided.dataset.read_text())
        await panel.press("escape", "y")
        assert list(decisions(undecided)) == [("a", "a in 1 days")]
        await panel.press("escape")
        await panel.until(lambda: "new" in panel.listed)


async def test_the_list_fills_during_a_run_and_a_decision_then_counts(project, server):
    project.profile(concurrency=1)
    project.suites(project.entry("s", [case("first"), *passing(1)]))
    server.in_turn("early", say("ok", delay=1.5))
    async with panel_on(project) as panel:
        await panel.press("r", "a")
        await panel.shows("early", "running")
        await panel.run("n")
        await panel.shows("FAIL", "rejected 1 answer")


async def test_an_answer_that_a_check_passed_can_be_overruled(project):
    project.suite(passing(2))
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        await panel.press("j", "n")
        await panel.choose("agree with people")
        await panel.shows("0.0%")
        await panel.press("escape", "home", "enter", "/", *"is:overruled", "enter")
        assert panel.listed == ["c0"]


async def test_a_mended_check_is_compared_with_the_runs_on_what_people_decided(project, server):
    project.capability("evals.long.score", "def f(p): return {'pass': len(p['output']) >= p['least']}")
    project.suite([case(f"c{n}") for n in range(6)], engines=[{"id": "long", "options": {"least": 99}}])
    await run_async(root=project.root)
    async with panel_on(project) as panel:
        await panel.press("enter", *"yyyyyy")
        project.evals.write_text(project.evals.read_text().replace("least: 99", "least: 1"))
        await panel.choose("checks get better")
        await panel.run("y")
        await panel.shows("Did the checks get better?", "100.0%", "better")
    assert len(server.requests) == 6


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
        assert re.search(r"text: \|-? *\n.* ok 0 *\n.* and more", panel.text)
        panel.app.runs.active.run_id = None  # as when the record is read before the process's first message
        await panel.press("y")
        await panel.until(lambda: len(server.requests) == 1)
        await panel.press("n")
        await panel.choose("for the whole run")
        await panel.idle()
        await panel.shows("Awaiting a person: 0")
    assert sorted(request.body["text"][:4] for request in server.requests) == ["ok 0", "ok 2", "ok 3"]


async def test_a_request_survives_a_restart_and_approving_it_resumes_the_run(guarded, server):
    async with panel_on(guarded) as panel:
        await panel.press("r")
        await panel.shows("Awaiting a person: 4")
    async with panel_on(guarded) as panel:
        await panel.press("a", "y")
        await panel.until(lambda: len(server.requests) == 1)
        await panel.shows("Awaiting a person: 3")
        await panel.choose("for the whole run")
        await panel.idle()
        await panel.press("escape")
        await panel.shows("PASS")
    assert len(server.requests) == 4


async def test_home_shows_the_groups_of_the_last_write_after_another_was_undone(project):
    project.suite([case("a", contains="never")], samples=1)
    project.run()
    async with panel_on(project) as panel:
        await panel.press("enter", "#", *"first", "enter", "escape")
        await panel.shows("1  #first")
        await panel.press("enter", "u", "#", *"second", "enter", "escape")
        await panel.shows("1  #second")
