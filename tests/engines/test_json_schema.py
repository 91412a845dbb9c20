import random

import pytest
from jsonschema import Draft202012Validator

from punica_evals_tui import CallFailed
from punica_evals_tui.datatypes import limits
from punica_evals_tui.engines.json_schema import misfit, schema_fault, unchecked_parts

RUNAWAY, BAIT = "^(a|aa)+$", "a" * 60 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2024-02-29", ["next Tuesday", "2023-02-29", "20240229", "2024-02-29\n"]),
        ("date-time", "2024-02-29T10:00:00.5+01:00", ["2024-02-29", "2024-02-29T25:00:00Z", "soon"]),
        ("time", "10:00:00Z", ["noon", "10:61:00Z"]),
        ("duration", "P1DT2H", ["2 hours", "P", "PT"]),
        ("email", "a.b+c@example.com", ["@", "ask me @ home", "a@", "a..b@example.com"]),
        ("idn-email", "žofie@příklad.example", ["žofie"]),
        ("hostname", "a-b.example.com", ["not a host", "-a.example", ""]),
        ("ipv4", "127.0.0.1", ["127.0.0.256", "localhost"]),
        ("ipv6", "::1", ["12345::"]),
        ("uri", "https://example.com/a?b=%20#c", ["example.com", "see: the website"]),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", ["123"]),
    ],
)
def test_a_format_is_checked(name, good, bad):
    assert misfit({"format": name}, good) is None
    assert [text for text in bad if misfit({"format": name}, text) is None] == []


def test_multiples_are_those_of_the_written_digits():
    assert [cents for cents in range(2000) if misfit({"multipleOf": 0.01}, cents / 100)] == []
    assert misfit({"multipleOf": 0.01}, 19.995)
    assert misfit({"multipleOf": 2}, 7)


def test_unique_items_are_compared_as_json():
    many = [{"id": n} for n in range(5000)]
    assert misfit({"uniqueItems": True}, [*many, 1, True, [0], [False]]) is None
    assert misfit({"uniqueItems": True}, [*many, {"id": 7.0}])


def test_dependencies_hold_where_no_draft_is_named():
    assert misfit({"dependencies": {"card": ["address"]}}, {"card": 1})


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": RUNAWAY}, BAIT),
        ({"properties": {"a": {"$schema": DRAFT_7, "pattern": RUNAWAY}}}, {"a": BAIT}),
        ({"propertyNames": {"pattern": RUNAWAY}}, {BAIT: 1}),
        ({"additionalProperties": False, "patternProperties": {RUNAWAY: {}}}, {BAIT: 1}),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {RUNAWAY: {}}}]}, {BAIT: 1}),
        ({"items": {"not": {"pattern": RUNAWAY}}}, ["a" * 21 + "!"] * 2000),
    ],
)
def test_patterns_share_one_limit_for_an_answer(schema, value, monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.05)
    with pytest.raises(CallFailed, match="longer than the limit"):
        misfit(schema, value)


def test_a_pattern_that_only_the_standard_library_is_slow_on_is_answered():
    assert misfit({"patternProperties": {"^(a+)+$": {}}, "additionalProperties": False}, {"a" * 40 + "!": 1})


def test_references_that_multiply_the_work_are_stopped(monkeypatch):
    monkeypatch.setattr(limits, "SCHEMA_SECONDS", 0.05)
    branch = {"items": {"$ref": "#"}}
    value = []
    for _ in range(40):
        value = [value]
    with pytest.raises(CallFailed, match="JSON Schema took longer"):
        misfit({"allOf": [branch, branch]}, value)


def test_our_keywords_agree_with_the_library():
    rng = random.Random(3)

    def schema(depth):
        if depth == 0:
            return rng.choice([True, False, {"type": "integer"}, {"required": ["a"]}, {"$ref": "#/$defs/b"}])
        keywords = {
            "properties": lambda: {rng.choice("ab"): schema(0)},
            "patternProperties": lambda: {rng.choice(["^a", "b$"]): schema(0)},
            "dependentSchemas": lambda: {"a": schema(depth - 1)},
            "$ref": lambda: "#/$defs/b",
            **dict.fromkeys(["additionalProperties", "unevaluatedProperties"], lambda: schema(0)),
            **dict.fromkeys(["if", "then", "else"], lambda: schema(depth - 1)),
            **dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: [schema(depth - 1), schema(depth - 1)]),
        }
        return {name: keywords[name]() for name in rng.sample(list(keywords), 2)}

    fits = 0
    for _ in range(400):
        whole = schema(2) | {"unevaluatedProperties": False, "$defs": {"b": {"properties": {"b": True}}}}
        value = {key: rng.choice([1, "x"]) for key in rng.sample(["a", "b", "ab"], rng.randrange(3))}
        fits += (valid := Draft202012Validator(whole).is_valid(value))
        assert (misfit(whole, value) is None) is valid, (whole, value)
    assert 50 < fits < 350


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "'#/$defs/gone', which points to nothing"),
        ({"items": {"$ref": "#gone"}}, "'#gone', which points to nothing"),
        ({"$ref": "#/components/a", "components": {"a": {"items": {"$ref": "#/b"}}}}, "points to nothing"),
        ({"$ref": "other.json"}, "nothing is ever fetched"),
        ({"$ref": "#"}, "without end"),
        ({"properties": {"a": {"pattern": "(a"}}}, "not a valid regular expression"),
        ({"patternProperties": {"[": {}}}, "not a valid regular expression"),
        ({"type": "object", "requried": ["a"]}, "write 'required'"),
        ({"properties": {"a": {"max_length": 3}}}, "write 'maxLength'"),
        ({"name": "string", "age": "number"}, "any JSON would fit"),
        ({"name": "order", "schema": {"type": "object"}}, "any JSON would fit"),
        ({"$schema": 7}, "not a valid JSON Schema"),
        ("object", "must be a JSON Schema"),
    ],
)
def test_a_broken_schema_is_found_before_any_answer(schema, said):
    assert said in schema_fault(schema)


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {},
        {"properties": {"$ref": {"type": "string"}, "requried": {}}, "const": {"$ref": "#/nowhere"}},
        {"properties": {"next": {"$ref": "#"}}, "title": "Node", "x-order": 1},
        {"$schema": DRAFT_7, "items": [{"$ref": "#/definitions/a"}], "definitions": {"a": {"type": "string"}}},
        {"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": True},
    ],
)
def test_a_sound_schema_is_accepted(schema):
    assert (schema_fault(schema), unchecked_parts(schema)) == (None, ())


def test_what_has_no_effect_is_named():
    schema = {"type": "object", "price": {"type": "number"}, "properties": {"a": {"format": "phone"}}}
    assert unchecked_parts(schema) == ("the keyword 'price'", "the format 'phone'")
