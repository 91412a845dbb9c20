import gc
import os
import re
import shutil
import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import Project
from tests.support.server import Server

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A process that holds thousands of tests, and torch, spends long on each full collection.
gc.set_threshold(50_000, 20, 20)

LOADS_TORCH = re.compile(r"test_local|test_rag_service|(test_embed|test_files).*local")
TAKES_A_MINUTE = re.compile(r"test_random_use|test_packaging")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker loads torch for all, and the long tests start first, so that no worker is left waiting at the end."""
    for item in items:
        if LOADS_TORCH.search(item.nodeid):
            item.add_marker(pytest.mark.xdist_group("torch"))
    items.sort(key=lambda item: not TAKES_A_MINUTE.search(item.nodeid))


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path_factory):
    """No test may reach a developer's own models, tracker or cache."""
    for name in list(os.environ):
        if re.match(r"OPENAI_|ANTHROPIC_|MLFLOW_|PUNICA_|NO_COLOR|TEXTUAL", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")))  # noqa: PTH111
    home = tmp_path_factory.getbasetemp() / "homes" / uuid.uuid4().hex
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "1")


@pytest.fixture
def make_server():
    servers = []
    yield lambda **options: servers.append(Server(**options)) or servers[-1]
    for made in servers:
        made.close()


@pytest.fixture
def server(make_server):
    return make_server()


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path / "project", server.url)


@pytest.fixture
def bare(tmp_path, server, monkeypatch):
    """A folder with no workspace, and the server in the environment."""
    made = Project(tmp_path / "bare", server.url)
    shutil.rmtree(made.root / ".punica")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    return made
