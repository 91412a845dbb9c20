"""`i`, from an empty folder to a first scored answer with no editor."""

import asyncio

from punica_evals_tui.panel.input_loop import REACTION_SECONDS
from tests.support.panel import panel_on
from tests.support.server import Reply, refuse


def files_in(root):
    return {path for path in root.rglob("*") if path.is_file() and "runs" not in path.parts}


async def test_a_prompt_is_called_once_and_only_after_a_yes(bare, server):
    bare.write("prompts/system.md", "You answer questions about bicycles.")
    bare.write(".env", f"OPENAI_BASE_URL={server.url}\nOPENAI_API_KEY=none\n")
    server.answer = "Within 30 days."
    async with panel_on(bare, (80, 24)) as panel:
        await panel.shows("What do you want to measure?")
        await panel.press("1", *"small", "enter", *"Returns?", "enter", *"30 days", "enter")
        await panel.shows("Make one call?", "small at 127.0.0.1")
        assert server.requests == []
        assert not (bare.root / ".punica/evals.yaml").exists()
        await panel.run("y")
        await panel.shows("1 passes", "Within 30 days.", "your first answer")
    assert [request.body["model"] for request in server.requests] == ["small"]


async def test_a_function_that_is_misnamed_is_explained_and_undo_takes_the_suite_back(bare):
    bare.write("bot.py", "def answer(question):\n    return 'It is in Lisbon.'\n")
    before = files_in(bare.root)
    async with panel_on(bare, (80, 24)) as panel:
        await panel.shows("What do you want to measure?")
        await panel.press("2", "up", "backspace", "enter")
        await panel.shows("answe'")
        await panel.run("r", "enter", *"Where?", "enter", *"Lisbon", "enter", "y")
        await panel.shows("1 passes", "It is in Lisbon.")
        await panel.press("u")
        await panel.shows("There is no suite in this folder yet.")
    assert {path for path in files_in(bare.root) if "__pycache__" not in path.parts} == before


async def test_the_answer_of_a_service_is_picked_from_its_reply(bare, server):
    server.answer = Reply({"sources": ["Lisbon is a city"], "data": {"said": "No idea."}})
    async with panel_on(bare, (80, 24)) as panel:
        await panel.shows("What do you want to measure?")
        await panel.run("3", *server.origin, "enter", "enter", *"Where?", "enter", *"Lisbon", "enter", "y")
        await panel.shows("Which of its fields is the answer?", "data.said", "No idea.")
        await asyncio.sleep(REACTION_SECONDS)
        await panel.run("2")
        await panel.shows("1 fails", 'missing "Lisbon"', "No idea.")
    assert [request.body for request in server.requests] == [{"message": "Where?"}]
    assert not bare.baseline.exists()


async def test_a_first_call_that_fails_says_so(bare, server):
    server.answer = refuse(500)
    async with panel_on(bare, (80, 24)) as panel:
        await panel.shows("What do you want to measure?")
        await panel.run("3", *server.origin, "enter", "enter", *"Where?", "enter", "enter", "y")
        await panel.shows("The call failed", "500")


async def test_an_empty_folder_takes_any_key_an_example_and_a_file(bare):
    bare.write("faq.csv", "question,answer\nWhere?,Lisbon\n")
    async with panel_on(bare, (80, 24)) as panel:
        await panel.shows("What do you want to measure?")
        await panel.press("escape", *"rRxsSaynughbBtefopzF#D+jk][", "enter", "space", "m", "escape", "/", "escape")
        await panel.shows("There is no suite in this folder yet.")
        await panel.press("i", "5", "1")
        await panel.shows("Which of your server's models")
        await panel.press(*"small", "enter")
        await panel.shows("support", "Not run yet")
        await panel.press("i", "4", *"faq.cs", "enter")
        await panel.shows("faq.cs: ")
        await panel.press("v", "enter")
        await panel.shows("Imported as faq", "Where?")
        await panel.press("escape")
        assert panel.selected == "faq"
