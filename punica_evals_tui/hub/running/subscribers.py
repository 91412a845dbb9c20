"""Installed packages that want to hear of finished runs, such as a mirror."""

import asyncio

from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.events import RunFinished
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.installed import installed

_SECONDS = 30


async def tell_subscribers(event: RunFinished) -> list[str]:
    """Their warnings. Nothing that one does can change the verdict."""
    warnings: list[str] = []
    for entry in installed("punica.subscribers"):
        try:
            async with asyncio.timeout(_SECONDS):
                own_copy = RunFinished(event.root, event.result.model_copy(deep=True))
                warnings += await entry.load()(own_copy) or []
        except (Exception, SystemExit) as error:
            warnings.append(f"the subscriber '{entry.name}' failed: {type(error).__name__}: {error}")
    return [clip(secrets.redact(str(warning)), 400) for warning in warnings]
