import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

from tests.support.project import passing, unused_port, wait_for
from tests.support.server import Reply


@pytest.fixture
def mlflow_server(tmp_path):
    port = unused_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{tmp_path}/mlflow.db"]
    env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True, **quiet)
    uri = f"http://127.0.0.1:{port}"

    def is_up():
        assert process.poll() is None
        with suppress(httpx.HTTPError):
            return httpx.get(f"{uri}/api/2.0/mlflow/experiments/get?experiment_id=0", timeout=60).is_success

    try:
        wait_for(is_up, 240)
        yield uri
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_a_run_is_read_back_from_a_real_server(project, mlflow_server, monkeypatch):
    from mlflow import MlflowClient

    backend = {"id": "here", "provider": "mlflow", "config": {"trackingUri": mlflow_server, "authScheme": "none"}}
    project.write(".punica/experiments.yaml", {"schema": 2, "defaultBackendId": "here", "backends": [backend]})
    monkeypatch.setenv("MODEL_KEY", "sk-mirror-0123456789")
    project.profile(apiKeyEnv="MODEL_KEY")
    project.prompt("x" * 7000, temperature=0.2)
    project.engine("odd", "{'scores': {'pass@5': 0.25, 'a,b': 1, 'a%b': 2, '/a//b': 3}}")
    project.suite(passing(2), engines=["assert", "odd"], thresholds={"pass@5": 0.5})
    result = project.run()
    assert result.warnings == []

    client = MlflowClient(mlflow_server)
    experiment = client.get_experiment_by_name("punica-evals").experiment_id
    (run,) = client.search_runs([experiment])
    assert run.info.status == "FINISHED"
    assert (run.data.params["temperature"], run.data.params["model"]) == ("0.2", "m")
    assert [run.data.metrics[name] for name in ("assert.pass", "pass_at_5", "gate.pass", "_a__b")] == [1, 0.25, 0, 3]
    assert sorted(value for name, value in run.data.metrics.items() if name.startswith("a_b") and "." not in name) == [
        1,
        2,
    ]
    assert (run.data.tags["punica.traceId"], run.data.tags["punica.verdict"]) == (result.trace_id, "fail")
    assert "0123456789" not in str(run.to_dictionary())

    result = project.run(against=["other"], label="two models")
    (variant,) = client.search_runs([experiment], "tags.`punica.variant` = 'other'")
    parent = client.get_parent_run(variant.info.run_id)
    assert (variant.data.params["model"], variant.data.metrics["assert.pass.delta"]) == ("other", 0)
    assert (variant.data.tags["punica.suite"], parent.data.tags["punica.label"]) == ("s", "two models")
    assert parent.data.tags["punica.recommendation"] == result.recommendation

    client.delete_experiment(experiment)
    assert "is deleted" in project.run().warnings[0]


@pytest.mark.parametrize("reply", [None, Reply({}, delay=60), Reply("<html>", 502), Reply({"odd": 1})], ids=str)
def test_a_server_in_trouble_costs_a_warning_and_never_the_verdict(project, make_server, monkeypatch, reply):
    tracker = make_server()
    tracker.answer = reply
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracker.origin if reply else f"http://127.0.0.1:{unused_port()}")
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "tracker-token")
    project.suite(passing(1))
    result = project.run()
    assert result.passed
    assert "mlflow" in result.warnings[0].lower()
    assert all(request.headers["authorization"] == "Bearer tracker-token" for request in tracker.requests)


@pytest.fixture
def tracker(make_server, monkeypatch):
    tracker = make_server()
    tracker.answer = Reply({"experiment": {"experiment_id": "1"}, "run": {"info": {"run_id": "r"}}})
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracker.origin)
    return tracker


@pytest.mark.parametrize(("name", "value"), [("MLFLOW_TRACKING_AWS_SIGV4", "True"), ("MLFLOW_TRACKING_AUTH", "oidc")])
def test_a_way_to_sign_in_that_we_lack_is_named_and_nothing_is_sent(project, tracker, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    project.suite(passing(1))
    assert f"not mirrored to MLflow: {name}" in project.run().warnings[0]
    assert tracker.requests == []


def test_a_prompt_that_git_ignores_is_mirrored_only_as_a_hash(project, tracker):
    project.write(".gitignore", "private.md\n")
    project.suite(passing(1), target={"model": "main", "systemPromptFile": "private.md"})
    project.commit()
    for text in ("The margin is 40%.", "The margin is 45%."):
        project.write("private.md", text)
        assert project.run().warnings == []
    sent = str([request.body for request in tracker.requests])
    assert "$hash" in sent
    assert "margin" not in sent
