import asyncio
import json
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jinja2 import Environment
from scipy import stats

from benchmarks import blame as simulation
from punica_evals_tui.datatypes.blame import BlameOptions
from punica_evals_tui.datatypes.errors import Unfinished
from punica_evals_tui.datatypes.events import BlameProgress, BlameStarted
from punica_evals_tui.hub.blame.pieces import Pieces
from punica_evals_tui.hub.blame.search import fisher_p
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.editing import revert_edit
from punica_evals_tui.operations.runs import Control, Runs
from punica_evals_tui.workspace.file_edits import undo_all, write_all
from tests.support.project import case, passing
from tests.support.server import refuse

BEFORE = "You are a shop's assistant.\nRefunds take 5 days.\nBe brief.\nSign as Ada.\n"
AFTER = "You are our shop's assistant.\nBe very brief.\nSign as Ada.\nNever swear.\n"
REFUNDS = [case(f"r{n}", f"refund {n}", contains="ok") for n in range(3)]
REFUND_IDS = ["r0", "r1", "r2"]


def system(request):
    return request.body["messages"][0]["content"]


def knows_refunds(request):
    return "ok" if "refund" not in request.question or "Refunds take" in system(request) else "no idea"


def blame(project, control=None, suite=None, **options):
    return asyncio.run(Runs(Workbench(project.root)).blame(suite, BlameOptions(**options), control or Control()))


def guilty(found):
    return [(change.field, change.before, change.after) for change in found.changes if change.broke]


def reverted(project, found, field=None):
    change = next(change for change in found.changes if (change.field == field if field else change.broke))
    edit = revert_edit(Workbench(project.root), found, change)
    write_all(project.root, [edit])
    return edit


def users_files(project):
    files = (path for path in project.root.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "runs" not in path.parts and "__pycache__" not in path.parts}


@pytest.fixture
def spoiled(project, server):
    """A fact was removed from a prompt's file, among three harmless edits."""
    server.answer = knows_refunds
    project.profile(price={"input": 1000, "output": 2000})
    project.suite([*REFUNDS, *passing(2)], target={"model": "main", "systemPromptFile": "prompt.md"})
    project.write("prompt.md", BEFORE)
    project.run()
    project.write("prompt.md", AFTER)
    project.run()
    server.requests.clear()
    return project


@pytest.mark.parametrize("scenario", simulation.SCENARIOS, ids=lambda scenario: scenario.name)
def test_the_search_is_right_on_noisy_answers(scenario):
    figures = simulation.simulate(scenario, trials=25)
    assert figures.right >= 0.88
    assert figures.innocent == 0


def test_calls_grow_with_the_logarithm_of_the_changes():
    among_16, among_160 = (simulation.simulate(one, 25).median_calls for one in (simulation.ONE, simulation.MANY))
    assert among_16 <= 300
    assert among_160 <= 2 * among_16


@given(st.lists(st.integers(0, 14), min_size=4, max_size=4).filter(any))
def test_fishers_test_is_scipys(table):
    assert fisher_p(*table) == pytest.approx(stats.fisher_exact([table[:2], table[2:]], "greater").pvalue)


def pieces(before, after):
    kind = {"kind": "instructionClass"}
    return Pieces(kind | {"systemPrompt": before}, kind | {"systemPrompt": after}, lambda _: True)


def test_each_added_removed_or_edited_line_is_a_change():
    assert [(piece.before, piece.after, piece.line) for piece in pieces(BEFORE, AFTER).all] == [
        ("You are a shop's assistant.", "You are our shop's assistant.", 1),
        ("Refunds take 5 days.", None, 2),
        ("Be brief.", "Be very brief.", 2),
        (None, "Never swear.", 4),
    ]


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        (
            "Be brief. It takes 5.5 days. Smile!\n",
            "Be brief. Smile! Sign.\n",
            [("It takes 5.5 days.", None), (None, "Sign.")],
        ),
        ("Be brief. Smile. Sign.", "Smile. Sign.\n", [("Be brief.", None), ("Sign.", "Sign.\n")]),
        ("请简短。退款需五天。", "请简短。", [("退款需五天。", None)]),
    ],
)
def test_a_prompt_of_one_paragraph_goes_by_sentence(before, after, changes):
    assert [(piece.before, piece.after) for piece in pieces(before, after).all] == changes


