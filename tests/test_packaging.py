"""The built wheel, in an environment of its own, outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
OPEN_THE_PANEL = """
import asyncio
from punica_evals_tui.panel.app import EvalsApp
from punica_evals_tui.operations import Workbench

async def main():
    async with EvalsApp(Workbench()).run_test() as pilot:
        await pilot.press("r")
        while pilot.app.runs.active:
            await pilot.pause(0.1)
        return pilot.app.results.runs["support"].whole.figures.metrics["assert.pass"].change

print(asyncio.run(main()))
"""


def test_a_wheel_installs_a_working_tool_with_no_heavy_extras(bare, server, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # only what is imported gets compiled, and once

    def call(*command, code=0):
        done = subprocess.run(command, cwd=bare.root, capture_output=True, text=True, timeout=600)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", ROOT)
    call(sys.executable, "-m", "venv", tmp_path / "env")
    scripts = tmp_path / "env" / "bin"
    call(scripts / "pip", "install", "--no-compile", *(tmp_path / "dist").glob("*.whl"))
    installed = {package["name"].lower() for package in json.loads(call(scripts / "pip", "list", "--format=json"))}
    assert not installed & {"torch", "transformers", "mlflow", "dask", "distributed", "numpy"}

    server.answer = lambda request: request.body["messages"][0]["content"]
    call(scripts / "punica-evals", "init")
    assert "PASS" in call(scripts / "punica-evals", "run")
    assert call(scripts / "python", "-c", OPEN_THE_PANEL).strip() == "same"
    assert "40 cases" in call(scripts / "punica-evals", "check", "builtin")
    refused = call(scripts / "punica-evals", "run", "--model", "local", "--json", code=2)
    assert "-m pip install" in json.loads(refused)["reason"]
