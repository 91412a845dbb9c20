"""The real app under Textual's pilot. Keys are sent in bursts, as a quick typist's arrive."""

import asyncio
import os
import time
from contextlib import asynccontextmanager
from unittest import mock

from textual import events
from textual._context import visible_screen_stack

from punica_evals_tui.operations import Workbench
from punica_evals_tui.panel.app import EvalsApp

PATIENCE_SECONDS = 60


def key_event(name):
    return events.Key(name, name) if len(name) == 1 else events.Key(name, " " if name == "space" else None)


def click_event(x, y, button=1):
    return events.MouseDown(None, x, y, 0, 0, button, False, False, False)


class Panel:
    """What a person can do with the panel, and see of it."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def text(self):
        # A dialog that is drawn here, before Textual has drawn it, finds the screen under it through this.
        visible_screen_stack.set(self.app._background_screens)
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def footer(self):
        return self.text.splitlines()[-1]

    @property
    def message(self):
        return self.app.message

    @property
    def listed(self):
        return [item.case_id or item.suite for item in self.app.screen.browser.rows.items]

    @property
    def selected(self):
        item = self.app.screen.browser.item
        return item.case_id or item.suite

    @property
    def answer(self):
        return self.app.screen.browser.answer.sample.output

    async def choose(self, title):
        """An action that has no key, through the palette."""
        await self.press("ctrl+p", *title, "enter")

    async def send(self, *burst):
        """All at once; then wait until they are handled and the screen is drawn."""
        for event in burst:
            self.app.post_message(event)
        handled = asyncio.Event()
        self.app.call_later(handled.set)
        await self.until(lambda: handled.is_set() or not self.app.is_running)
        await self.drawn()

    async def drawn(self):
        if self.app.is_running and not self.app._exit:
            await self.pilot._wait_for_screen()
            await self.pilot._wait_for_screen()
            self.app.screen._on_timer_update()

    async def press(self, *keys):
        await self.send(*map(key_event, keys))

    async def click(self, words, button=1, times=1):
        """On the first place that shows these words."""
        y, row = next((y, row) for y, row in enumerate(self.text.splitlines()) if words in row)
        await self.send(*(click_event(row.index(words), y, button) for _ in range(times)))

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline and self.app._exception is None, self.app._exception or self.text
            await asyncio.sleep(0.02)

    async def shows(self, *parts):
        await self.until(lambda: all(part in self.text for part in parts))

    async def run(self, *keys):
        await self.press(*keys or ["r"])
        await self.idle()

    async def idle(self):
        """Until no run is going, and all that is found in the background is on screen."""
        for _ in range(3):
            await self.until(lambda: not (self.app.runs.active or self._finding()))
            await self.send()

    def _finding(self):
        return any(worker.group == "facts" and not worker.is_finished for worker in self.app.workers)


@asynccontextmanager
async def panel_on(project, size=(120, 30), also=()):
    # A file saved just before the panel reads it counts as saved since, and that reload would come in mid-test.
    await asyncio.sleep(0.03)
    with mock.patch.dict(os.environ, XDG_CONFIG_HOME=str(project.root.parent / "config")):
        async with EvalsApp(Workbench(project.root), also).run_test(size=size) as pilot:
            panel = Panel(pilot)
            await panel.drawn()
            yield panel
