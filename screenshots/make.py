"""`make screenshots`: the real panel, on real runs of the starters with the local model.

Needs the font DejaVu Sans Mono. The model samples its answers, so no two sets are alike.
"""

import asyncio
import io
import os
import re
import tempfile
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import resvg_py
from PIL import Image

from punica_evals_tui.operations import Workbench
from punica_evals_tui.panel.app import EvalsApp

HERE = Path(__file__).resolve().parent
FONT = "DejaVu Sans Mono"
EVALS = ".punica/evals.yaml"
# One edit that does harm, and one that doesn't.
EDITS = {
    "Returns are accepted within 30 days.": "Returns are accepted within two weeks.",
    "temperature: 0.3": "temperature: 0.2",
}
VARIANTS = """\
    variants:
      - {id: facts-warm, temperature: 1.2}
      - {id: no-facts, systemPrompt: You are the support assistant of a bicycle shop. Answer in one sentence.}
      - id: no-facts-warm
        systemPrompt: You are the support assistant of a bicycle shop. Answer in one sentence.
        temperature: 1.2
"""


class Camera:
    """Presses keys in the panel, and takes pictures and the frames of an animation."""

    def __init__(self, pilot):
        self.pilot, self.app, self.frames = pilot, pilot.app, []

    async def until(self, condition):
        async with asyncio.timeout(1800):
            while not condition():
                await asyncio.sleep(0.1)

    async def press(self, *keys):
        """And wait for any run that they start."""
        await self.pilot.press(*keys)
        await self.until(lambda: not self.app.runs.active)
        await self.pilot.pause(0.5)
        await self.until(lambda: all(worker.group != "facts" or worker.is_finished for worker in self.app.workers))
        assert not self.app.problems, self.app.problems

    async def until_answered(self, cases):
        def answered():
            state = self.app.results.runs["support"].beside
            return state and state.live and len(state.mark_counts()) >= cases

        await self.until(lambda: answered() or not self.app.runs.active)

    def picture(self, title):
        svg = re.sub(r"@font-face \{.*?\}", "", self.app.export_screenshot(title=title), flags=re.DOTALL)
        svg = re.sub(r"Fira Code|arial", FONT, svg)
        return bytes(resvg_py.svg_to_bytes(svg_string=svg, font_family=FONT))

    async def shoot(self, name, size=None):
        if size:
            await self.pilot.resize_terminal(*size)
        await self.pilot.pause(0.3)
        (HERE / f"{name}.png").write_bytes(self.picture("punica-evals"))

    def frame(self, caption, seconds):
        self.frames.append((Image.open(io.BytesIO(self.picture(caption))).convert("RGB"), seconds * 1000))

    def save_animation(self, name):
        (first, *rest), durations = zip(*self.frames, strict=True)
        first.save(HERE / f"{name}.gif", save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


@asynccontextmanager
async def panel(root, size):
    async with EvalsApp(Workbench(root)).run_test(size=size) as pilot:
        # A script stands in for the editor, so there is no terminal to hand over.
        pilot.app.suspend = nullcontext
        yield Camera(pilot)


def editor_saves(root, text):
    (root.parent / "edited").write_text(text, "utf-8")
    os.environ["EDITOR"] = f"""sh -c 'cp "{root.parent}/edited" "$2"' editor"""


async def fix_loop(camera, root):
    text = (root / EVALS).read_text("utf-8")
    for before, after in EDITS.items():
        text = text.replace(before, after)
    editor_saves(root, text)
    await camera.press("p")
    await camera.press("r")
    await camera.shoot("regression", (140, 40))
    await camera.pilot.resize_terminal(100, 28)
    await camera.press()
    camera.frame("Two edits later, the suite fails", 4)
    await camera.press("g")
    camera.frame("g: what regressed, beside the baseline's answers", 4)
    await camera.pilot.press("B")
    await camera.until(lambda: "calls" in camera.app.runs.notice or not camera.app.runs.active)
    await camera.pilot.pause(3)
    camera.frame("B: which edit broke them?", 1.5)
    await camera.press()
    camera.frame("B: which edit broke them?", 4.5)
    await camera.shoot("blame")
    await camera.press("X")
    camera.frame("X: revert that line", 3)
    await camera.press("y")
    await camera.press("R")
    camera.frame("R: try these cases again", 4)
    await camera.press("escape")
    await camera.press("r")
    camera.frame("r: run the whole suite", 4)
    camera.save_animation("fix-loop")


async def support(root):
    async with panel(root, (80, 24)) as camera:
        await camera.shoot("empty")
        await camera.press("5", "1")
        evals = root / EVALS
        evals.write_text(evals.read_text("utf-8").replace("min: 0.6", "min: 0.8"), "utf-8")
        await camera.pilot.pause(2)
        await camera.pilot.press("r")
        await camera.until_answered(6)
        await camera.shoot("running")
        await camera.press()
        await fix_loop(camera, root)

        # One decision, so that the next row has an earlier one to be compared with.
        await camera.press("a", "y")
        await camera.shoot("triage", (120, 26))

        evals.write_text(evals.read_text("utf-8").replace("    samples: 3\n", f"    samples: 3\n{VARIANTS}"), "utf-8")
        await camera.until(lambda: camera.app.suite("support").config.variants)
        await camera.pilot.resize_terminal(80, 24)
        await camera.press("escape", "left", "o", *["down"] * 4, "space", "down", "space", "down", "space")
        await camera.press("enter")
        await camera.shoot("leaderboard")


async def many_suites(root):
    async with panel(root, (140, 40)) as camera:
        for number in "2345":
            await camera.press("i", "5", number)
            await camera.press("r")
        await camera.press("ctrl+p", *"suite classifier", "enter")
        await camera.shoot("home")
        await camera.press("F")
        await camera.shoot("failures", (100, 28))
        await camera.press("escape")
        await camera.press("ctrl+p", *"suite agent", "enter", "right", "j", "enter")
        await camera.shoot("conversation", (120, 34))


if __name__ == "__main__":
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "MLFLOW_TRACKING_URI", "NO_COLOR"):
        os.environ.pop(name, None)
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull  # keeps the developer's name out of the pictures
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TEXTUAL_THEME"] = "punica-dark"
        (workspace := Path(folder, "bicycle-shop")).mkdir()
        asyncio.run(support(workspace))
        asyncio.run(many_suites(workspace))
