"""Each screen's text against a stored copy. After a wanted change: UPDATE_SNAPSHOTS=1 pytest tests/panel."""

import os
import re
import shutil
from pathlib import Path

import pytest

from punica_evals_tui import run_async
from punica_evals_tui.display import figures
from tests.support.panel import panel_on
from tests.support.project import case

FIXTURE = Path(__file__).parent.parent / "fixtures" / "format-1"
SNAPSHOTS = Path(__file__).parent / "snapshots"
SIZES = [(80, 24), (140, 40)]
# The keys that lead from the first screen to each of the others.
SCREENS = {
    "home": "",
    "home-case": "right j",
    "home-metric": "tab",
    "home-filter": "right / i s : f a i l e d",
    "cases": "enter",
    "regressed": "g",
    "reader": "g enter",
    "awaiting": "a",
    "note": "a c",
    "tag": "g #",
    "delete": "g D",
    "history": "h",
    "compare": "h j v",
    "report": ": w h o l e space r e p enter",
    "agreement": ": a g r e e enter",
    "failures": "F",
    "leaderboard": "j",
    "variants": "j : d i f f e r enter",
    "tables": "j F",
    "conversation": "G enter enter",
    "options": "j o",
    "new-case": "+",
    "new-suite": "i",
    "palette": "ctrl+p r e t",
    "menu": "m",
    "help": "?",
}
STORED_SCREENS = {"unfinished": "", "resume": "r", "approval": "a"}

FACTS = {"returns": "30 days", "shipping": "5 days", "city": "Lisbon"}
HOW_TO = "## Fix a flat\n\n1. Take the **wheel** off\n2. Patch the tube\n\n```python\nprint(pressure(bar=4))\n```"
CALL = {"id": "1", "type": "function", "function": {"name": "find_order", "arguments": '{"id": "A7"}'}}
CONVERSATION = [
    {"role": "user", "content": "Refund order A7."},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": '{"status": "delivered"}'},
    {"role": "assistant", "content": "It was delivered."},
]


@pytest.fixture(autouse=True)
def same_on_any_day(monkeypatch):
    monkeypatch.setattr(figures, "_since", lambda _: (2, "h"))
    monkeypatch.setattr(figures, "duration", lambda _: "1.0 s")


def model(request):
    prompt, question = request.body["messages"][0]["content"], request.question
    if question.startswith("Sort"):
        return "sales" if request.body.get("temperature") else question.split()[-1]
    known = [fact for name, fact in FACTS.items() if name in question and fact in prompt]
    return HOW_TO if "flat" in question else f"It is {known[0]}." if known else "I don't know."


async def make_shop(project, server):
    """A suite that regressed and has had a trial since, one with variants and a table, and an agent."""
    server.answer = model
    project.profile(price={"input": 100, "output": 100})
    support = [case(name, f"Tell me about {name}.", contains=fact) for name, fact in FACTS.items()]
    support[0]["decisions"] = [{"output": "I don't know.", "verdict": "pass", "note": "honest", "at": "2026-01-02"}]
    support.append(case("flat", "How do I fix a flat?"))
    support[-1]["decisions"] = [{"output": "Buy a new bicycle.", "verdict": "fail", "note": "no help"}]
    queues = [case(f"m{n}", f"Sort {label}", label=label) for n, label in enumerate(["refund", "sales"] * 3)]
    agent = [case("refund", "Refund order A7.", toolCalls=[{"name": "refund"}]) | {"recorded": [CONVERSATION]}]
    project.suites(
        project.entry("support", support, samples=3, thresholds={"assert.pass": 0.9}),
        project.entry("queues", queues, engines=["label"], variants=[{"id": "warm", "temperature": 1}]),
        project.entry("agent", agent, {"kind": "recorded", "messages": "."}, engines=["tools"]),
        version=2,
    )
    for prompt, suites, options in [
        ("30 days\n5 days\nLisbon", [], {"label": "first"}),
        ("Lisbon", ["support"], {}),
        ("5 days\nLisbon", ["support"], {"failed": True}),
        ("5 days\nLisbon", ["queues"], {"variants": ("all",)}),
    ]:
        project.prompt(prompt)
        await run_async(*suites, root=project.root, update_baseline=True, **options)


def differs_from_snapshot(name, size, text):
    path = SNAPSHOTS / f"{name}-{size[0]}x{size[1]}.txt"
    text = re.sub(r"\d{8}-[\da-f-]*", lambda found: "20260101-120000-abcde"[: len(found[0])], text)
    text = "".join(f"{row.rstrip()}\n" for row in text.split("\n"))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOTS.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")
    return text != path.read_text("utf-8") and f"{path.name} now reads:\n{text}"


async def assert_screens(project, size, screens):
    differences = []
    async with panel_on(project, size) as panel:
        for name, keys in screens.items():
            await panel.press(*keys.split())
            await panel.idle()
            await panel.until(lambda: "Counting…" not in panel.text)
            differences.append(differs_from_snapshot(name, size, panel.text))
            await panel.press(*["escape"] * 3, "home", "left")
    assert not any(differences), "\n".join(filter(None, differences))


@pytest.mark.parametrize("size", SIZES, ids=str)
async def test_each_screen(project, server, size):
    await make_shop(project, server)
    await assert_screens(project, size, SCREENS)


@pytest.mark.parametrize("size", SIZES, ids=str)
async def test_an_empty_folder_and_a_workspace_that_the_first_release_stored(bare, size):
    await assert_screens(bare, size, {"empty": ""})
    shutil.copytree(FIXTURE, bare.root, dirs_exist_ok=True)
    (bare.root / "dot-punica").rename(bare.root / ".punica")
    await assert_screens(bare, size, STORED_SCREENS)
