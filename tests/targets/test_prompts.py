import json

import pytest

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.hub.targets.resolving import Callables, prompt_place, resolve_target, restored_target
from punica_evals_tui.workspace.templates import Template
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
        ("{{ subject.title }}", "there is no key 'title'"),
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


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{% if order.items is defined %}some{% else %}none{% endif %}", "none"),
        ("{{ order.values | default('none') }} {{ order['keys'] | default('none') }}", "none none"),
        ("{{ [order] | map(attribute='items', default='none') | first }}", "none"),
        ("{% for key, value in order.items() %}{{ key }}={{ value }}{% endfor %}", "paid=true"),
        ("## Rules {#rules}\n{{ order.paid }} #}{# a comment #}", "## Rules {#rules}\ntrue #}"),
        ("{{ order | trim }} {{ order.paid | upper }}", '{"paid": true} TRUE'),
        ("{{ order | replace('paid', 'due') }} {{ order | indent }}", '{"due": true} {"paid": true}'),
        ("{{ '%s' % order }} {{ '%s %d' | format(order, 2) }}", '{"paid": true} {"paid": true} 2'),
        ("{{ [order] | map('trim') | first }}", '{"paid": true}'),
    ],
)
def test_a_template_treats_a_value_as_json_and_never_as_a_python_object(template, filled):
    assert (
        Template(template, lambda line: Place("p.md", line), _is_within_limits=True).text({"order": {"paid": True}})
        == filled
    )


def test_a_key_named_like_a_method_is_missing_as_any_other_is(project):
    project.prompt(userPrompt="{% if order.items %}some{% endif %}")
    project.suite([case("a", {"order": {"id": 7}})])
    assert "there is no key 'items'" in project.refusal()


OWN_SYSTEM = [{"role": "system", "content": "The log's."}, {"role": "user", "content": "a"}]


@pytest.mark.parametrize(
    ("system", "settings", "question", "said"),
    [
        ("", {"userPrompt": "Answer: {question}"}, {"question": "q"}, "placeholders: python"),
        ("", {"userPrompt": "Answer: {question}"}, "q", "placeholders: python"),
        ("", {"userPrompt": "{{ context }} {question}"}, {"context": "c", "question": "q"}, "placeholders: python"),
        ("For {shop}.", {"userPrompt": "{{ q }}"}, {"shop": "s", "q": "q"}, "placeholders: python"),
        ("", {"userPrompt": "{{ q | default('') }}"}, {"question": "q"}, "reads nothing of the input"),
        ("", {"userPrompt": "{{ q }}", "placeholders": "python"}, {"q": "q"}, "remove `placeholders`"),
        ("For {{ shop }}.", {}, "q", "no variable 'shop'"),
        ("For {{ shop | upper }}.", {}, OWN_SYSTEM[1:], "no variable 'shop'"),
        ("For {shop}.", {"placeholders": "python"}, "q", "no variable 'shop'"),
        ("Be brief.", {}, OWN_SYSTEM, "the system prompt would never be sent"),
        ("Be brief.", {"userPrompt": "Q: {{ input }}"}, OWN_SYSTEM[1:], "the user prompt would never be sent"),
    ],
)
def test_a_prompt_or_an_input_that_would_not_be_measured_is_refused(project, server, system, settings, question, said):
    project.prompt(system, **settings)
    project.suite([case("a", question)])
    assert said in project.refusal()
    assert server.requests == []


@pytest.mark.parametrize(
    ("system", "settings", "questions", "last_sent"),
    [
        ("About {{ topic }}.", {"userPrompt": "Go on."}, [{"topic": "t"}], ["About t.", "Go on."]),
        ("", {"userPrompt": "{{ q }} as {q}, or {answer}"}, [{"q": "x"}], ["x as {q}, or {answer}"]),
        ("It is {{ input }}.", {}, ["q"], ["It is q.", "q"]),
        ("{% raw %}{{ shop }}{% endraw %}", {}, ["q"], ["{{ shop }}", "q"]),
        ("Be brief.", {}, [OWN_SYSTEM, "q"], ["Be brief.", "q"]),
        ("", {}, [OWN_SYSTEM], ["The log's.", "a"]),
    ],
)
def test_their_honest_neighbours_are_sent(project, server, system, settings, questions, last_sent):
    project.prompt(system, **settings)
    project.suite([case(f"c{n}", question) for n, question in enumerate(questions)])
    project.run(concurrency=1)
    assert sent(server) == last_sent


def test_python_placeholders_give_what_str_format_does(project, server):
    system, user = 'Answer like {{"a": 1}} for {shop}. {{% x %}}', "{question} {price:.2f} {n}{{{n}}}"
    values = {"shop": "{shop}", "question": TRICKY, "price": 2.5, "n": 3}
    project.prompt(system, userPrompt=user, placeholders="python")
    project.suite([case("a", values)])
    assert project.run().target["placeholders"] == "python"
    assert sent(server) == [system.format(**values), user.format(**values)]


