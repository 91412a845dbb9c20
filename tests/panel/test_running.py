import asyncio
import json
import re
from unittest import mock

import psutil

from punica_evals_tui import run_async
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Control, Runs
from punica_evals_tui.operations.worker import Order
from punica_evals_tui.operations.worker_process import carry_out
from punica_evals_tui.panel.input_loop import REACTION_SECONDS
from tests.support.panel import key_event, panel_on
from tests.support.project import case, passing
from tests.support.server import say


async def test_the_table_fills_and_a_stopped_run_is_offered_for_resuming(project, server):
    project.profile(concurrency=1)
    project.suite(passing(6), thresholds={"assert.pass": 0.9})
    server.in_turn("ok", "no", say("late", delay=120), "ok")
    async with panel_on(project, (80, 24)) as panel:
        await panel.press("r")
        await panel.shows("2 of 6", "Latest answers")
        await panel.until(lambda: re.search(r"assert.pass +0.50 .*✗ .*0.9", panel.text))
        await panel.run("x")
        await panel.shows("UNFINISHED", "s resumes")
        await panel.press("r")
        await panel.shows("stopped after 2 of 6 calls", "Resume it", "Start over")
        await panel.run("enter")
        await panel.shows("FAIL", "0.83")
    assert len(server.requests) == 7


async def test_quitting_in_the_middle_of_a_run_says_how_to_resume(project, server):
    project.suite(passing(1))
    server.answer = say("late", delay=120)
    async with panel_on(project) as panel:
        await panel.press("r")
        await panel.until(lambda: server.requests and panel.app.runs.active.run_id)
        await panel.press("q")
        (said,) = panel.app._exit_renderables
    assert f"punica-evals resume {project.state().header.id}" in said.plain
    assert project.state().result.status == "interrupted"


async def test_runs_queue_and_the_home_counts_the_suites(project, server):
    failing = project.entry("bad", [case("a", contains="never")])
    project.suites(project.entry("one", passing(1)), project.entry("two", passing(2)), failing)
    async with panel_on(project, (80, 24)) as panel:
        await panel.press("r", "j", "r", "r")
        assert re.search(r"one +running\s+▌▸ two +queued", panel.text)
        assert panel.message == "That run is already queued."
        await panel.idle()
        assert len(server.requests) == 3
        await panel.run("R")
        await panel.shows("2 pass, 1 fails")
        assert re.search(r"two +pass 1.00 +0.00 now", panel.text)
        await panel.press("/", *"is:failed", "enter")
        assert panel.listed == ["bad"]
        await panel.run("escape", "ctrl+p", *"suite two", "enter", "r")
    assert len(server.requests) == 3 + 4 + 2


async def test_a_headless_run_shows_live_beside_the_last_verdict(project, server):
    project.profile(concurrency=1)
    project.suite(passing(3))
    await run_async(root=project.root, update_baseline=True)
    server.in_turn("ok", say("late", delay=120))
    async with panel_on(project) as panel:
        with project.start("run") as process:
            await panel.shows("1 of 3", "in another process", "The last whole run: PASS")
            process.kill()
        await panel.shows("UNFINISHED", "1 passes")


async def test_a_refused_run_shows_its_problems_and_rescoring_makes_no_call(project, server):
    project.suite([case("a", contain="x")])
    async with panel_on(project) as panel:
        await panel.run()
        await panel.shows("s.jsonl:1: case 'a': unknown check 'contain'")
        project.cases([case("a", contains="never")])
        await run_async(root=project.root, update_baseline=True)
        await panel.shows("FAIL")
        project.cases([case("a", contains="a")])
        await panel.run("S")
        await panel.shows("PASS")
    assert len(server.requests) == 1


async def test_options_show_the_calls_and_cost_first_and_then_run_the_variants(project, server):
    project.profile(
        {"id": "other", "model": "o", "baseUrl": server.url, "price": {"input": 1, "output": 1}},
        price={"input": 1000, "output": 1000},
    )
    project.suite(passing(4), variants=[{"id": "cold", "temperature": 0}])
    await run_async(root=project.root, update_baseline=True)
    async with panel_on(project, (80, 24)) as panel:
        await panel.press("o")
        await panel.shows("4 calls, about $0.0600", "A whole run")
        await panel.press("x")
        await panel.shows("Samples must be a whole number")
        await panel.press("backspace", "2", *["down"] * 3, *"two ways", "down", "space")
        await panel.shows("16 calls, about $0.2400", "A trial")
        assert len(server.requests) == 4
        await panel.run("down", "space", "enter")
        await panel.shows("TRIAL", "reference", "cold", "other")
        await panel.press("j")
        assert re.search("reference.*│ cold", panel.text)
    assert len(server.requests) == 4 + 24
    assert project.state().header.label == "two ways"


