import json
import re

import psutil
import pytest

from punica_evals_tui import run_async
from punica_evals_tui.panel.editor import editor_command
from tests.support.panel import panel_on
from tests.support.project import HOSTILE, case, passing
from tests.support.server import refuse, say

SIZES = [(80, 24), (140, 40)]


async def test_an_empty_folder_offers_the_starter_and_no_key_breaks_it(bare):
    async with panel_on(bare, (80, 24)) as panel:
        await panel.press(*"rRxsSaynughbtwme/jk", "enter", "escape", "space")
        await panel.shows("Press i to create the starter")
        await panel.press("i")
        await panel.shows("support", "Not run yet")
        await panel.run()
        await panel.shows("FAIL", "assert.pass")


async def test_the_table_fills_while_the_run_goes_and_stop_then_resume_finish_it(project, server):
    project.profile(concurrency=1)
    project.suite(passing(6), thresholds={"assert.pass": 0.9})
    server.in_turn("ok", "no", say("late", delay=120), "ok")
    async with panel_on(project, (80, 24)) as panel:
        await panel.press("r")
        await panel.shows("2 of 6", "Latest answers")
        assert re.search(r"assert.pass +0.50 +✗ ≥0.9", panel.text)
        await panel.run("x")
        await panel.shows("UNFINISHED")
        await panel.run("s")
        await panel.shows("FAIL", "0.83 is below 0.9")
    assert len(server.requests) == 7


@pytest.mark.parametrize("size", SIZES)
async def test_it_opens_on_the_last_run_with_the_diff_the_drop_and_the_cases(project, server, size):
    project.suite(passing(6), thresholds={"assert.pass": 0.9})
    await run_async(root=project.root)
    project.prompt("Be wrong.")
    server.answer = "spoilt"
    await run_async(root=project.root)
    async with panel_on(project, size) as panel:
        await panel.shows("FAIL", "-1.00", "worse", "- Be brief.", "+ Be wrong.", "Regressed (6)", "1.00 -> 0.00", "◇")
        await panel.press("g")
        assert re.search(r"Baseline +This run.*\n(.*\n)?.*✓ ok 0 +✗ spoilt", panel.text)
        await panel.press("enter")
        await panel.shows('missing "ok"', "10 tokens in")


async def test_the_palette_runs_the_selected_suite_and_capital_r_runs_all(project, server):
    project.suites(project.entry("one", passing(1)), project.entry("two", passing(2)))
    async with panel_on(project) as panel:
        await panel.press("j", "ctrl+p", *"Run Eval")
        await panel.shows("Run Eval Suite")
        await panel.press("enter")
        await panel.until(lambda: "two" in panel.app.board.states)
        await panel.idle()
        assert len(server.requests) == 2
        await panel.run("R")
        assert len(server.requests) == 5


async def test_a_refused_run_shows_its_problems(project):
    project.suite([case("a", contain="x")])
    async with panel_on(project) as panel:
        await panel.run()
        await panel.shows("s.jsonl:1: case 'a': unknown check 'contain'")


async def test_the_inspector_goes_from_a_metric_to_its_worst_cases_and_filters(project, server):
    project.profile(concurrency=1)
    project.suite(passing(3), samples=2)
    server.in_turn("ok", "ok", "ok", "no", "no", "no")
    async with panel_on(project) as panel:
        await panel.run()
        await panel.press("tab", "enter")
        assert re.findall(r"([✓✗]{2}) (c\d) +(flaky)?", panel.text) == [
            ("✗✗", "c2", ""),
            ("✓✗", "c1", "flaky"),
            ("✓✓", "c0", ""),
        ]
        await panel.press("/", *"flaky", "enter")
        assert panel.app.screen.rows.items == ["c1"]
        await panel.press("?")
        await panel.shows("approve for the whole run")


async def test_history_compares_two_runs_and_b_moves_the_baseline(project, server):
    project.suite(passing(6), top={"baselineUpdate": "manual"})
    first = (await run_async(root=project.root)).suites[0]
    server.answer = "no"
    second = (await run_async(root=project.root, model="poor")).suites[0]

    def baseline():
        return json.loads(project.baseline.read_text())["suites"]["s"]["runId"]

    async with panel_on(project) as panel:
        await panel.shows("▆▁")
        await panel.press("b")
        assert baseline() == second.run_id
        await panel.press("h", "v")
        await panel.shows("model: m -> poor", "worse", "Regressed (6)")
        await panel.press("g")
        await panel.shows("Run A", "✓ ok 0")
        await panel.press("escape", "escape", "j", "b")
        assert baseline() == first.run_id