@pytest.mark.parametrize(
    "bad", ["{}", "{0}", "{q.__class__}", "{q[0]}", "{q!r}", "{q:>99999999}", '{"a": 1}', "}", "{q"]
)
def test_a_python_placeholder_is_a_plain_name(project, bad):
    project.write("u.md", f"First {{q}}.\n{bad}")
    project.prompt(userPromptFile="u.md", placeholders="python")
    project.suite([case("a", {"q": "x"})])
    assert "u.md:" in project.refusal()


MESSAGES = [
    {"role": "system", "content": "For {{ shop }}."},
    {"role": "user", "content": "An example.", "name": "example"},
    {"role": "assistant", "content": '{"a": {"b": 1}}'},
    {"role": "user", "content": [{"type": "text", "text": "{{ q }}", "cache_control": {"type": "ephemeral"}}]},
]


@pytest.mark.parametrize(("name", "content"), [("m.json", json.dumps(MESSAGES, indent="\t")), ("m.yaml", MESSAGES)])
def test_a_messages_file_stands_for_both_prompts(project, server, name, content):
    server.answer = "ok"
    project.write(name, content)
    variant = {"id": "plain", "userPrompt": "{{ q }}", "model": "small"}
    project.suite(
        [case("a", {"shop": "S", "q": 'a "b"'}, contains="ok")], target={"messagesFile": name}, variants=[variant]
    )
    project.run()
    messages = server.requests[0].body["messages"]
    assert messages[:3] == [{"role": "system", "content": "For S."}, *MESSAGES[1:3]]
    assert messages[3]["content"] == [MESSAGES[3]["content"][0] | {"text": 'a "b"'}]
    project.write(name, json.dumps(MESSAGES[1:]))
    assert [change.field for change in project.run(variants=["plain"]).changes] == ["promptMessages"]
    assert [r.body["messages"] for r in server.requests if r.body["model"] == "small"] == [
        [{"role": "user", "content": 'a "b"'}]
    ]
    project.write(name, content)
    project.suite([case("a", {"q": "q"})], target={"userPromptFile": name})
    assert "messagesFile" in project.refusal()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("role: user", "m.yaml:1: this is not a list of messages"),
        ("- {role: user, content: x}\n- {role: human, content: x}", "m.yaml:2: message 2 needs a 'role'"),
        ("- role: user\n  content: 3", "has no text"),
        ("- role: user\n  content: |\n    One.\n    {{ q", "m.yaml:4: this is not a valid template"),
        (
            "- role: user\n  content: [{type: image_url, image_url: {url: '{{ q }}'}}]",
            "only a block of the type `text`",
        ),
    ],
)
def test_a_bad_messages_file_is_refused_at_its_line(project, content, said):
    project.write("m.yaml", content)
    project.suite([case("a", {"q": "q"})], target={"messagesFile": "m.yaml"})
    assert said in project.refusal()


def test_a_target_is_built_again_from_the_settings_that_a_run_stored(project):
    def built(stored=None):
        workspace = Workspace(project.root)
        suite, callables = workspace.suite("s"), Callables.of(workspace)
        return (
            restored_target(suite, callables, stored, None) if stored else resolve_target(suite, callables, None)
        ).settings

    project.write("m.yaml", MESSAGES)
    project.write("p.md", "For {shop}.")
    targets = [
        {"messagesFile": "m.yaml", "temperature": 0},
        {"systemPromptFile": "p.md", "userPrompt": "{q}", "placeholders": "python", "maxSteps": 2},
        {"userPrompt": "{{ q }}", "tools": [{"name": "t", "result": None}], "toolChoice": "t"},
    ]
    stored = []
    for target in targets:
        project.suite([case("a")], target=target)
        stored.append(built())
    for target in targets:
        project.suite([case("a")], target=target)
        assert [built(settings) for settings in stored] == stored


def test_another_suite_may_name_a_short_prompt_and_its_file_may_be_trimmed(project, server):
    project.write("p.md", b"\nBe brief.\n")
    own = project.entry("s", [case("a")], {"systemPromptFile": "p.md", "trimFiles": True})
    project.suites(own, project.entry("other", [case("b")], {"kind": "instructionClass", "id": "s"}))
    project.run("other")
    assert sent(server) == ["Be brief.", "b"]


def test_format_and_join_write_json_too(project, server):
    template = "{{ '{} {b} {:.1f}'.format(a, 2, b=a.k) }} {{ [a, a] | join(',', attribute='k') }}"
    project.suite([case("a", {"a": {"k": [True]}})], target={"userPrompt": template})
    project.run()
    assert server.requests[0].question == '{"k": [true]} [true] 2.0 [true],[true]'
