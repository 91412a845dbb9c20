import json

import pytest

from punica_evals_tui.workspace.workspace import Workspace
from tests.support.importing import bring, jsonl, refused, say, words


def column(*cells, name="answer", delimiter=","):
    quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
    return f"question{delimiter}{name}\n" + "".join(f"q{n}{delimiter}{cell}\n" for n, cell in enumerate(quoted))


def expects(project, content, name="in.csv", **flags):
    return [line.get("expect") for line in bring(project, content, name, **flags)]


def engines(project):
    return {engine.id: engine.options for engine in Workspace(project.root).config.suites[-1].engines}


NUMBERS = [
    (["18", "-2.5", "−3.25", "1.2505E+03", "１２．５", ".5"], [18, -2.5, -3.25, 1250.5, 12.5, 0.5]),
    (["1,500", "2.5"], [1500, 2.5]),
    (["1,500", "2,5"], [1.5, 2.5]),
    (["1,234", "1,250,000", "1,50,000"], [1234, 1250000, 150000]),
    (["1,500", "18"], [1500, 18]),
    (["1.500", "1.234,5", "0,125"], [1500, 1234.5, 0.125]),
    (["1.500", "2"], [1.5, 2]),
    (["1 500", "1'250.5", "2\u202f000"], [1500, 1250.5, 2000]),
    (["$18", "-$1,200.50", "25%", "3 €"], [18, -1200.5, 25, 3]),
    (["2 + 2 = <<2+2=4>>4\n#### 4", "So 5.\n#### 2,125", "#### -3"], [4, 2125, -3]),
    (["Half of 8 is $\\boxed{4}$.", "3 and 4. The answer is 7."], [4, 7]),
]


@pytest.mark.parametrize(("cells", "numbers"), NUMBERS, ids=range(len(NUMBERS)))
def test_a_column_of_numbers_is_checked_as_numbers(project, cells, numbers):
    assert expects(project, column(*cells)) == [{"number": number} for number in numbers]


LONG = "The capital of Peru is Lima, which lies on the coast and was founded in 1535."
REFUSED = [
    (column("1,234"), "in.csv:2: '1,234' can be read as several numbers. Add --decimal point for 1234, or --decimal"),
    (column("18", "1.500", delimiter=";"), "in.csv:3: '1.500' can be read as several numbers"),
    (column("2.5", "2,5"), "in.csv:3: '2,5' is not written like the numbers above"),
    (column("1", "(3.25)"), "in.csv:3: '(3.25)' can be read as several numbers"),
    (column("3.25-"), "in.csv:2: '3.25-' can be read as several numbers"),
    (column("Lima", "#REF!"), "in.csv:3: '#REF!' is a spreadsheet's error"),
    (column("18", "n/a", "7"), "in.csv:3: the expected value 'n/a' is not a number"),
    (column("Lima", "-"), "--skip-line 3"),
    (column("So\n#### 1", "It is two"), "in.csv:4: most expected answers end in a result"),
    (column("['Lima', 'Rimac']"), "--expect-as containsAny"),
    (column(LONG), "--expect-as judge"),
    (column("icontains:hola"), "--expect-as promptfoo"),
    (column('{"contains": x}', name="expect"), "in.csv:2: this 'expect' is not valid JSON"),
    (column("hi", "javascript: output.length > 3", name="__expected"), "in.csv:3: this row has code"),
    (column("is-sql", name="__expected"), "no counterpart"),
    ('question,choices,answer\nq,"[""a"", ""b""]",1\n', "--choice-by index0 for B, or --choice-by index1 for A"),
    ('question,choices,answer\nq,"[""1"", ""0""]",0\n', "--choice-by text for B"),
    ("question,A,B,answer\nq,x,y,A\nr,x,y,C\n", "in.csv:3: the answer 'C' does not name one"),
    ("question,choices,answer\nq,['a' 'b'],A\n", "--choices ''"),
]


@pytest.mark.parametrize(("content", "said"), REFUSED, ids=range(len(REFUSED)))
def test_an_unclear_column_is_refused(project, content, said):
    assert said in refused(project, content)


