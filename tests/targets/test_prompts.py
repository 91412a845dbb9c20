import pytest

from punica_evals_tui.hub.targets.resolving import Callables, prompt_place
from punica_evals_tui.workspace.workspace import Workspace
from tests.support.project import case

CLASS = ".punica/instruction-classes/c.ic.yaml"
TRICKY = '{{ 7*7 }} {% if x %} "it\'s" <b>&amp;\r\n\\n é/?#\n'


def sent(server, at=-1):
    return [message["content"] for message in server.requests[at].body["messages"]]


def test_a_value_arrives_as_typed_in_both_prompts(project, server):
    project.prompt(
        "For {{ who }}.", userPrompt="{{ text }}|{{ list }}|{{ order.items }}|{{ flag }}|{{ text|tojson }}\n"
    )
    question = {"who": TRICKY, "text": "<'é'>", "list": ["a", {"b": None}], "order": {"items": 2}, "flag": True}
    project.suite([case("a", question)])
    project.run()
    assert sent(server) == [f"For {TRICKY}.", '<\'é\'>|["a", {"b": null}]|2|true|"<\'é\'>"\n']
    assert [message.content for message in project.samples()[0].trace.messages[:2]] == sent(server)


def test_with_a_text_input_the_system_prompt_is_sent_as_typed(project, server):
    project.prompt('Reply like {{"a": 1}} or {% {#', userPrompt="Q: {{ input }}")
    project.suite([case("a", TRICKY)])
    project.run()
    assert sent(server) == ['Reply like {{"a": 1}} or {% {#', f"Q: {TRICKY}"]


def test_a_plain_class_has_only_the_settings_that_are_set(project):
    project.prompt("Use {braces}.", temperature=0.5)
    project.suite([case("a")])
    assert project.run().target == {
        "kind": "instructionClass", "id": "c", "provider": "openai", "model": "m", "server": "127.0.0.1",
        "systemPrompt": "Use {braces}.", "temperature": 0.5,
    }  # fmt: skip
    assert [message.text for message in project.samples()[0].trace.messages] == ["Use {braces}.", "a", "a"]


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ({"tools": "search"}, "'tools' must be a list. Write it as [a, b]. If the key is your own, rename it."),
        ({"userPrompt": {"a": 1}}, "'userPrompt' must be text"),
        ({"model": "big"}, "'model' would have no effect. A class names its model with `expertModelId`"),
        ({"temprature": 0}, "'temprature' would have no effect. Did you mean 'temperature'?"),
    ],
)
def test_a_key_that_can_not_take_effect_stops_only_the_suites_that_run_its_class(project, key, said):
    project.prompt(riskLevel="low", **key)
    project.capability("f", "def f(p): return p")
    project.suites(project.entry("s", [case("a")]), project.entry("other", [case("a", contains="a")], "f"))
    assert Workspace(project.root).problems == []
    assert said in project.refusal(lambda: project.run("s"))
    assert project.run("other").passed


