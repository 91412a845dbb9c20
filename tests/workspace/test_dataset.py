import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.workspace.dataset import read_dataset
from punica_evals_tui.workspace.disk import File
from tests.support.project import case

A, B = '{"id": "a", "input": "Łódź 東京"}', '{"id": 2, "input": "x", "category": "fact"}'


def read(tmp_path, content):
    (tmp_path / "d.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_dataset(File.under(tmp_path, "d.jsonl"))


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff{A}\n{B}\n",
        f"{A}\r\n{B}\r\n",
        f"\n{A}\n \t\n\n{B}\n\n",
        f"{A}\n{B}",
        f"\ufeff{A}\n\ufeff{B}",
        f" {A} \n\t{B}",
    ],
    ids=["bom", "crlf", "blank lines", "no final newline", "joined files", "padding"],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    cases = read(tmp_path, content).cases.values()
    assert [(c.id, c.input, c.category) for c in cases] == [("a", "Łódź 東京", "general"), ("2", "x", "fact")]


def test_categories_that_look_the_same_are_one(tmp_path):
    names = ["caf\u00e9", "cafe\u0301", " caf\u00e9 "]
    content = "\n".join(json.dumps({"id": n, "input": "x", "category": name}) for n, name in enumerate(names))
    assert {case.category for case in read(tmp_path, content).cases.values()} == {"caf\u00e9"}


@pytest.mark.parametrize("separator", ["\u2028", "\u2029", "\x85"])
def test_unicode_line_separators_stay_inside_a_case(tmp_path, separator):
    assert read(tmp_path, f'{{"id": "a", "input": "x{separator}y"}}\n').cases["a"].input == f"x{separator}y"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (f'{A}\n\n{{"id":"c" "input":"x"}}\n', ["d.jsonl:3", "not valid JSON"]),
        (f"{B}\n".encode() + '{"id": "é"}'.encode("cp1252"), ["d.jsonl:2", "Save it as UTF-8"]),
        (A.encode("utf-16"), ["Save it as UTF-8"]),
        (B.encode("utf-16-le"), ["as UTF-8"]),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", ["Git LFS", "git lfs pull"]),
        (f"[{A},\n{B}]", ["JSON array", "one object a line"]),
        ("\n\n", ["empty", "Add a line"]),
        ('{"id": 1, "input": ""}\n{"id": "1", "input": ""}', ["line 1", "line 2"]),
        ('{"id": "a", "inptu": "x"}', ["no 'input'", "Rename 'inptu'"]),
        ('{"id": true, "input": "x"}', ["'id' must be"]),
        ('{"id": "a", "input": NaN}', ["d.jsonl:1", "NaN"]),
        ('{"id": "a", "input": 1e999}', ["too large"]),
        ('{"id": "a", "input": "x", "expect": {}, "expect": null}', ["'expect' is given twice"]),
        ('{"id": "a", "input": "x", "skip": "false"}', ["'skip' must be true or false"]),
        ('{"id": "a", "input": "x", "decisions": [{"output": "y", "verdict": "no"}]}', ["'decisions'"]),
        (f"<<<<<<< HEAD\n{A}\n", ["merge conflict"]),
        (f"{A},\n{B}", ["no comma after"]),
        ('{"id": "a", "input": "x", }', ["comma before the closing brace"]),
        (f"```json\n{A}\n```", ["d.jsonl:1", "Remove the ``` lines"]),
        (f"{A}\r{B}\r", ["LF or CRLF"]),
        ('{"id": "a", "input": ' + "[" * 100_000, ["d.jsonl:1", f"limit of {limits.NESTING}"]),
        ('{"id": "a", "input": "' + "x" * limits.LINE_BYTES + '"}', ["d.jsonl:1", "limit of 8 MB"]),
    ],
    ids=lambda value: "" if not isinstance(value, list) else value[-1],
)
def test_a_bad_dataset_gets_its_place_and_a_remedy(tmp_path, content, said):
    with pytest.raises(BadInput) as refused:
        read(tmp_path, content)
    assert all(part in str(refused.value) for part in said), str(refused.value)
    assert all(problem.remedy for problem in refused.value.problems)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "d.jsonl").open("wb") as stream:
        stream.truncate(limits.DATA_FILE_BYTES + 1)
    with pytest.raises(BadInput, match="limit of 128 MB"):
        read_dataset(File.under(tmp_path, "d.jsonl"))


@pytest.mark.parametrize("key", ["expects", "Expect", "expected", "exepct", "expected_output", "ideal", "contains"])
def test_an_expectation_outside_expect_fails_the_gate_unless_the_key_is_ignored(project, key):
    cases = [case("ok", contains="ok"), case("a") | {key: {"contains": "a"}, "source": "kept"}]
    project.suite(cases)
    result = project.run()
    assert not result.passed
    assert f"'{key}'" in result.reason
    assert any("s.jsonl:2" in warning for warning in result.warnings)
    project.suite(cases, engines=[{"id": "assert", "options": {"ignoreKeys": [key]}}])
    assert project.run().passed


@pytest.mark.parametrize(
    ("key", "value", "meant"),
    [
        ("catagory", "safety", "category"),
        ("Category", "safety", "category"),
        ("turn", ["And then?"], "turns"),
        ("tool_results", {"find": "none"}, "toolResults"),
        ("decision", [{"output": "ok", "verdict": "fail"}], "decisions"),
    ],
)
def test_a_misspelt_key_of_a_case_fails_the_gate(project, key, value, meant):
    project.suite([case("ok", contains="ok") | {key: value}])
    result = project.run()
    assert not result.passed
    assert f"Did you mean '{meant}'?" in result.warnings[0]


def test_keys_that_only_resemble_ours_are_the_users_own(project):
    own = {"subcategory": "a", "categories": ["a"], "turn": 3, "tool": "search", "decision": "approve"}
    project.suite([case("ok", contains="ok") | own])
    result = project.run()
    assert result.passed
    assert result.warnings == []


def test_a_line_with_an_expect_may_have_keys_of_its_own(project):
    project.suite([case("ok", contains="ok") | {"expected": "x", "label": "y", "reference": "z"}])
    assert project.run().passed


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["output", "verdict", "x"]), inner),
    max_leaves=6,
)
rows = st.dictionaries(st.sampled_from(["id", "input", "expect", "category", "skip", "decisions"]), json_values)


@given(st.lists(st.binary(max_size=30) | rows.map(lambda row: json.dumps(row).encode()), max_size=4))
def test_any_bytes_give_cases_or_a_located_error(tmp_path, lines):
    try:
        assert read(tmp_path, b"\n".join(lines)).cases
    except BadInput as error:
        assert all(problem.place.file == "d.jsonl" for problem in error.problems)
