import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.importing.content import Destination
from punica_evals_tui.importing.csv_table import read_csv
from punica_evals_tui.importing.mapping import to_content
from punica_evals_tui.importing.request import Request
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.workspace import Workspace
from tests.support.importing import bring, jsonl, refused, say, words

CSV = 'id,question,answer\n007,"Say ""Łódź"", twice\nplease",Łódź\n8,Say b,\n'
LINES = [
    {"id": "007", "input": 'Say "Łódź", twice\nplease', "expect": words("Łódź")},
    {"id": "8", "input": "Say b"},
]


SAVED = {
    "clean": CSV,
    "excel": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "semicolons": CSV.replace(",", ";").replace('""; ', '"", '),
    "tabs": CSV.replace(",", "\t").replace('""\t ', '"", '),
    "sep line": "sep=;\n" + CSV.replace(",", ";").replace('""; ', '"", '),
    "title and empty rows": "Golden set, March,\n,,\n" + CSV + ",,\n\n",
    "a space after a quote": CSV.replace('please",', 'please" ,'),
    "padded header": CSV.replace("id,question,answer", " ID , Question , Answer ,,"),
    "fenced": f"```csv\n{CSV}```\n",
    "pasted from a chat": f"Here you are:\n\n```\n{CSV}```\n\nAsk for more, if you like.\n",
    "joined files": CSV.replace("8,", "\ufeffid,question,answer\n8,"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_csv_as_people_save_it(project, content):
    assert bring(project, content) == LINES


def test_a_markdown_table(project):
    table = "| question | answer |\n|---|:-:|\n| Peru? | Lima |\n"
    assert bring(project, table, "in.txt") == [{"id": 1, "input": "Peru?", "expect": words("Lima")}]


ROWS = [{"id": "007", "question": LINES[0]["input"], "answer": "Łódź"}, {"id": "8", "question": "Say b"}]


@pytest.mark.parametrize("name", ["in.json", "in.jsonl"])
@pytest.mark.parametrize(
    "content", [jsonl(*ROWS), json.dumps(ROWS, indent=1), f"```json\n{jsonl(*ROWS)}```\n"], ids=range(3)
)
def test_json_rows_as_an_array_or_as_lines(project, content, name):
    assert bring(project, content, name) == LINES


STRAY_QUOTE = 'question\tanswer\n"Hi means\thola\nBye means\tadios\nWhat is 5"\tinches\n'
REFUSED = [
    ("prompt,question\na,b\n", "prompt, question could each be the input. Choose with --input"),
    ("text,gold\na,b\n", "Choose with --input"),
    ("id,input\n1,a, b\n", "in.csv:2: this row has 3 cells"),
    ("id,input,,\n1,a, b,\n", "in.csv:2: this row has 4 cells"),
    ("id,input,answer\n1,a,b\n2,c\n", "in.csv:3: this row has 2 cells, and the header 3"),
    ("|input|answer|\n|a|\n", "in.csv:2: this row has"),
    ('id,input\n1,"open\n2,b\n', "in.csv:2: this is not valid CSV"),
    ('input\tanswer\n"Hi" means\thola\n"a ""b"""\tc\n', "--quotes literal"),
    (STRAY_QUOTE, "in.csv:2: a quote joins lines 2 to 4"),
    (STRAY_QUOTE.replace("\t", ","), "--quotes literal"),
    ("id,input\n1,a\n1,b\n", "already used on line 2"),
    ("id,input\n1,\n", "in.csv:2: this row has no 'input'"),
    ("input\né\n".encode("cp1252"), "Save it as UTF-8"),
    ("", "no rows"),
    ("input,answer\na,1\nb,2\nTotal,3\n", "in.csv:4: 'Total' looks like a total"),
    ("input,answer\na,1\nSubtotal:,1\nb,2\n", "--skip-line 3"),
    ("id,input,answer\n1,a,1\nTOTAL,1 question,1\n", "--keep-line 3"),
    ("id,input,answer\n1,a,1\nAverage,1,1\n", "--skip-line 3"),
    ("input,answer\na,b\n,\nExported in March,\n", "in.csv:4: 'Exported in March' looks like"),
    ("input\na\n```\n", "in.csv:3: '```' looks like"),
    ("```\ninput\na\n```\nMore:\n```\ninput\nb\n```\n", "in.csv:6: a second code block"),
    (
        "question,answer,ground_truth\na,b,c\n",
        "answer, ground_truth could each be the expected. Choose with --expected",
    ),
    ("question,answer,reference\na,b,c\n", "--output answer"),
    ("context,question\na,b\n", "--input context --input question"),
]


@pytest.mark.parametrize(("content", "said"), REFUSED, ids=range(len(REFUSED)))
def test_it_asks_rather_than_guess_and_writes_nothing(project, content, said):
    assert said in refused(project, content)


@pytest.mark.parametrize(
    ("content", "flags", "inputs"),
    [
        ("input,answer\na,b\nc\n", {"short_rows": True}, ["a", "c"]),
        (STRAY_QUOTE, {"quotes": "literal"}, ['"Hi means', "Bye means", 'What is 5"']),
        (STRAY_QUOTE, {"quotes": "csv"}, ["Hi means\thola\nBye means\tadios\nWhat is 5"]),
        ("input,answer\na,1\nTotal,1\n", {"skip_line": (3,)}, ["a"]),
        ("input,answer\na,1\nTotal,1\n", {"keep_line": (3,)}, ["a", "Total"]),
        ('input\tanswer\n"Hi" means\thola\n', {}, ['"Hi" means']),
        ("context,question\na,b\n", {"input": "question"}, ["b"]),
        ("id,input\nmean,Define it\nsum,Add 2 and 2\n", {}, ["Define it", "Add 2 and 2"]),
        ('input,answer\n"Hi, Ada\nBye",x\n', {}, ["Hi, Ada\nBye"]),
    ],
    ids=range(9),
)
def test_a_flag_or_the_rest_of_the_file_settles_it(project, content, flags, inputs):
    assert [line["input"] for line in bring(project, content, **flags)] == inputs


def test_flags_map_other_names_and_nested_fields(project):
    rows = jsonl({"body": {"text": "a"}, "gold": "b", "topic": "c"})
    lines = bring(project, rows, "in.jsonl", expect_as="equals", input="body.text", expected="gold", category="topic")
    assert lines == [{"id": 1, "input": "a", "expect": {"equals": "b"}, "category": "c"}]


def test_an_array_is_refused_at_the_line_of_its_item(project):
    assert "in.json:4: this row has no 'input'" in refused(project, '[\n{"input":\n "a"},\n{"input": ""}]', "in.json")


def test_the_first_case_is_shown(project):
    said = say(project, "question,answer,skip\nOld?,x,yes\nPeru?,Lima,\n")
    assert "The first case, '2', as it will be run:" in said
    assert all(part in said for part in ("Peru?", '{"contains": ["Lima"], "match": "words"}'))


@pytest.mark.parametrize(
    ("document", "flags"),
    [
        ({"version": 1, "examples": ROWS}, {}),
        ({"data": {"test": ROWS, "train": [{"question": "x"}]}}, {"rows": "data.test"}),
        ({"a.b": ROWS, "c": [{}]}, {"rows": "a.b"}),
    ],
    ids=range(3),
)
def test_the_rows_may_stand_inside_an_object(project, document, flags):
    assert bring(project, json.dumps(document, indent=1), "in.json", **flags) == LINES


def test_two_lists_need_a_flag_and_a_bad_row_has_its_line(project):
    assert "a, b could each hold the rows" in refused(project, json.dumps({"a": ROWS, "b": ROWS}), "in.json")
    assert "in.json:3: this row has no" in refused(project, '{"a": [\n{"input": "x"},\n{"input": ""}]}', "in.json")


def test_a_key_with_dots_can_be_named(project):
    rows = jsonl({"attributes": {"llm.input": {"text": "a"}}, "gold.value": "b"})
    lines = bring(project, rows, "in.jsonl", input="attributes.llm.input.text", expected="gold.value")
    assert lines == [{"id": 1, "input": "a", "expect": words("b")}]


def test_where_keeps_only_the_rows_that_have_a_value(project):
    table = "question,Lang,n\na,en,1\nb,pt,1\nc,EN,2\nd,es,1\n"
    assert "Did you mean 'Lang'" in refused(project, table, where=("langs=en",))
    assert "Its values are: en, pt, es" in refused(project, table, where=("lang=de",))
    assert "--where lang=en" in refused(project, table, where=("lang",))
    lines = bring(project, table, where=("lang=en", "lang=es", "n=1"))
    assert [line["input"] for line in lines] == ["a", "d"]


def test_ragas_columns_need_no_flag(project):
    lines = bring(project, 'user_input,reference\nPeru?,"Lima" \n')
    assert lines == [{"id": 1, "input": "Peru?", "expect": words("Lima")}]


@given(st.text(',;"\n\r\ta1 .`|', max_size=30))
def test_any_csv_gives_lines_or_a_located_error(tmp_path, body):
    try:
        table = read_csv(File.under(tmp_path, "in.csv"), f"input,answer\n{body}", Request())
        assert to_content(table, Request(), Destination(), Workspace(tmp_path)).lines
    except BadInput as error:
        assert all(problem.place.file == "in.csv" for problem in error.problems)


@pytest.mark.parametrize("key", ["prompts", "providers", "targets"])
def test_a_rows_field_never_makes_the_file_a_suite_or_a_config(project, key):
    text = json.dumps({"examples": [{"input": "Peru?", key: ["x"]}]})
    assert bring(project, text, "in.json") == [{"id": 1, "input": "Peru?"}]
