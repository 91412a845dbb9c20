"""Punica Evals. The names in `__all__` are the whole public Python API (docs/python-api.md)."""

from importlib import import_module
from typing import TYPE_CHECKING

from punica_evals_tui.version import __version__ as __version__

if TYPE_CHECKING:
    from punica_evals_tui.api import (
        BadInput,
        CallFailed,
        Gateway,
        Metric,
        RunResult,
        SampleResult,
        SuiteResult,
        run,
        run_async,
    )

__all__ = [
    "BadInput",
    "CallFailed",
    "Gateway",
    "Metric",
    "RunResult",
    "SampleResult",
    "SuiteResult",
    "run",
    "run_async",
]
# A workspace's own code imports these, in a child process that should start quickly.
_LIGHT = {
    "BadInput": ("datatypes.errors", "BadInput"),
    "CallFailed": ("datatypes.errors", "CallFailed"),
    "Gateway": ("gateway.handle", "Handle"),
}


def __getattr__(name: str) -> object:
    # Lazy, so that `punica-evals --version` and shell completion start at once.
    if name in __all__:
        module, attribute = _LIGHT.get(name, ("api", name))
        return getattr(import_module(f"{__name__}.{module}"), attribute)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