@given(*[st.text("ab .\n。", min_size=1, max_size=30)] * 2)
def test_undoing_everything_gives_the_earlier_prompt(before, after):
    found = pieces(before, after)
    assert found.undone(range(len(found.all)))["systemPrompt"] == before
    assert found.left == []


def random_template(chance, depth=0):
    rows = []
    for _ in range(chance.randint(1, 3)):
        kind = chance.choice(["text", "text", "if", "else", "for", "long"] if depth < 2 else ["text"])
        if kind == "text":
            rows.append(f"Rule {chance.randint(1, 4)}.")
        elif kind == "long":
            rows += ["{{", f"  v{chance.randint(1, 2)}", "}}"]
        elif kind == "for":
            rows += ["{% for x in xs %}", *random_template(chance, depth + 1), "{% endfor %}"]
        else:
            otherwise = ["{% else %}", *random_template(chance, depth + 1)] if kind == "else" else []
            rows += [
                f"{{% if v{chance.randint(1, 2)} %}}",
                *random_template(chance, depth + 1),
                *otherwise,
                "{%- endif %}",
            ]
    return rows


@pytest.mark.parametrize("joint", ["\n", " "])
def test_half_of_a_template_block_is_never_undone_alone(joint):
    chance = random.Random(1)
    for _ in range(200):
        found = pieces(*(joint.join(random_template(chance)) for _ in range(2)))
        for _ in range(4):
            undone = {number for number in range(len(found.all)) if chance.random() < 0.5}
            Environment().parse(found.undone(undone).get("systemPrompt", ""))


def test_two_blocks_that_became_one_are_one_change():
    found = pieces("{% if a %}\nA.\n{% endif %}\n{% if b %}\nB.\n{% endif %}", "{% if a %}\nA.\nB.\n{% endif %}")
    assert [piece.before for piece in found.all] == ["{% endif %}\n{% if b %}"]


def test_lines_inside_an_unchanged_block_are_changes_of_their_own():
    found = pieces("{% if vip %}\nSmile.\nBow.\nWave.\n{% endif %}", "{% if vip %}\nGrin.\nBow.\n{% endif %}")
    assert [piece.before for piece in found.all] == ["Smile.", "Wave."]


def test_it_names_the_line_and_its_cases_and_changes_nothing(spoiled, server):
    files, latest, events = users_files(spoiled), spoiled.state().header.id, []
    found = blame(spoiled, Control(events.append))
    assert found.cause == "changes"
    assert guilty(found) == [("systemPrompt", "Refunds take 5 days.", None)]
    assert found.changes[1].broke == REFUND_IDS
    assert found.calls == len(server.requests)
    assert sum(row["capability"] == "llm.chat" for row in spoiled.audit()) == found.calls
    assert users_files(spoiled) == files
    assert spoiled.state().header.id == latest
    assert events[0] == BlameStarted("s", cases=3, changes=4, most_calls=500, cost_usd=10.0, local=True)
    assert [event.calls for event in events if isinstance(event, BlameProgress)][-1] == found.calls
    assert pickle.loads(pickle.dumps(found)) == found


def test_the_command_prints_the_diff_and_json(spoiled):
    done = spoiled.cli("blame")
    assert "- Refunds take 5 days.  <- broke 3 cases" in done.stdout
    assert "at most 500 calls and about $10" in done.stderr
    printed = spoiled.json("blame", "s", "--limit", 2)
    assert (printed["version"], printed["suite"], printed["cause"]) == (1, "s", "changes")
    assert [len(change["broke"]) for change in printed["changes"]] == [0, 2, 0, 0]
    assert (
        printed["changes"][1].items() >= {"field": "systemPrompt", "from": "Refunds take 5 days.", "to": None}.items()
    )


@pytest.mark.parametrize("limit", [{"max_calls": 7}, {"max_cost": 0.139}], ids=str)
def test_no_call_starts_once_a_limit_is_reached(spoiled, server, limit):
    spoiled.profile(price={"input": 1000, "output": 2000}, concurrency=1)
    found = blame(spoiled, **limit)
    assert found.calls == len(server.requests) == 7
    assert found.cause == "unclear"
    assert all(change.suspect for change in found.changes)
    assert "--max-c" in found.reason


