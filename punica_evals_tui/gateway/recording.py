"""What the gateway writes down: the audit trail, finished steps and open approvals."""

import logging
import time
from typing import Protocol

from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.datatypes.traces import SampleKey, Step
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.scope import Call

_log = logging.getLogger(__name__)


class Recorder(Protocol):
    """A run's record. None of these raises: a record that can't be written stops the run instead."""

    def add_audit(self, entry: dict[str, Json]) -> None: ...

    def add_step(self, key: SampleKey, engine: str, step: Step) -> None: ...

    def set_approval(self, approval: Approval, *, is_open: bool) -> None: ...


class Audit:
    """A line for each call and each approval, under one trace id."""

    def __init__(self, trace_id: str) -> None:
        self.trace_id = trace_id
        self.recorder: Recorder | None = None
        # Engines check expectations before a run has a record; a refused run never gets one.
        self._early: list[dict[str, Json]] = []
        self._second = (0, "")
        self._is_logging = _log.isEnabledFor(logging.DEBUG)

    def record_to(self, recorder: Recorder) -> None:
        self.recorder = recorder
        for entry in self._early:
            recorder.add_audit(entry)
        self._early.clear()

    def record(self, call: Call, status: str, attempts: int, more: dict[str, Json]) -> None:
        second, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
        if self._second[0] != second:
            self._second = second, time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
        entry: dict[str, Json] = {
            "at": f"{self._second[1]}.{milliseconds:03}Z",
            "traceId": self.trace_id,
            "capability": call.capability,
            "status": status,
            "attempts": attempts,
        }
        if key := call.scope.key:
            entry["suite"], entry["caseId"], entry["sample"] = key.suite, key.case or None, key.number
            if key.variant is not None:
                entry["variant"] = key.variant
        if caller := call.caller.capability if call.caller else call.scope.stage:
            entry["caller"] = caller
        entry |= more
        if "model" in entry:
            entry["model"] = secrets.redact_answer(entry["model"])
        if self._is_logging:
            _log.debug("call: %s", entry)
        if self.recorder:
            self.recorder.add_audit(entry)
        else:
            self._early.append(entry)