@pytest.mark.parametrize(("decimal", "number"), [("point", 1234), ("comma", 1.234)])
def test_the_decimal_flag_settles_a_column(project, decimal, number):
    assert expects(project, column("1,234"), decimal=decimal) == [{"number": number}]


@pytest.mark.parametrize("others", [["7", "10²"], ["Lima", "Quito"]])
def test_180_never_passes_for_18(project, server, others):
    said = say(project, column("18", *others))
    assert ("'10²' on line 4 is not a number" in said) == ("10²" in others)
    for answer, passes in (("180", False), ("18.5", False), ("It is 18.", True)):
        server.answer = answer
        assert project.run("new", cases=["1"]).passed == passes


def test_a_list_in_a_cell_can_be_the_right_answers(project):
    found = expects(project, column("['Lima', 'Rimac']", "Quito"), expect_as="containsAny")
    assert found == [{"containsAny": ["Lima", "Rimac"], "match": "words"}, {"containsAny": ["Quito"], "match": "words"}]


def test_136_km_never_passes_for_36_km(project, server):
    say(project, column("36 km", "2.5 h"))
    for answer, passes in (("136 km", False), ("36 m", False), ("About 36 km.", True)):
        server.answer = answer
        assert project.run("new", cases=["1"]).passed == passes


def test_class_labels_fail_a_reply_that_names_them_all(project, server):
    labels = expects(project, column("refund", "Shipping", "refund ", "shipping", "other"))
    assert labels == [{"label": name} for name in ("refund", "Shipping", "refund", "Shipping", "other")]
    assert engines(project) == {"label": {"labels": ["other", "refund", "Shipping"]}}
    for answer, mean in (("refund, shipping or other", 0), ("Refund.", 0.4)):
        server.answer = answer
        assert project.run("new").metrics["label.pass"].mean == mean
    assert "other, refund, Shipping" in server.requests[0].body["messages"][0]["content"]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (column("yes"), ["no", "yes"]),
        (column("B", "A"), ["A", "B", "C", "D"]),
        (column("0", "1", name="label"), ["0", "1"]),
        (column("4", "4", "4", "5"), None),
        ("question,response,label\na,x,good\nb,y,bad\n", None),
        (column("Lima", "Quito", "Lima", "Bern", "Oslo", "Rome"), None),
    ],
    ids=range(6),
)
def test_which_columns_are_labels(project, content, labels):
    say(project, content)
    assert engines(project) == ({"label": {"labels": labels}} if labels else {"assert": {}})


CITIES = ["Quito", "Lima", "Bern"]
CHOICES = {
    "from 0": ({"choices": CITIES}, [1, 0]),
    "from 1": ({"options": CITIES}, [2, 3]),
    "letters": ({"choices": ["(A) Quito", "(B) Lima", "(C) Bern"]}, ["b", "(A)"]),
    "text": ({"choices": CITIES}, ["Lima", "bern"]),
    "own labels": ({"choices": {"text": CITIES, "label": ["1", "2", "3"]}}, ["2", "3"]),
    "an object": ({"options": dict(zip("ABC", CITIES, strict=True))}, ["B", "A"]),
    "columns": ({"option_a": "Quito", "option_b": "Lima", "option_c": "Bern", "option_d": ""}, ["B", "A"]),
    "as Python prints": ({"choices": str(CITIES)}, ["B", "A"]),
}


@pytest.mark.parametrize(("choices", "answers"), CHOICES.values(), ids=CHOICES)
def test_multiple_choice_sends_the_choices_and_expects_a_letter(project, choices, answers):
    rows = jsonl(*({"question": "Peru?", **choices, "answer": answer} for answer in answers))
    asked = "Peru?\n\nA. Quito\nB. Lima\nC. Bern\n\nAnswer with the letter of the right choice."
    assert bring(project, rows, "in.jsonl")[0] == {"id": 1, "input": asked, "expect": {"label": "B"}}
    assert engines(project) == {"label": {"labels": ["A", "B", "C"]}}


