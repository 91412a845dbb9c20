"""The real app under Textual's pilot."""

import time
from contextlib import asynccontextmanager

from punica_evals_tui.panel.app import EvalsApp
from punica_evals_tui.workbench import Workbench


class Panel:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def text(self):
        """What is on the screen."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def toasts(self):
        return " ".join(note.message for note in self.app._notifications)

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.pilot.pause()

    async def until(self, condition):
        deadline = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < deadline, self.text
            await self.pilot.pause(0.05)

    async def shows(self, *parts):
        await self.until(lambda: all(part in self.text for part in parts))

    async def run(self, key="r"):
        await self.press(key)
        await self.idle()

    async def idle(self):
        await self.until(lambda: self.app.active is None)
        await self.pilot.pause()


@asynccontextmanager
async def panel_on(project, size=(140, 40), also=()):
    async with EvalsApp(Workbench(project.root), also).run_test(size=size, notifications=True) as pilot:
        await pilot.pause()
        yield Panel(pilot)
