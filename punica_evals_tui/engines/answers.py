"""What several engines share: reading one key of `expect`, and quoting values in a reason or in `detail`."""

from collections.abc import Callable, Iterable

from punica_evals_tui.datatypes.errors import CallFailed, clip
from punica_evals_tui.datatypes.jsontext import Json, as_text, is_number, readable
from punica_evals_tui.gateway.threads import in_thread

# Reading more characters than this would hold up the run's other calls.
_LONG_TEXT = 10_000
_MOST_FAULTS = 5
_MOST_KEPT = 500


def expected(payload: Json, key: str) -> Json:
    """The value of one key of `expect`; None where it is missing."""
    expect = payload.get("expect")
    return expect.get(key) if isinstance(expect, dict) else None


def fail_on_first(faults: Iterable[tuple[str, str]]) -> None:
    """For `score`: a fault that `check` would report, as (message, remedy), is an engine error."""
    for message, _ in faults:
        raise CallFailed(message)


def suite_values(payload: Json, key: str) -> list[Json]:
    """For `check`: the key's values in all of the suite's cases, also those that this run leaves out."""
    cases = [payload] if "expect" in payload else [*payload["cases"], *payload.get("otherCases", ())]
    return [value for case in cases if (value := expected(case, key)) is not None]


def name_of(value: Json) -> str | None:
    """A label or an id as text, so that 7, 7.0 and "7" are one name. None for a value that is no name."""
    if isinstance(value, str):
        return value if value.strip() else None
    if is_number(value) and value == int(value):
        return str(int(value))
    return as_text(value) if isinstance(value, float | bool) else None


def quoted(value: Json, most: int = 80) -> str:
    """As JSON, so that a reader can tell 12 from "12"."""
    return clip(readable(value[: most * 4] if isinstance(value, str) else value), most)


def shortened(value: Json) -> Json:
    """For `detail`, which is stored with each sample: a long value becomes the start of its text."""
    text = as_text(value)
    return value if len(text) <= _MOST_KEPT else clip(text, _MOST_KEPT)


def reason(faults: list[str]) -> str:
    more = f"; and {len(faults) - _MOST_FAULTS:,} more" if len(faults) > _MOST_FAULTS else ""
    return "; ".join(faults[:_MOST_FAULTS]) + more


async def without_blocking(characters: int, work: Callable[[], Json]) -> Json:
    """Do the work here, or on a thread where the text that it reads is long."""
    return await in_thread(work) if characters > _LONG_TEXT else work()
