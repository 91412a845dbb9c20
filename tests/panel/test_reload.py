import pytest

from tests.support.panel import panel_on
from tests.support.project import case, passing
from tests.support.server import say


def in_place(path, text):
    path.write_text(text)


def by_rename(path, text):
    path.with_suffix(".tmp").write_text(text)
    path.with_suffix(".tmp").replace(path)


@pytest.mark.parametrize("save", [in_place, by_rename])
async def test_each_save_is_seen_and_the_selection_survives(project, save):
    project.suite(passing(3))
    async with panel_on(project) as panel:
        await panel.press("j", "j")
        for name in ("first-new", "second-new"):
            save(project.dataset, f'{{"id": "{name}", "input": "x"}}\n' + project.dataset.read_text())
            await panel.shows(name)
        assert panel.app.home.nodes.current == ("s", "c1")
        save(project.evals, project.evals.read_text() + "  samples: 7\n")
        await panel.shows("5 cases x 7")


@pytest.mark.parametrize(
    "name", ["evals.yaml", "evals/s.jsonl", "instruction-classes/c.ic.yaml", "llm-profiles.yaml", "capabilities.yaml"]
)
async def test_a_broken_save_shows_its_line_and_keeps_the_last_good_state(project, name):
    project.capability("t", "raise SystemExit('reloading must run no code')\ndef f(p): pass")
    project.suite(passing(2), target="t")
    path = project.root / ".punica" / name
    good = path.read_text()
    async with panel_on(project) as panel:
        path.write_text(good + "}{\n")
        await panel.shows(f"{name}:{good.count(chr(10)) + 1}:", "last good state", "c1")
        path.write_text(good)
        await panel.until(lambda: "last good state" not in panel.text)


async def test_a_dataset_in_a_new_folder_is_watched_too(project):
    project.suite(passing(1))
    async with panel_on(project) as panel:
        project.suites(project.entry("s", []) | {"dataset": "data/deep/d.jsonl"})
        await panel.shows("data/deep/d.jsonl does not exist")
        for name in ("appeared", "changed"):
            project.write("data/deep/d.jsonl", f'{{"id": "{name}", "input": "x"}}')
            await panel.shows(name)


async def test_a_run_in_flight_keeps_the_config_it_started_with(project, server):
    project.profile(concurrency=1)
    project.suite(passing(3))
    server.in_turn(say("ok", delay=2), "ok")
    async with panel_on(project) as panel:
        await panel.press("r")
        await panel.until(lambda: server.requests)
        project.prompt("Changed.")
        project.suite([case("replaced", contains="never")], thresholds={"absent": 1})
        await panel.shows("replaced")
        await panel.idle()
        await panel.shows("PASS")
    assert [request.body["messages"][0]["content"] for request in server.requests] == ["Be brief."] * 3
