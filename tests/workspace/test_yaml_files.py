import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.importing import starting
from punica_evals_tui.workspace import schemas
from punica_evals_tui.workspace.evals_yaml import parse_evals
from punica_evals_tui.workspace.workspace import Workspace, find_root
from punica_evals_tui.workspace.yamlfile import parse_yaml
from tests.support.project import case

HEAD = (
    "version: 1\nsuites:\n  - id: s\n    target: {kind: instructionClass, id: c}\n    dataset: .punica/evals/s.jsonl\n"
)
BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{new}: &{new} [{','.join(['*' + old] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


def parse(text):
    return parse_evals(parse_yaml(text, "evals.yaml"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEAD + "    threshold: {a: 1}\n", ["evals.yaml:6", "Did you mean 'thresholds'"]),
        (HEAD + "    samples: true\n", ["evals.yaml:6", "whole number"]),
        (HEAD + "    samples: 1001\n", ["evals.yaml:6", "limit of 1,000"]),
        (HEAD + "    samples: 0\n", ["evals.yaml:6", "greater than or equal to 1"]),
        (HEAD + "    samples: 1\n    samples: 2\n", ["evals.yaml:7", "twice, first on line 6"]),
        (HEAD + "    thresholds:\n      a: {minn: 1}\n", ["evals.yaml:7", "Did you mean 'min'"]),
        (HEAD + "    thresholds:\n      a: 90%\n", ["evals.yaml:7", "must be a number"]),
        (HEAD + "    thresholds:\n      a:\n", ["evals.yaml:7", "sets no threshold"]),
        (HEAD + "    thresholds: {a: .nan}\n", ["evals.yaml:6", "finite"]),
        (HEAD + "    thresholds: {a: {min: 2, max: 1}}\n", ["min above its max"]),
        (HEAD + "    engines: [assert, assert]\n", ["evals.yaml:6", "already used"]),
        (HEAD + "    onFailure: halt\n", ["evals.yaml:6", "'stop' or 'continue'"]),
        (HEAD.replace("version: ", "version:\xa0"), ["evals.yaml:1", "no-break space"]),
        (HEAD + "\xa0\xa0\xa0\xa0samples: 2\n", ["evals.yaml:6", "no-break space"]),
        (f"```yaml\n{HEAD}```\n", ["evals.yaml:1", "Remove the ``` lines"]),
        (HEAD + "\tsamples: 2\n", ["evals.yaml:6", "no tabs"]),
        (HEAD + HEAD.partition("suites:\n")[2], ["evals.yaml:6", "already used on line 3"]),
        (HEAD.replace("version: 1", "version: 3"), ["evals.yaml:1", "Upgrade"]),
        (HEAD + "---\nsuites: []\n", ["second YAML document"]),
        ("- a\n", ["must be a mapping"]),
        ("a: !!python/object/apply:os.getcwd []\n", ["evals.yaml:1", "not valid YAML"]),
        (BOMB, ["limit of 100,000 values"]),
        ("a: &a [*a]\n", ["nested deeper"]),
        ("a: " + "[" * 500, ["nested deeper"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_bad_file_gets_its_line_and_a_remedy(text, said):
    with pytest.raises(BadInput) as refused:
        parse(text)
    assert all(part in str(refused.value) for part in said), str(refused.value)


def test_a_misspelt_required_key_is_one_problem():
    with pytest.raises(BadInput) as refused:
        parse(HEAD.replace("dataset", "datset"))
    assert [problem.remedy for problem in refused.value.problems] == ["Did you mean 'dataset'?"]


def test_yaml_is_read_as_version_1_2():
    options = "{lang: no, since: 2026-01-01, time: 1:30}"
    suite = parse(HEAD + f"    thresholds: {{a: 1e-3, b: 0}}\n    engines: [{{id: e, options: {options}}}]\n").suites[0]
    assert {name: bound.min for name, bound in suite.rules().thresholds.items()} == {"a": 0.001, "b": 0}
    assert suite.engines[0].options == {"lang": "no", "since": "2026-01-01", "time": "1:30"}


@pytest.mark.parametrize(
    "save", [lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n"), str.rstrip, lambda t: f"---\n\n{t}\n\n---\n"]
)
def test_how_a_file_was_saved_changes_nothing(project, save):
    project.write(".punica/evals.yaml", save(HEAD + "    thresholds:\n").encode())
    project.write(".punica/instruction-classes/c.ic.yaml", save("systemPrompt: |\n  a\n  b\nid: c\n").encode())
    workspace = Workspace(project.root)
    assert (workspace.problems, workspace.config) == ([], parse(HEAD))
    assert workspace.classes["c"][0].system_prompt == "a\nb\n"


def test_a_huge_yaml_file_is_refused(project):
    project.write(".punica/evals.yaml", HEAD + "#" * limits.YAML_BYTES)
    assert "limit of 1 MB" in project.refusal()


def test_every_problem_comes_in_one_message_before_any_call(project, server):
    project.suites(
        project.entry("s", [case("typo", contain=["x"]), case("broken", regex="(ab"), case("n", 5)]),
        project.entry("t", [case("a")], target="nowhere", engines=["asert"]),
        project.entry("u", []),
    )
    said = project.cli("run", code=2).stderr
    for part in ("s.jsonl:1: case 'typo'", "Did you mean 'contains'", "s.jsonl:2: case 'broken'", "s.jsonl:3"):
        assert part in said
    for part in ("'nowhere' is not in the catalog", "Did you mean 'assert'", "u.jsonl: the dataset is empty"):
        assert part in said
    assert server.requests == []
    assert not (project.root / ".punica/runs").exists()


def test_a_key_pasted_for_its_variable_is_not_repeated(project):
    project.suite([case("a")])
    project.profile(apiKeyEnv="sk-live-0123456789")
    said = project.refusal()
    assert "never a key" in said
    assert "0123456789" not in said


def test_the_root_is_found_from_below(project):
    (deep := project.root / "a/b").mkdir(parents=True)
    assert find_root(deep) == project.root


@given(
    st.lists(
        st.tuples(st.integers(0, len(HEAD)), st.text("[]{}:-&*!|>?#%\"'\t\n ,a1\x00\u2028", max_size=4)), max_size=4
    )
)
def test_any_edit_gives_a_config_or_a_located_error(edits):
    text = HEAD
    for at, typed in edits:
        text = text[:at] + typed + text[at:]
    try:
        assert parse(text).version == 1
    except BadInput as error:
        assert all(problem.place.line for problem in error.problems)


@pytest.mark.parametrize("name", schemas.MODELS)
def test_each_schema_is_a_valid_json_schema(name):
    jsonschema.Draft202012Validator.check_schema(json.loads(schemas.schema_text(name)))


def test_the_starter_names_schemas_that_accept_it_and_catch_a_typo(tmp_path):
    starting.create_starter(tmp_path)
    files = list((tmp_path / ".punica").rglob("*.yaml"))
    assert len(files) == 2
    for file in files:
        schema = json.loads((file.parent / file.read_text().split("\n")[0].partition("$schema=")[2]).read_text())
        jsonschema.validate(yaml.safe_load(file.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(HEAD + "    sample: 2"), json.loads(schemas.schema_text("evals")))


EVERY_FORM = """
baselineUpdate: unlessWorse
suites:
  - id: triage
    target: {model: m, messagesFile: chat.yaml, placeholders: python}
    engines: [assert, {python: "checks.py:polite", interpreter: python3, as: kind}]
    thresholds: {assert.pass: [0.8, {noRegression: true}, {min: 1, category: 2024}], kind.pass: 1}
    variants: [{id: plain, temperature: null}]
  - id: bot
    target: {python: "bot.py:answer", dependsOn: "prompts/*", usage: meta.usage, cost: meta.usd, params: {k: 3}}
    variants: [{id: wide, params: {k: 9}}]
    userModel: small
  - id: chat
    target: {http: {url: "http://127.0.0.1:9000/chat", form: {q: "{{ message }}"}, stream: {text: delta}}}
    maxP95FirstTokenMs: 800
"""


def test_the_schema_accepts_each_form_that_the_reader_accepts():
    document = parse_yaml(EVERY_FORM, "evals.yaml")
    assert [suite.id for suite in parse_evals(document).suites] == ["triage", "bot", "chat"]
    jsonschema.validate(document.data, json.loads(schemas.schema_text("evals")))


@pytest.mark.parametrize("version", [{}, {"version": 1}, {"version": 2}], ids=str)
def test_turns_tools_and_templates_take_effect_under_any_version(project, server, version):
    project.prompt(userPrompt="Asked: {{ input }}", tools=[{"name": "look_up", "result": "x"}])
    suite = project.entry("s", [case("a", contains="more") | {"turns": ["more"]}])
    project.write(".punica/evals.yaml", version | {"suites": [suite]})
    assert project.run().passed
    first, _ = server.requests
    assert first.question == "Asked: a"
    assert "tools" in first.body


@pytest.mark.parametrize("key", ["tools", "userPrompt", "turns"])
def test_a_key_of_another_shape_stops_only_the_run_of_its_suite(project, key):
    project.suite([case("a")])
    project.run()
    if key == "turns":
        project.cases([case("a") | {"turns": 3}])
    else:
        project.prompt(**{key: 3})
    assert "rename it" in project.refusal()
    assert project.results().awaiting_count == 1
    assert project.state().result.status == "completed"


@pytest.mark.parametrize(
    ("suite", "said"),
    [
        ("target: {model: m}, temperature: 0", "'temperature'. It belongs under 'target'"),
        ("target: {url: 'http://127.0.0.1'}", "'url'. It belongs under 'http'"),
        ("target: {model: m, samples: 3}", "'samples'. It belongs beside 'target', not under it"),
        ("target: {model: m}, thresholds: {assert.pass: {min: 0,9}}", "with a point"),
        ("target: {model: m, temprature: 0}", "Did you mean 'temperature'?"),
    ],
)
def test_an_unknown_key_is_told_where_it_belongs(suite, said):
    with pytest.raises(BadInput) as refused:
        parse_evals(parse_yaml(f"suites: [{{id: s, {suite}}}]", "evals.yaml"))
    assert said in str(refused.value)
