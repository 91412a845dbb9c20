import dataclasses
import datetime
import enum
import json
import uuid
from decimal import Decimal

import pydantic
import pytest

from punica_evals_tui.datatypes.jsontext import canonical, digest, dumps, exceeds_bytes, same_json


class Tone(enum.Enum):
    WARM = "warm"


DAY = datetime.date(2026, 1, 2)
FIELDS = {
    "day": (datetime.date, DAY, "2026-01-02"),
    "at": (datetime.datetime, datetime.datetime(2026, 1, 2, 3, 4, tzinfo=datetime.UTC), "2026-01-02T03:04:00Z"),
    "tone": (Tone, Tone.WARM, "warm"),
    "price": (Decimal, Decimal("19.90"), "19.90"),
    "id": (uuid.UUID, uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    "tags": (set[str], {"a"}, ["a"]),
    "by_day": (dict[datetime.date, list[Tone]], {DAY: [Tone.WARM]}, {"2026-01-02": ["warm"]}),
}


@pytest.mark.parametrize(
    "kind",
    [
        pydantic.create_model("Order", **{name: (field[0], ...) for name, field in FIELDS.items()}),
        dataclasses.make_dataclass("Order", list(FIELDS)),
    ],
    ids=["pydantic", "dataclass"],
)
def test_a_typed_answer_becomes_its_json(kind):
    order = kind(**{name: field[1] for name, field in FIELDS.items()})
    assert json.loads(dumps([order])) == [{name: field[2] for name, field in FIELDS.items()}]


@pytest.mark.parametrize("value", [object(), b"x", {1}, iter([1]), ValueError("no"), print])
def test_what_has_no_json_is_refused(value):
    with pytest.raises(TypeError, match="is not JSON"):
        dumps(value)


def test_size_is_counted_in_utf8_bytes():
    assert [exceeds_bytes("中" * 10, limit) for limit in (29, 30)] == [True, False]
    assert [exceeds_bytes(["中" * 10], limit) for limit in (33, 34)] == [True, False]
    assert exceeds_bytes("\ud83d", 2)


def test_equality_is_that_of_json():
    assert same_json({"a": [1, None], "b": 2}, {"b": 2.0, "a": [1, None]})
    assert not same_json({"a": [1]}, {"a": [True]})
    assert not same_json(0, False)


def test_the_stored_hash_never_changes():
    value = {"b": ["é", 1.0], "a": None}
    assert (canonical(value), digest(value)) == ('{"a":null,"b":["\\u00e9",1.0]}', "3bf78dae59c2f507")
