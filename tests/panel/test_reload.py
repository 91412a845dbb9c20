from tests.support.panel import panel_on
from tests.support.project import case, passing
from tests.support.server import say


def in_place(path, text):
    path.write_text(text)


def by_rename(path, text):
    path.with_suffix(".tmp").write_text(text)
    path.with_suffix(".tmp").replace(path)


async def test_each_save_is_seen_and_the_selection_survives(project):
    project.suite(passing(3))
    async with panel_on(project) as panel:
        await panel.press("j", "j")
        for name, save in [("first-new", by_rename), ("second-new", by_rename), ("third-new", in_place)]:
            save(project.dataset, f'{{"id": "{name}", "input": "x"}}\n' + project.dataset.read_text())
            await panel.shows(name)
        assert panel.selected == "c1"
        await panel.press("home")
        by_rename(project.evals, project.evals.read_text() + "  samples: 7\n")
        await panel.shows("6 cases x 7")


async def test_a_broken_save_shows_its_line_and_keeps_the_last_good_state(project, server):
    project.capability("t", "raise SystemExit('reloading must run no code')\ndef f(p): pass")
    project.suite(passing(2), target="t")
    names = ["evals.yaml", "evals/s.jsonl", "instruction-classes/c.ic.yaml", "llm-profiles.yaml", "capabilities.yaml"]
    async with panel_on(project) as panel:
        for name in names:
            path = project.root / ".punica" / name
            good = path.read_text()
            path.write_text(good + "}{\n")
            await panel.shows(f"{name}:", "last good state", "c1")
            path.write_text(good)
            await panel.until(lambda: "last good state" not in panel.text)


async def test_r_says_what_is_wrong_where_no_suite_could_ever_be_read(project):
    project.write(".punica/evals.yaml", "suites: [")
    async with panel_on(project) as panel:
        await panel.press("r")
        assert panel.message.startswith("Mend this first: .punica/evals.yaml:1")


async def test_a_dataset_in_a_new_folder_is_watched_too(project):
    project.suite(passing(1))
    async with panel_on(project) as panel:
        project.suites(project.entry("s", []) | {"dataset": "data/deep/d.jsonl"})
        await panel.shows("data/deep/d.jsonl does not exist")
        for name in ("appeared", "changed"):
            project.write("data/deep/d.jsonl", f'{{"id": "{name}", "input": "x"}}')
            await panel.shows(name)


async def test_a_large_dataset_is_read_after_the_first_frame(project):
    project.suite([case(f"c{n}", "x" * 1000) for n in range(300)])
    async with panel_on(project) as panel:
        await panel.shows("c10", "1 of 301")


async def test_a_run_in_flight_keeps_the_config_it_started_with(project, server):
    project.profile(concurrency=1)
    project.suite(passing(3))
    server.in_turn(say("ok", delay=1), "ok")
    async with panel_on(project) as panel:
        await panel.press("r")
        await panel.until(lambda: server.requests)
        project.prompt("Changed.")
        project.suite([case("replaced", contains="never")], thresholds={"absent": 1})
        await panel.shows("replaced", "PASS", "stale", "systemPrompt", "4 cases")
    assert [request.body["messages"][0]["content"] for request in server.requests] == ["Be brief."] * 3


async def test_an_edited_recorded_reply_makes_the_result_stale(project):
    project.suite([case("a", contains="ok") | {"recorded": ["ok"]}], target={"kind": "recorded"})
    project.run()
    async with panel_on(project) as panel:
        await panel.shows("PASS")
        project.cases([case("a", contains="ok") | {"recorded": ["no"]}])
        await panel.shows("stale", "1 case")


async def test_an_edited_python_check_makes_the_result_stale(project):
    project.engine("mine", "{'pass': True}")
    project.suite(passing(1), engines=["mine"])
    project.run()
    async with panel_on(project) as panel:
        await panel.idle()
        project.write("tools/evals_mine_score.py", "def f(p): return {'pass': False}")
        await panel.shows("stale", "S scores")