@pytest.mark.parametrize(
    ("template", "said"),
    [
        (
            "{{ subjet }}",
            f"s.jsonl:1: case 'a': the input has no variable 'subjet' ({CLASS}:5). Did you mean 'subject'",
        ),
        ("{{ [nothing] }}", "no variable 'nothing'"),
        ("{{ subject.title }}", "has no attribute 'title'"),
        ("{{ subject", f"{CLASS}:5: this is not a valid template"),
        ("{{ subject | uper }}", f"{CLASS}:5: there is no filter 'uper'. Did you mean 'upper'?"),
        ("{% include '.env' %}", "can't read another file"),
        ("{{ subject.__class__ }}", "out of a template's reach"),
        ("{{ cycler.__init__.__globals__ }}", "no variable 'cycler'"),
        ("{{ '{0.__class__}'.format(subject) }}", "out of a template's reach"),
        ("{{ input.clear() }}", "out of a template's reach"),
        ("{{ subject }}" * 900, "larger than the limit of 8 MB"),
        ("{{ subject | center(10**10) }}", "more than the limit of 1 s or 512 MB"),
        ("{{ 9 ** (9 ** 10) }}", "more than the limit of 1 s or 512 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_template_is_refused_before_any_call(project, server, template, said):
    project.write(CLASS, f"id: c\nsystemPrompt: ''\nuserPrompt: |\n  First line.\n  {template}\n")
    project.suite([case("a", {"subject": "x" * 10_000})])
    assert said in project.refusal() and server.requests == []


def test_loops_and_filters_work(project, server):
    project.prompt(
        "",
        userPrompt="{% for d in docs %}{{ loop.index }}. {{ d.text|upper }} {% endfor %}{{ n|d(0) ~ docs[:1] }}",
    )
    project.suite([case("a", {"docs": [{"text": "a"}, {"text": "b"}]})])
    project.run()
    assert sent(server) == ['1. A 2. B 0[{"text": "a"}]']


def test_a_prompt_file_is_sent_watched_opened_and_compared(project, server):
    project.write("app/p.md", b"\xef\xbb\xbfBe\r\nbrief.\r\n")
    project.write(CLASS, {"id": "c", "systemPromptFile": "app/p.md"})
    project.suite([case("a", contains="a")])
    project.run()
    assert sent(server)[0] == "Be\nbrief.\n"
    project.write("app/p.md", "Be long.")
    assert [change.field for change in project.run().changes] == ["systemPrompt"]
    workspace = Workspace(project.root)
    assert "app/p.md" in [file.name for file in workspace.files()]
    assert prompt_place(workspace.suite("s"), Callables.of(workspace)).file == "app/p.md"


@pytest.mark.parametrize(
    ("path", "said"),
    [("../out.md", "outside"), ("out-link", "outside"), (".env", "keys"), ("env-link", "keys"), ("no.md", "not exist")],
)
def test_a_prompt_file_must_be_the_workspace_s_own(project, path, said):
    (project.root / "out-link").symlink_to(project.write("../out.md", "x"))
    (project.root / "env-link").symlink_to(project.write(".env", "A=1"))
    project.write(CLASS, {"id": "c", "systemPromptFile": path})
    project.suite([case("a")])
    refusal = project.refusal()
    assert f"{CLASS}:2" in refusal and said in refusal


def test_a_variant_overrides_any_setting_and_either_form_of_a_prompt(project, server):
    project.write("p.md", "From the class's file.")
    project.write("u.md", "V: {{ input }}")
    project.write(CLASS, {"id": "c", "systemPromptFile": "p.md", "userPrompt": "C: {{ input }}", "temperature": 1})
    variant = {"id": "v", "systemPrompt": "Inline.", "userPromptFile": "u.md", "temperature": 0, "model": "small"}
    project.suite([case("a")], variants=[variant])
    project.run(variants=["v"])
    bodies = {request.body["model"]: request.body for request in server.requests}
    assert [[m["content"] for m in bodies[name]["messages"]] for name in ("m", "small")] == [
        ["From the class's file.", "C: a"], ["Inline.", "V: a"]
    ]  # fmt: skip
    assert (bodies["m"]["temperature"], bodies["small"]["temperature"]) == (1, 0)


def test_a_variant_s_setting_must_be_known_and_have_a_class(project):
    project.suite([case("a")], variants=[{"id": "v", "temprature": 0}])
    assert "Did you mean 'temperature'?" in project.refusal()
    project.capability("f", "def f(p): return p")
    project.suite([case("a")], target="f", variants=[{"id": "v", "temperature": 0}])
    assert "sets temperature, and its target is no prompt" in project.refusal(lambda: project.run(variants=["v"]))


def test_a_variable_may_have_the_name_of_one_of_jinjas_functions(project, server):
    project.prompt(userPrompt="{{ namespace | default('none') }}{% for n in range(2) %} {{ n }}{% endfor %}")
    project.suite([case("a", {"namespace": "shop"}), case("b", {"other": 1})])
    project.run()
    assert {request.question for request in server.requests} == {"shop 0 1", "none 0 1"}
    project.prompt(userPrompt="{% if namespace %}set{% endif %}")
    assert "s.jsonl:2: case 'b': the input has no variable 'namespace'" in project.refusal()


def test_a_variants_null_takes_the_classes_setting_away(project, server):
    project.prompt(temperature=1)
    variant = {"id": "bare", "model": "other", "temperature": None, "systemPrompt": "Own.", "systemPromptFile": None}
    project.suite([case("a")], variants=[variant])
    project.run(variants=["bare"])
    (body,) = (request.body for request in server.requests if request.body["model"] == "other")
    assert "temperature" not in body and body["messages"][0]["content"] == "Own."