async def test_a_json_suite_opens_in_the_tree(bare):
    bare.write("s.json", '{"name": "Mine", "prompts": [{"id": "hello", "prompt": "hi", "category": "chat"},]}')
    async with panel_on(bare, also=["s.json"]) as panel:
        await panel.run()
        await panel.shows("Mine", "hello", "PASS", "chat")
        await panel.press("j", "y")
        assert "punica-evals import" in panel.message


async def test_a_target_that_prints_or_hangs_leaves_the_panel_clean_and_no_process(project):
    code = """
        import os, pathlib
        def f(p):
            print("NOISE")
            pathlib.Path("pid").write_text(str(os.getpid()))
            while p == "spin":
                pass
            return p
    """
    project.capability("t", code, timeoutSeconds=0.5)
    project.write("asyncio.py", "raise SystemExit('a file of the workspace was imported')")
    project.suite([case("spin")], target="t")
    of_other_tests = set(psutil.Process().children(recursive=True))
    async with panel_on(project) as panel:
        await panel.run()
        await panel.shows("timed out")
        assert not psutil.pid_exists(int((project.root / "pid").read_text()))
        project.cases(passing(1))
        await panel.run()
        await panel.shows("PASS")
        assert "NOISE" not in panel.text
    assert set(psutil.Process().children(recursive=True)) <= of_other_tests


async def test_the_panel_and_the_answers_outlive_the_process_that_makes_the_runs(project, server):
    project.profile(concurrency=1)
    project.suite(passing(3))
    server.in_turn("ok", "ok", say("late", delay=120), "ok")
    async with panel_on(project) as panel:
        await panel.press("r")
        await panel.shows("2 of 3")
        panel.app.runs.process._process.kill()
        await panel.shows("the run broke off: its process ended", "2 of 3 calls made")
        await panel.run("s")
        await panel.shows("PASS")
    assert len(server.requests) == 4
    assert json.loads(project.baseline.read_text())["suites"]["s"]["runId"] == project.state().header.id


async def test_a_run_of_more_than_a_dollar_shows_its_cost_and_asks_first(project, server):
    project.profile(price={"input": 50_000, "output": 50_000})
    project.suite(passing(2))
    await run_async(root=project.root, update_baseline=True)
    async with panel_on(project, (80, 24)) as panel:
        await panel.run("r")
        await panel.shows("2 calls, about $1.50", "m at 127.0.0.1")
        await asyncio.sleep(REACTION_SECONDS)
        await panel.run("n")
        assert len(server.requests) == 2
        too_early = key_event("y")
        await panel.run("r")
        await panel.send(too_early)
        assert panel.app.runs.active is None
        await asyncio.sleep(REACTION_SECONDS)
        await panel.run("y")
        assert len(server.requests) == 4
        await panel.run("j", "r")
    assert len(server.requests) == 5


async def test_a_resume_asks_where_the_rest_of_the_run_is_costly(project, server):
    project.profile(price={"input": 50_000, "output": 50_000}, concurrency=1)
    project.suite(passing(6))
    await run_async(root=project.root)
    await run_async(root=project.root, max_cost=1)
    made = len(server.requests)
    async with panel_on(project, (80, 24)) as panel:
        await panel.run("s")
        await panel.shows(f"{12 - made} calls, about $", "Make them?")
    assert len(server.requests) == made


async def test_many_calls_are_made_unasked_only_where_the_model_is_local(project, server):
    project.suite(passing(3), samples=67)
    order, runs = Order("run", ["s"]), Runs(Workbench(project.root))
    (estimate,) = await runs.check(["s"], order.options)
    with mock.patch.object(runs, "check", return_value=[estimate._replace(local=False)]):
        ended = await carry_out(runs, order, Control())
    assert ended.forecast.calls == 201
    assert server.requests == []
    assert (await carry_out(runs, order, Control())).result.passed
