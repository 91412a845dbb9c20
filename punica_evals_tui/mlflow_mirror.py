"""Mirrors each finished suite to an MLflow server, over its REST API."""

import asyncio
import os
import re
import ssl
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from pydantic import Field

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import BadInput, clip
from punica_evals_tui.datatypes.events import RunFinished
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, digest, pick
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.urls import is_http_url
from punica_evals_tui.workspace.validation import Lenient
from punica_evals_tui.workspace.yamlfile import read_yaml

_EXPERIMENTS_YAML = ".punica/experiments.yaml"
_REQUEST_SECONDS = 4
_EXPERIMENT = "punica-evals"
# MLflow's limits for one batch: 100 params, and 1 MB, which 20 long values stay under.
_BATCH = {"params": 20, "metrics": 500}
_VALUE_LENGTH = 6000
_FINISHED = ("completed", "stoppedEarly")


class BackendSettings(Lenient):
    """The part of a backend's `config` that we read."""

    tracking_uri: str | None = None


class Backend(Lenient):
    """A service that tracks experiments."""

    id: str = ""
    provider: str = ""
    config: BackendSettings | None = None


class Experiments(Lenient):
    """The whole of experiments.yaml."""

    default_backend_id: str | None = None
    backends: list[Backend] = Field(default_factory=list)


def _tracking_uri(root: Path) -> str | None:
    """The address of the default backend, else of the first, among MLflow's."""
    file = File.under(root, _EXPERIMENTS_YAML)
    if not file.exists():
        return None
    experiments = read_yaml(file).as_model(Experiments)
    backends = sorted(experiments.backends, key=lambda backend: backend.id != experiments.default_backend_id)
    return next((b.config.tracking_uri for b in backends if b.provider == "mlflow" and b.config), None)


async def mirror(event: RunFinished) -> list[str]:
    try:
        uri = os.environ.get("MLFLOW_TRACKING_URI", "").strip() or _tracking_uri(event.root)
        if not uri:
            return []
        if not is_http_url(uri):
            return ["not mirrored to MLflow: its tracking URI is not an http or https address"]
        if variable := _unsupported_sign_in():
            remedy = "Unset it, and use MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and _PASSWORD."
            return [f"not mirrored to MLflow: {variable} asks for a way to sign in that we don't have. {remedy}"]
        client = _Client(uri)
        try:
            experiment = await client.experiment()
            for suite in event.result.suites:
                if suite.counts.calls:
                    parent = await client.log(experiment, suite, _tags(suite))
                    for variant in suite.variants:
                        await client.log(experiment, variant, _variant_tags(suite, variant, parent))
        finally:
            await client.server.close()
    except (BadInput, CallError, OSError) as error:
        return [f"not mirrored to MLflow: {error}"]
    except LookupError as missing:
        return [f"not mirrored to MLflow: its reply has no '{missing.args[0]}'"]
    return []


def _unsupported_sign_in() -> str | None:
    """Both need MLflow's own client, and its plugins or the AWS SDK."""
    if os.environ.get("MLFLOW_TRACKING_AWS_SIGV4", "").strip().lower() in ("true", "1"):
        return "MLFLOW_TRACKING_AWS_SIGV4"
    return "MLFLOW_TRACKING_AUTH" if os.environ.get("MLFLOW_TRACKING_AUTH", "").strip() else None


def _names(originals: Iterable[str]) -> dict[str, str]:
    """MLflow refuses a whole batch for one bad name. Two names never map to the same one."""
    names = {name: re.sub(r"[^\w. -]|^\.", "_", name.replace("@", "_at_"))[:200] or "_" for name in originals}
    taken = list(names.values())
    return {
        name: f"{safe}_{digest(name)[:6]}" if safe != name and taken.count(safe) > 1 else safe
        for name, safe in names.items()
    }


def _pairs(values: JsonObject) -> list[Json]:
    # Text, always: a param sent as a number is stored empty.
    texts = {name: as_text(secrets.strike(value)) for name, value in values.items()}
    return [
        {
            "key": safe,
            "value": texts[name].encode(errors="replace").decode().replace("\0", "")[:_VALUE_LENGTH],
        }
        for name, safe in _names(texts).items()
    ]


def _tags(suite: SuiteResult) -> JsonObject:
    finished = suite.status in _FINISHED
    tags: JsonObject = {
        "mlflow.runName": f"{suite.id} {suite.run_id}",
        "punica.suite": suite.id,
        "punica.runId": suite.run_id,
        "punica.traceId": suite.trace_id,
        "punica.verdict": "pass" if suite.passed else "fail" if finished else "unfinished",
        "punica.reason": suite.reason,
        "mlflow.source.git.commit": suite.commit,
        "punica.label": suite.label,
        "punica.partial": suite.partial or suite.status == "stoppedEarly",
        "punica.recommendation": suite.recommendation,
    }
    return {name: value for name, value in tags.items() if value}


def _variant_tags(suite: SuiteResult, variant: SuiteResult, parent: str) -> JsonObject:
    """MLflow lists a run under the one that `mlflow.parentRunId` names."""
    return _tags(variant) | {
        "mlflow.runName": f"{suite.id}:{variant.id} {suite.run_id}",
        "mlflow.parentRunId": parent,
        "punica.suite": suite.id,
        "punica.variant": variant.id,
    }


