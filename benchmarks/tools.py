"""The tools that are measured side by side, each installed in an environment of its own."""

import re
import subprocess
import venv
from dataclasses import dataclass

from benchmarks.harness import HERE, case, measure, serving, workspace

_ROOT = HERE.parent
LAST_RELEASE = "8d8fd3e"
IDEAL_SECONDS = 5120 / 256 * 0.2


@dataclass(frozen=True)
class Tool:
    name: str
    packages: tuple[str, ...]
    # In benchmarks/peers/. None for a release of Punica Evals.
    script: str | None = None

    @property
    def bin(self):
        return _ROOT / ".venv" / "benchmarks" / re.sub(r"\W+", "-", self.name.lower()) / "bin"

    def install(self):
        """Gives its version. Others are installed once; we are installed anew, as a user would get us."""
        done, wanted = self.bin.parent / "installed", " ".join(self.packages)
        if not done.exists() or done.read_text() != wanted or self is US:
            venv.create(self.bin.parent, with_pip=True, clear=True)
            subprocess.run([self.bin / "pip", "install", "-q", *self.packages], check=True, capture_output=True)
            done.write_text(wanted)
        name = self.packages[0] if self.script else "punica-evals-tui"
        script = f"import importlib.metadata as m; print(m.version('{name}'))"
        return subprocess.run([self.bin / "python", "-c", script], capture_output=True, text=True).stdout.strip()

    def run(self, calls, concurrency, latency=0.0):
        """The process's cost, and the server's time from the first call to the last reply."""
        with serving(latency) as server, workspace(server.url, map(case, range(calls))) as root:
            if self.script:
                command = [self.bin / "python", HERE / "peers" / self.script, server.url, concurrency]
            else:
                command = [self.bin / "punica-evals", "run", "--concurrency", concurrency]
            cost, stats = measure(command, root), server.stats()
        # The same work, with the same result.
        assert stats["calls"] == calls, (self.name, stats)
        assert re.search(rf"(mean|assert.pass) +{'1.00' if calls == 1 else '0.90'}", cost.output), cost.output
        return cost, stats["span"]

    def cold_seconds(self):
        return self.run(1, 1)[0].wall

    def cpu_ms_per_call(self, calls):
        return (self.run(calls, 64)[0].cpu - self.run(1, 64)[0].cpu) / (calls - 1) * 1000

    def share_of_ideal(self):
        return IDEAL_SECONDS / self.run(5120, 256, 0.2)[1] * 100


US = Tool("Punica Evals", (str(_ROOT),))
RELEASED = Tool(LAST_RELEASE, (f"git+{_ROOT.as_uri()}@{LAST_RELEASE}",))
BARE_LOOP = Tool("a bare httpx loop", ("httpx", "httpx-aiohttp"), "bare_loop.py")
PYDANTIC = Tool("pydantic-evals", ("pydantic-evals", "openai[aiohttp]"), "with_pydantic_evals.py")
INSPECT = Tool("Inspect", ("inspect-ai", "openai"), "with_inspect.py")


def in_turns(tools, figure, rounds):
    """Each tool's figures. They take turns, so that a busy minute hits them all."""
    taken = [[figure(tool) for tool in tools] for _ in range(rounds)]
    return {tool: [one[index] for one in taken] for index, tool in enumerate(tools)}
