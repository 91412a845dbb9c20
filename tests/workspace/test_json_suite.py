import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from punica_evals_tui import BadInput
from punica_evals_tui.builtin import prompts
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.json_suite import BUILTIN_FILE, parse_json_suite
from tests.support.server import say

SUITE = """{
  "name": "Shop",  // a comment
  "model": "small",
  "prompts": [
    {
      "id": "hours",
      "category": "fact",
      "prompt": "open 9 to 5,} // kept",
      "expect": { "contains": ["9 to 5,}",], "maxWords": 80 },
    },
    {"id": "more", "messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "go on"},],},
    {"id": "later", "prompt": "x", "skip": true},
  ],
}
"""


def suite(*entries, **top):
    return json.dumps({"prompts": list(entries), **top})


def test_it_runs_with_trailing_commas_and_no_workspace(bare, server):
    bare.write("suite.json", ("\ufeff" + SUITE.replace("\n", "\r\n")).encode())
    (result,) = bare.json("run", "suite.json")["suites"]
    assert (result["name"], result["counts"]["cases"], result["counts"]["skipped"]) == ("Shop", 2, 1)
    assert {name: row["assert.pass"] for name, row in result["categories"].items()} == {"fact": 1, "general": 1}
    assert {request.body["model"] for request in server.requests} == {"small"}
    assert sorted(len(request.body["messages"]) for request in server.requests) == [1, 2]
    assert [path.name for path in bare.root.iterdir()] == ["suite.json"]
    assert len(bare.json_lines("show")) == 2


def test_the_model_flag_wins(bare, server):
    bare.write("suite.json", SUITE)
    bare.run("suite.json", model="large")
    assert {request.body["model"] for request in server.requests} == {"large"}


def test_a_cut_off_answer_fails_without_assertions_and_is_listed(bare, server):
    bare.write(
        "s.json", suite({"id": "cut", "prompt": "cut"}, {"id": "thin", "prompt": "a", "expect": {"minWords": 9}})
    )
    server.answer = lambda request: say("It beg", "length" if request.question == "cut" else "stop")
    printed = bare.cli("run", "s.json", code=1).stdout.partition("too short (2)")[2]
    assert "cut   cut off by the token limit (tokens: 5 used" in printed
    assert "thin  2 words, short of 9" in printed


def test_one_unanswered_prompt_fails_the_suite(bare, server):
    bare.write("s.json", suite({"id": "a", "prompt": "a"}, {"id": "b", "prompt": "b"}))
    server.answer = lambda request: say(None, "content_filter") if request.question == "b" else "fine"
    assert "50% of calls give an answer, and 100% must (target.okRate)" in bare.run("s.json").reason


def test_rubrics_are_graded_only_when_asked(bare, server):
    bare.write("s.json", suite({"id": "a", "prompt": "hello", "judge": "Is it rude?"}))
    plain = bare.run("s.json")
    assert (plain.passed, plain.counts.awaiting, plain.warnings) == (True, 0, ["1 rubric not graded; add --judge"])
    server.answer = lambda r: '{"reason": "no", "score": 0, "pass": false}' if r.body["model"] == "big" else "hi"
    assert "judge failed 1 answer" in bare.json("run", "s.json", "--judge", "big", code=1)["reason"]


def test_a_python_evaluator_is_found_beside_the_suite(bare):
    bare.write("sub/s.json", suite({"id": "a", "prompt": "hello", "expect": {"mine": 5}}, evaluator="e.py"))
    bare.write("sub/e.py", "def evaluate(p): return {'scores': {'size': len(p['output']) - p['expect']['mine']}}")
    assert {name: m.mean for name, m in bare.run("sub/s.json").metrics.items()}["size"] == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (suite({"id": "a", "prompt": "x"}, evaluator="./e.mjs"), 'command: [node, "./e.mjs"]'),
        (suite({"id": "a", "prompt": "x"}, evaluator="gone.py"), "gone.py does not exist"),
        (suite(), "'prompts' is empty"),
        (SUITE.replace('"more"', '"hours"'), "s.json:11: the id 'hours' on line 11 is already used on line 6"),
        (SUITE.replace('"expect"', '"expects"'), "s.json:9: unknown key 'expects'. Did you mean 'expect'?"),
        (SUITE.replace('"fact",', '"fact"'), "s.json:8: this is not valid JSON"),
        (SUITE.replace('"category"', '"id"'), "s.json:7: this is not valid JSON: the key 'id' is given twice"),
        (SUITE.replace('"prompt": "x",', ""), "s.json:12: entry 3 of 'prompts' needs exactly one"),
        (SUITE.replace('"maxWords": 80', '"maxWords": "80"'), "s.json:6: case 'hours': 'maxWords' must be"),
    ],
    ids=range(9),
)
def test_a_bad_suite_gets_its_line(bare, text, said):
    bare.write("s.json", text)
    assert said in bare.refusal(lambda: bare.run("s.json"))


@given(
    st.lists(
        st.tuples(st.integers(0, len(SUITE)), st.integers(0, 3), st.text('{}[],:"\\/*1n\n', max_size=3)), max_size=3
    )
)
def test_any_edit_gives_a_suite_or_a_located_error(tmp_path, edits):
    text = SUITE
    for at, cut, typed in edits:
        text = text[:at] + typed + text[at + cut :]
    (tmp_path / "s.json").write_text(text)
    try:
        assert parse_json_suite(File.under(tmp_path, "s.json")).dataset.cases
    except BadInput as error:
        assert all(problem.place.line for problem in error.problems)


def test_the_built_in_json_is_what_its_module_generates():
    assert BUILTIN_FILE.path.read_text("utf-8") == prompts.as_json(), "run `make builtin`"


def test_the_built_in_suite_runs_by_category(bare):
    result = bare.run("builtin")
    assert (result.counts.answered, result.counts.engine_errors, result.warnings) == (40, 0, [])
    assert list(result.categories) == ["fact", "reasoning", "code", "json", "list", "long", "conversation"]