def _figures(suite: SuiteResult) -> dict[str, float]:
    figures: dict[str, float | None] = {
        "gate.pass": float(suite.passed),
        "cost.usd": suite.target_spend.cost_usd,
        "tokens.input": suite.target_spend.input_tokens,
        "tokens.output": suite.target_spend.output_tokens,
        "latency.p50Ms": suite.latency_ms.p50 if suite.latency_ms else None,
        "latency.p95Ms": suite.latency_ms.p95 if suite.latency_ms else None,
        "cases.regressed": sum(drop.confirmed for drop in suite.drops) if suite.baseline_run_id else None,
    }
    figures |= {f"{engine}.corrected": corrected.mean for engine, corrected in suite.corrected.items()}
    for name, metric in suite.metrics.items():
        low, high = metric.interval or (None, None)
        figures |= {f"{name}.low": low, f"{name}.high": high, f"{name}.delta": metric.delta}
        if metric.pass_all and metric.pass_any and suite.samples > 1:
            figures |= {f"{name}.passAll": metric.pass_all[-1], f"{name}.passAny": metric.pass_any[-1]}
    figures |= {name: metric.mean for name, metric in suite.metrics.items()}
    return {name: value for name, value in figures.items() if value is not None}


class _Client:
    """The few calls of MLflow's REST API that a mirror needs."""

    def __init__(self, uri: str) -> None:
        from punica_evals_tui.gateway.transports.http_client import Server, basic_auth

        env, headers = os.environ.get, {}
        if (user := env("MLFLOW_TRACKING_USERNAME")) and (password := env("MLFLOW_TRACKING_PASSWORD")):
            headers["Authorization"] = basic_auth(user, password)
        elif token := env("MLFLOW_TRACKING_TOKEN", "").strip():
            secrets.register(token)
            headers["Authorization"] = f"Bearer {token}"
        if workspace := env("MLFLOW_WORKSPACE"):
            headers["X-MLFLOW-WORKSPACE"] = workspace
        self.server = Server(uri, headers, tls=_tls() if uri.startswith("https") else None)

    async def _ask(self, path: str, body: Json = None, tolerate: str = "", **query: str) -> Json:
        """None where the server answers with the error code `tolerate`."""
        url = self.server.url.copy_with(path=f"{self.server.url.path.rstrip('/')}/api/2.0/mlflow/{path}")
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                response = await self.server.send(
                    None if body is None else jsontext.dumps(body), url.copy_merge_params(query)
                )
        except TimeoutError:
            raise CallError(f"{self.server.host} did not answer in {_REQUEST_SECONDS} s") from None
        answer = jsontext.json_or_text(response.text)
        if isinstance(answer, dict) and (response.status == 200 or answer.get("error_code") == tolerate):
            return answer if response.status == 200 else None
        raise CallError(f"HTTP {response.status} for {path}: {clip(secrets.redact(response.text))}")

    async def experiment(self) -> str:
        if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return chosen
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or _EXPERIMENT
        found = await self._ask("experiments/get-by-name", None, "RESOURCE_DOES_NOT_EXIST", experiment_name=name)
        if found is None:
            if created := await self._ask("experiments/create", {"name": name}, "RESOURCE_ALREADY_EXISTS"):
                return str(pick(created, "experiment_id"))
            found = await self._ask("experiments/get-by-name", experiment_name=name)  # another run just made it
        if object_or_empty(pick(found, "experiment")).get("lifecycle_stage") == "deleted":
            raise CallError(f"the experiment '{name}' is deleted; restore it, or set MLFLOW_EXPERIMENT_NAME")
        return str(pick(found, "experiment.experiment_id"))

    async def log(self, experiment: str, suite: SuiteResult, tags: JsonObject) -> str:
        """Gives MLflow's id for the run."""
        now = int(time.time() * 1000)
        started = int(datetime.fromisoformat(suite.started_at).timestamp() * 1000)
        created = await self._ask(
            "runs/create", {"experiment_id": experiment, "start_time": started, "tags": _pairs(tags)}
        )
        run: JsonObject = {"run_id": pick(created, "run.info.run_id")}
        figures = _figures(suite)
        content: dict[str, list[Json]] = {
            "params": _pairs({**suite.target, "samples": suite.samples, "cases": suite.counts.cases}),
            "metrics": [
                {"key": safe, "value": figures[name], "timestamp": now} for name, safe in _names(figures).items()
            ],
        }
        for kind, entries in content.items():
            for start in range(0, len(entries), _BATCH[kind]):
                await self._ask("runs/log-batch", run | {kind: entries[start : start + _BATCH[kind]]})
        status = "FINISHED" if suite.status in _FINISHED else "FAILED"
        await self._ask("runs/update", run | {"status": status, "end_time": now})
        return str(run["run_id"])


def _tls() -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=os.environ.get("MLFLOW_TRACKING_SERVER_CERT_PATH") or None)
    if os.environ.get("MLFLOW_TRACKING_INSECURE_TLS", "").lower() in ("true", "1"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate := os.environ.get("MLFLOW_TRACKING_CLIENT_CERT_PATH"):
        context.load_cert_chain(certificate)
    return context