async def test_rescore_and_a_run_by_another_process_both_show(project, server):
    project.suite([case("a", contains="never")])
    async with panel_on(project) as panel:
        await run_async(root=project.root)
        await panel.shows("FAIL")
        project.cases([case("a", contains="a")])
        await panel.run("S")
        await panel.shows("PASS")
    assert len(server.requests) == 1


async def test_a_json_suite_opens_in_the_tree(bare):
    bare.write("s.json", '{"name": "Mine", "prompts": [{"id": "hello", "prompt": "hi", "category": "chat"},]}')
    async with panel_on(bare, also=["s.json"]) as panel:
        await panel.run()
        await panel.shows("Mine", "hello", "PASS", "chat")
        await panel.press("j", "enter", "y")
        assert "punica-evals import" in panel.toasts


@pytest.mark.parametrize("size", SIZES)
async def test_hostile_text_shows_as_text_on_every_screen(project, server, size):
    markup = "[/bold][@click=app.quit]x[/]\x1b[2J"
    project.engine(
        "e", f"{{'scores': {{{markup!r}: 1}}, 'reason': {HOSTILE!r}, 'detail': [{HOSTILE!r}]}} if p['expect'] else None"
    )
    cases = [case(markup, HOSTILE), case("[/x]", "q", contains="see"), case("err", "fail") | {"category": markup}]
    project.suites(project.entry("s", cases, engines=["assert", "e"]) | {"id": "[/s]"})
    server.answer = lambda request: refuse(400, HOSTILE) if request.question == "fail" else HOSTILE
    await run_async(root=project.root)
    project.prompt(markup)
    server.answer = markup
    async with panel_on(project, size) as panel:
        await panel.run()
        tour = [
            "w",
            "escape",
            "g",
            "enter",
            "n",
            "escape",
            "escape",
            "h",
            "v",
            "escape",
            "escape",
            "a",
            "c",
            *"[/b]",
            "enter",
        ]
        seen = ""
        for key in [*tour, "m", "escape", "y", "d", "escape", "j", "enter", "u", "escape", "t", "escape", "b", "T"]:
            await panel.press(key)
            seen += panel.text
        assert "[/bold][@click=app.quit]x[/]\\x1b[2J" in seen
        assert "note: [/b]" in seen
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\ud83d]", seen)
        assert panel.app.is_running


async def test_a_target_that_prints_leaves_the_panel_clean(project):
    project.capability("t", "def f(p): print('NOISE'); return p")
    project.suite(passing(1), target="t")
    async with panel_on(project) as panel:
        await panel.run()
        assert ("PASS" in panel.text, "NOISE" in panel.text) == (True, False)


@pytest.mark.parametrize(
    ("editor", "expected"),
    [("vim", ["vim", "+7", "/a b"]), ("code -w", ["code", "-w", "--goto", "/a b:7"]), ("hx", ["hx", "/a b:7"])],
)
def test_the_editor_is_opened_at_the_line(monkeypatch, editor, expected):
    monkeypatch.setenv("EDITOR", editor)
    assert editor_command("/a b", 7) == expected


async def test_a_target_that_kills_its_process_leaves_the_panel_and_the_answers(project):
    code = """
        import os, pathlib
        def f(p):
            if p == "ok 2" and not pathlib.Path("crashed").exists():
                pathlib.Path("crashed").touch()
                os._exit(9)
            return p
    """
    project.capability("t", code, concurrency=1)
    project.suite(passing(3), target="t")
    async with panel_on(project) as panel:
        await panel.run()
        await panel.shows("the run broke off: its process ended", "2 of 3 calls made")
        await panel.run("s")
        await panel.shows("PASS")


async def test_a_stuck_target_is_ended_with_its_run(project):
    code = """
        import os, pathlib
        def f(p):
            pathlib.Path("pid").write_text(str(os.getpid()))
            while p == "spin":
                pass
            return p
    """
    project.capability("t", code, timeoutSeconds=0.5)
    project.suite([case("spin")], target="t")
    async with panel_on(project) as panel:
        await panel.run()
        await panel.shows("timed out")
        assert not psutil.pid_exists(int((project.root / "pid").read_text()))
        project.cases(passing(1))
        await panel.run()
        await panel.shows("PASS")


async def test_runs_share_one_process_which_ends_with_the_panel(project):
    project.capability("t", "import os\ndef f(p): return os.getpid()")
    project.write("asyncio.py", "raise SystemExit('a file of the workspace was imported')")
    project.suite([case("a")], target="t")
    async with panel_on(project) as panel:
        await panel.run()
        (first,) = project.samples()
        await panel.run()
        assert [sample.output for sample in project.samples()] == [first.output]
    assert not psutil.pid_exists(first.output)
