"""Whatever is pressed, clicked or resized, during runs and reloads: no crash, and no write to an unseen case."""

import itertools
import random
import re
from collections import Counter
from functools import partial

from textual import events
from textual.geometry import Size

from punica_evals_tui import run_async
from punica_evals_tui.panel.places.place import Place
from tests.support.panel import click_event, key_event, panel_on
from tests.support.project import HOSTILE, case, passing

# Every key but those that quit, and more often those that open, close and decide.
KEYS = [
    *"jkGJKrRfoxsShtvalbpezi+/m[]?:1 é",
    *["up", "down", "left", "right", "home", "end", "pageup", "pagedown", "ctrl+d", "ctrl+u", "ctrl+p", "ctrl+c"],
    *["space", "tab", "shift+tab", "backspace"],
    *"gBXFD#cu" * 2,
    *["enter", "y", "n", "a"] * 5,
    *["escape"] * 10,
]
SIZES = [(80, 24), (80, 24), (100, 30), (110, 20), (140, 40), (40, 12), (12, 5)]


def random_event(rng, size):
    kind, x, y = rng.random(), rng.randrange(size.width), rng.randrange(size.height)
    if kind < 0.02:
        return events.Resize(new := Size(*rng.choice(SIZES)), new)
    if kind < 0.12:
        return click_event(x, y, rng.choice([1, 1, 3]))
    if kind < 0.15:
        return rng.choice([events.MouseScrollDown, events.MouseScrollUp])(None, x, y, 0, 0, 0, False, False, False)
    return events.Paste(HOSTILE) if kind < 0.16 else key_event(rng.choice(KEYS))


class Witness:
    """Checks each write against the last frame that was drawn of the screen on which it is made."""

    def __init__(self, app, monkeypatch):
        self.app, self.writes, self._drawn = app, Counter(), {}
        self._display = app._display
        monkeypatch.setattr(app, "_display", self._painting)
        for name in ("decide", "note", "tag", "delete_case"):
            monkeypatch.setattr(app.results, name, partial(self._writing, name, getattr(app.results, name)))

    def _painting(self, screen, update):
        if update is not None and isinstance(screen, Place) and screen is self.app.screen:
            browser = screen.browser
            self._drawn = {"case": browser.item and browser.item.case_id, "row": browser.answer and browser.answer.row}
        self._display(screen, update)

    def _writing(self, name, write, *arguments, **options):
        top = self.app.top
        if name == "delete_case":
            assert arguments[1] == self._drawn["case"]
        elif not top.IS_DIALOG:
            assert self._drawn["row"].key in [row.key for row in arguments[0]]
        else:
            case_ids = {"note": [arguments[1]], "tag": arguments[1]}.get(name) or [arguments[0][0].case_id]
            title = top.box.border_title
            assert f"all {len(case_ids)} listed" in title if case_ids[1:] else case_ids[0] in re.split("[ ,\\[]", title)
            assert self._drawn["case"] in case_ids or "just" in title
        write(*arguments, **options)
        self.writes[name] += 1


async def use_at_random(project, server, monkeypatch, seed, count=2_000):
    rng, numbers = random.Random(seed), itertools.count()
    server.answer = lambda request: f"#{next(numbers)}. {request.question} {request.body['messages'][0]['content']}"
    project.capability("pay", "def f(p): return p", approval="step")
    cases = [*passing(3), *(case(f"fact{n}", contains="Lisbon") for n in range(2))]
    cases += [case(f"open{n}") for n in range(25)]
    suites = [
        project.entry("s", cases, samples=2, spotChecks=2, variants=[{"id": "cold", "temperature": 0}]),
        project.entry("guarded", passing(2), target="pay"),
    ]
    project.suites(*suites)
    for prompt in ("Be brief.\nLisbon", "Be brief."):
        project.prompt(prompt)
        await run_async("s", root=project.root, update_baseline=True)
    original = project.dataset.read_bytes()
    async with panel_on(project, (80, 24)) as panel:
        app, witness = panel.app, Witness(panel.app, monkeypatch)
        monkeypatch.setattr(app, "exit", lambda *_, **__: None)
        await panel.run("B")
        sent = 0
        while sent < count:
            burst = [random_event(rng, app.size) for _ in range(rng.choice([1, 3, 10, 25]))]
            sent += len(burst)
            await panel.send(*burst)
            assert app._exception is None
            if (edit := rng.random()) < 0.04:
                project.prompt(f"Prompt {sent}")
            elif edit < 0.06:
                project.write(".punica/evals.yaml", "suites: [")
            elif edit < 0.2:
                project.suites(*suites[: rng.choice([1, 2, 2, 2])])

        project.suites(*suites)
        app.reload()
        while app.writes:
            await panel.press(*["escape"] * 4, "u")
            if "Can't undo" in str(
                getattr(app.top, "box", app.top).border_title
            ):  # such as a baseline that a run moved
                await panel.press("y")
    assert project.dataset.read_bytes() == original
    return witness.writes


async def test_two_thousand_random_events(project, server, monkeypatch):
    writes = await use_at_random(project, server, monkeypatch, seed=2)
    assert writes["decide"] >= 10
    assert writes.total() > writes["decide"]