def test_it_says_chance_or_elsewhere_before_it_names_an_innocent_line(spoiled, server):
    server.answer = "ok"
    assert blame(spoiled).cause == "chance"
    server.answer = "no"
    assert blame(spoiled).cause == "elsewhere"
    server.answer = refuse(500, "down")
    found = blame(spoiled)
    assert found.cause == "unclear"
    assert "down" in found.reason


def test_it_names_a_line_that_makes_calls_fail(project, server):
    def answer(request):
        return refuse(400, "too long") if "swear" in system(request) and "refund" in request.question else "ok"

    server.answer = answer
    project.suite([*REFUNDS, *passing(5)])
    for prompt in (BEFORE, AFTER):
        project.prompt(prompt)
        project.run()
    assert guilty(blame(project)) == [("systemPrompt", None, "Never swear.")]


def test_a_judges_calls_count_toward_the_limit(project, server):
    def answer(request):
        if "It helps." in str(request.body):
            return json.dumps({"reason": "as seen", "score": 0.2 if "no idea" in str(request.body) else 0.9})
        return knows_refunds(request)

    server.answer = answer
    project.suite([case("a", "refund", judge="It helps.")], engines=["judge"])
    for prompt in (BEFORE, AFTER):
        project.prompt(prompt)
        project.run()
    assert guilty(blame(project)) == [("systemPrompt", "Refunds take 5 days.", None)]
    server.requests.clear()
    assert blame(project, max_calls=25).calls == len(server.requests) == 25


def test_a_refused_key_stops_it_as_it_stops_a_run(spoiled, server):
    server.answer = refuse(401)
    with pytest.raises(Unfinished):
        blame(spoiled)


def test_a_stop_gives_what_is_known(spoiled):
    control = Control(lambda event: isinstance(event, BlameProgress) and control.stop())
    assert blame(spoiled, control).stopped_because == "it was interrupted"


def test_with_nothing_to_go_on_it_says_so_and_makes_no_call(project, server):
    project.suite(passing(2))
    assert "no whole run" in project.refusal(lambda: blame(project))
    assert "no suite 'z'" in project.refusal(lambda: blame(project, suite="z"))
    project.run()
    assert "had no baseline" in project.refusal(lambda: blame(project))
    project.run()
    assert "no case regressed" in project.refusal(lambda: blame(project))
    stored = json.loads(project.baseline.read_text())
    stored["suites"]["s"] |= {"target": {}, "runId": "elsewhere"}
    project.baseline.write_text(json.dumps(stored))
    server.answer = "no"
    project.run()
    server.requests.clear()
    assert "doesn't hold its prompt" in project.refusal(lambda: blame(project))
    assert server.requests == []


def tool(description):
    return {"name": "look_up", "description": description, "result": "x"}


@pytest.mark.parametrize(
    ("before", "after", "field", "is_right"),
    [
        ({"temperature": 0}, {"temperature": 1.5}, "temperature", lambda body: body["temperature"] == 0),
        ({}, {"maxTokens": 9}, "maxTokens", lambda body: 9 not in body.values()),
        ({}, {"expertModelId": "cheap"}, "model", lambda body: body["model"] == "m"),
        (
            {"tools": [tool("Orders.")]},
            {"tools": [tool("Stuff.")]},
            "tools.look_up",
            lambda body: "Orders." in str(body),
        ),
        ({"tools": [tool("Orders.")]}, {}, "tools.look_up", lambda body: "tools" in body),
    ],
)
def test_it_names_a_setting_among_prompt_edits_and_reverts_it(project, server, before, after, field, is_right):
    server.answer = lambda request: "ok" if is_right(request.body) else "no"
    project.suite(passing(2))
    project.prompt(BEFORE, **before)
    project.run()
    project.prompt(AFTER, **after)
    project.run()
    found = blame(project)
    assert [change[0] for change in guilty(found)] == [field]
    reverted(project, found)
    result = project.run()
    assert result.passed
    assert [change.field for change in result.changes] == ["systemPrompt"]


def test_a_model_that_changed_in_its_profile_is_named_and_reverted_there(project, server):
    server.answer = lambda request: "ok" if request.body["model"] == "m" else "no"
    project.suite(passing(2))
    project.run()
    profiles = (project.root / ".punica/llm-profiles.yaml").read_bytes()
    project.profile(model="cheap")
    project.run()
    found = blame(project)
    assert guilty(found) == [("model", "m", "cheap")]
    assert reverted(project, found).after == profiles