def test_the_choice_by_flag_settles_an_index(project):
    rows = jsonl({"question": "Peru?", "choices": CITIES, "answer": 2})
    assert expects(project, rows, "in.jsonl", choice_by="index1") == [{"label": "B"}]


ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Peru?"}]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [*ASKED, {"role": "assistant", "content": "Lima"}]},
        {"messages": [*ASKED, {"role": "assistant", "content": [{"type": "text", "text": "Lima"}]}]},
        {"messages": [*ASKED, {"role": "assistant", "content": "Cusco"}], "ideal": "Lima"},
        {
            "conversations": [
                {"from": f, "value": v} for f, v in (("system", "Be brief."), ("human", "Peru?"), ("gpt", "Lima"))
            ]
        },
    ],
    ids=range(4),
)
def test_the_reply_in_a_conversation_is_never_sent(project, row):
    (line,) = bring(project, jsonl(row), "in.jsonl")
    assert (line["input"], line["expect"]) == (ASKED, words("Lima"))


def test_a_reply_that_only_calls_a_tool_is_refused(project):
    rows = jsonl({"messages": [*ASKED, {"role": "assistant", "tool_calls": []}]})
    assert "in.jsonl:1: the assistant's last message has no text" in refused(project, rows, "in.jsonl")


@pytest.mark.parametrize(("check", "options"), [("judge", {"preset": "correct"}), ("similarity", {})])
def test_whole_answers_become_references(project, check, options):
    assert expects(project, column(LONG), expect_as=check) == [{"reference": LONG}]
    assert engines(project) == {check: options}


def test_promptfoo_cells_become_checks(project):
    cells = {
        "icontains:hola": {"contains": ["hola"], "match": "ignoreCase"},
        "Hello: world": {"equals": "Hello: world", "match": "exact"},
        "well-known": {"equals": "well-known", "match": "exact"},
        "not-contains: sorry": {"excludes": ["sorry"], "match": "exact"},
        'contains-any: a, "b, c"': {"containsAny": ["a", "b, c"], "match": "exact"},
        r'contains-all: "say \"hi\", then go", bye': {"contains": ['say "hi", then go', "bye"], "match": "exact"},
        "contains:{{question}}": {"contains": ["q6"], "match": "exact"},
        "latency(500)": {"maxLatencyMs": 500},
        "llm-rubric: Is polite": {"judge": "Is polite"},
    }
    assert expects(project, column(*cells, name="__expected")) == list(cells.values())
    assert set(engines(project)) == {"assert", "judge"}


def test_all_of_promptfoos_columns_must_hold(project):
    lines = bring(project, "question,__expected1,__expected2\nq,contains:a,contains:b\n")
    assert lines == [{"id": 1, "input": "q", "expect": {"contains": ["a", "b"], "match": "exact"}}]


@pytest.mark.parametrize(
    ("ideal", "wrong", "right"),
    [(["18"], "180", "It is 18."), ("A", "No data, a pity.", "Vitamin A."), ("Rome", "Try Chrome.", "In rome.")],
)
def test_an_imported_answer_matches_whole_words(project, server, ideal, wrong, right):
    say(project, jsonl({"input": "q", "ideal": ideal}, {"input": "r", "ideal": "Quito"}), "in.jsonl")
    for answer, passes in ((wrong, False), (right, True)):
        server.answer = answer
        assert project.run("new", cases=["1"]).passed == passes


def test_an_answer_is_taken_out_of_its_wrapper(project):
    assert expects(project, column('{"answer": "Lima"}', '{"a": 1}')) == [words("Lima"), {"equals": {"a": 1}}]


def test_a_label_beside_a_reply_could_be_a_rating(project):
    rows = jsonl({"messages": [*ASKED, {"role": "assistant", "content": "Lima"}], "label": True})
    assert "could rate the reply" in refused(project, rows, "in.jsonl")
    assert expects(project, rows, "in.jsonl", expected="label") == [{"label": "true"}]


def test_a_suite_that_only_scores_gets_a_threshold(project, server):
    say(project, column(LONG), expect_as="similarity")
    for answer, passes in (("No idea.", False), (LONG, True)):
        server.answer = answer
        assert project.run("new").passed == passes


def test_ground_truth_and_an_expect_of_ours_are_recognised(project):
    assert expects(project, column("Lima", name="Ground Truth")) == [words("Lima")]
    own = {"maxWords": 3}
    assert expects(project, column(json.dumps(own), name="expect").replace("q0", "r"), append=True)[-1] == own
