"""`B`, `X` and the probe."""

import asyncio

import pytest

from punica_evals_tui import run_async
from punica_evals_tui.panel.input_loop import REACTION_SECONDS
from tests.support.panel import panel_on
from tests.support.project import case, passing

GOOD = b"You know these.\r\napples\r\npears\r\nplums\r\n"


async def spoil(project, server, prompt):
    """The model recites its prompt, and each fruit has three cases. Returns the prompt's file."""
    server.answer = lambda request: request.body["messages"][0]["content"]
    cases = [case(f"{fruit}{n}", contains=fruit) for fruit in ("apples", "pears", "plums") for n in range(3)]
    target = {"model": "main", "systemPromptFile": "prompt.md"}
    project.suite(cases, target=target, samples=2, thresholds={"assert.pass": {"min": 0.9, "noRegression": True}})
    for text in (GOOD, prompt):
        path = project.write("prompt.md", text)
        await run_async(root=project.root, update_baseline=True)
    return path


@pytest.mark.parametrize("size", [(80, 24), (140, 40)], ids=str)
async def test_the_guilty_line_is_found_reverted_and_its_cases_pass_in_four_keys(project, server, size):
    spoilt = GOOD.replace(b"pears\r\n", b"") + b"Be kind.\r\n"
    prompt = await spoil(project, server, spoilt)
    async with panel_on(project, size) as panel:
        await panel.shows("B finds what broke")
        await panel.run("B")
        await panel.shows("broke 3 cases", "- pears", "+ Be kind.")
        await panel.press("X", "enter")
        await panel.shows("Make this edit in prompt.md?", "+pears")
        assert prompt.read_bytes() == spoilt
        await panel.press("y")
        assert prompt.read_bytes() == GOOD + b"Be kind.\r\n"
        await panel.run("R")
        await panel.shows("fixed 3, still failing 0")
        await panel.press("u")
    assert prompt.read_bytes() == spoilt


async def test_each_guilty_change_lists_its_cases_and_looking_again_makes_no_call(project, server):
    prompt = await spoil(project, server, b"You know these.\r\npears\r\n")
    async with panel_on(project) as panel:
        await panel.run("B")
        calls = len(server.requests)
        await panel.press("j", "enter")
        assert sorted(panel.listed) == ["plums0", "plums1", "plums2"]
        await panel.press("B", "X", "y", "escape", "B")
        await panel.shows("reverted", "broke 3 cases")
        await panel.press("X", "y")
        assert prompt.read_bytes() == GOOD
        await panel.press("u", "u", "B")
        assert panel.text.count("broke 3 cases") == 2
    assert len(server.requests) == calls


async def test_a_revert_is_refused_where_the_file_changed_after_the_edit_was_shown(project, server):
    prompt = await spoil(project, server, GOOD.replace(b"pears", b"figs"))
    async with panel_on(project) as panel:
        await panel.run("B")
        await panel.press("X")
        prompt.write_bytes(mine := GOOD.replace(b"pears", b"dates"))
        await panel.press("y")
        assert "the file has changed meanwhile" in panel.message
        await panel.press("X")
        assert "no longer as the run had it" in panel.message
    assert prompt.read_bytes() == mine


async def test_a_costly_blame_asks_first(project, server):
    project.profile(price={"input": 50_000, "output": 50_000})
    await spoil(project, server, GOOD.replace(b"pears", b"figs"))
    server.requests.clear()
    async with panel_on(project) as panel:
        await panel.run("B")
        await panel.shows("At most", "about $")
        assert server.requests == []
        await asyncio.sleep(REACTION_SECONDS)
        await panel.run("y")
        await panel.shows("broke 3 cases")


async def test_the_probe_is_in_the_palette_and_blame_says_when_nothing_broke(project, server):
    project.suite(passing(4), thresholds={"assert.pass": 0.9})
    await run_async(root=project.root, update_baseline=True)
    async with panel_on(project, (80, 24)) as panel:
        await panel.choose("probe")
        await panel.shows("Would this suite notice", "refusal", "echo")
        await panel.run("escape", "B")
        assert panel.app.message_is_error
        assert panel.app.problems == []
    assert len(server.requests) == 4