BOT = "def f(question, params):\n    return 'ok' if params.get('k') == 3 else 'no'\n"


def test_it_names_a_param_and_waits_for_approvals(project):
    def suite(**params):
        project.suite(passing(2), target={"kind": "capability", "id": "bot", "params": params})

    project.capability("bot", BOT, approval="step")
    suite(k=3, tone="dry")
    project.run(approve=["bot"])
    suite(k=1, fast=True)
    project.run(approve=["bot"])
    with pytest.raises(Unfinished, match="--approve bot"):
        blame(project)
    found = blame(project, approve=("bot",))
    assert guilty(found) == [("params.k", 3, 1)]
    assert len(found.changes) == 3
    reverted(project, found)
    assert [change.field for change in project.run(approve=["bot"]).changes] == ["params.fast", "params.tone"]


def in_shell(command, project):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": project.root, "env": os.environ | {"PATH": path}, "capture_output": True, "text": True}
    return subprocess.run(command, shell=True, check=True, **options)


def test_code_is_named_with_the_command_that_would_find_the_commit(project):
    project.capability("bot", "def f(question): return 'ok'")
    project.suite(passing(2), target="bot")
    project.commit()
    good = project.run().commit
    project.commit()
    project.capability("bot", "def f(question): return 'wrong'")
    project.commit()
    bad = project.run().commit
    found = blame(project)
    assert found.cause == "code"
    assert found.reason.endswith("can't be undone here: code. Asked again, it still fails 2 of the 2 cases tried.")
    assert [change.field for change in found.changes] == ["code"]
    assert not found.changes[0].can_undo
    assert found.bisect.startswith(f"git bisect start {bad} {good} && git bisect run punica-evals run s --case=c")
    assert f"{bad} is the first bad commit" in in_shell(found.bisect, project).stdout
    assert project.git("branch", "--show-current") == "main\n"
    project.capability("bot", "def f(question): return 'mended: ok'")
    assert "Run it again first" in project.refusal(lambda: blame(project))


def test_a_reverted_line_keeps_every_other_byte_and_can_be_undone(spoiled):
    found = blame(spoiled)
    as_saved = b"\xef\xbb\xbf" + AFTER.replace("\n", "\r\n").encode() + b"Added since.\n"
    file = spoiled.write("prompt.md", as_saved)
    edit = reverted(spoiled, found)
    assert file.read_bytes() == as_saved.replace(b"Be very", b"Refunds take 5 days.\r\nBe very")
    assert "no longer as the run had it" in spoiled.refusal(lambda: reverted(spoiled, found))
    undo_all(spoiled.root, [edit])
    assert file.read_bytes() == as_saved


@pytest.mark.parametrize(
    ("name", "template", "target"),
    [
        (
            "m.json",
            '[\n {"role": "system",  "content": "%s"},\n {"role":"user", "content":"{{ input }}"}]',
            "messagesFile",
        ),
        (
            "m.yaml",
            "# ours\n- role: system\n  content: %s  # why\n- {role: user, content: '{{ input }}'}\n",
            "messagesFile",
        ),
        (".punica/instruction-classes/c.ic.yaml", "id: c  # ours\nsystemPrompt: |\n  %s\n\n# end\n", None),
    ],
)
def test_a_sentence_is_reverted_inside_yaml_and_json(project, server, name, template, target):
    server.answer = knows_refunds
    project.suite(REFUNDS, target=target and {"model": "main", target: name})
    project.write(name, template % "Hello. Refunds take 5 days. Be brief.")
    project.run()
    file = project.write(name, template % "Hello. Be brief. Smile.")
    project.run()
    reverted(project, blame(project))
    assert file.read_text() == template % "Hello. Refunds take 5 days. Be brief. Smile."


def test_a_case_that_the_baseline_took_in_later_is_compared_with_its_own_run(project, server):
    server.answer = knows_refunds
    guarded = {"thresholds": {"assert.pass": {"noRegression": True}}}
    project.suite(passing(2), **guarded)
    project.prompt("Hello.")
    project.run()
    project.suite([*passing(2), *REFUNDS], **guarded)
    project.prompt("Hello. Refunds take 5 days.")
    project.run()
    project.prompt("Hello.")
    assert project.run().changes == []
    assert guilty(blame(project)) == [("systemPrompt", "Refunds take 5 days.", None)]
