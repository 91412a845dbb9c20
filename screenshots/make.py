"""`make screenshots`: the real panel, on real runs of the starter with the local model.

Needs the font DejaVu Sans Mono. The model samples its answers, so no two sets are alike.
"""

import asyncio
import os
import re
import tempfile
from pathlib import Path

import resvg_py

from punica_evals_tui.panel.app import EvalsApp
from punica_evals_tui.workbench import Workbench

HERE = Path(__file__).resolve().parent
SIZE = (140, 40)
FONT = "DejaVu Sans Mono"


async def shoot(pilot, name):
    await pilot.pause(0.3)
    svg = re.sub(r"@font-face \{.*?\}", "", pilot.app.export_screenshot(), flags=re.DOTALL)
    svg = re.sub(r"Fira Code|arial", FONT, svg)
    (HERE / f"{name}.png").write_bytes(bytes(resvg_py.svg_to_bytes(svg_string=svg, font_family=FONT)))


async def until(pilot, condition):
    async with asyncio.timeout(600):
        while not condition():
            await pilot.pause(0.05)


async def run(pilot, picture=None):
    app = pilot.app
    await pilot.press("r")
    if picture:
        await until(pilot, lambda: not app.active or len(app.active.latest) == app.active.latest.maxlen)
        await shoot(pilot, picture)
    await until(pilot, lambda: not app.active)
    assert not app.problems, app.problems


async def main(root):
    async with EvalsApp(Workbench(root)).run_test(size=(80, 24)) as pilot:
        await shoot(pilot, "empty")
        await pilot.press("i")
        await pilot.resize_terminal(*SIZE)
        await run(pilot)
        await run(pilot, "running")

        prompt = root / ".punica/instruction-classes/support.assistant.ic.yaml"
        good = prompt.read_text("utf-8")
        prompt.write_text(re.sub(r"  (Returns|Shipping|The shop is in|The warranty).*\n", "", good), "utf-8")
        await run(pilot)
        await shoot(pilot, "regression")

        prompt.write_text(good, "utf-8")
        await run(pilot)
        # One decision, so that the next row has an earlier one to be compared with.
        await pilot.press("a", "y")
        await pilot.resize_terminal(120, 22)
        await shoot(pilot, "triage")


if __name__ == "__main__":
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "MLFLOW_TRACKING_URI", "NO_COLOR"):
        os.environ.pop(name, None)
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull  # keeps the developer's name out of the pictures
    with tempfile.TemporaryDirectory() as folder:
        (workspace := Path(folder, "bicycle-shop")).mkdir()
        asyncio.run(main(workspace))
