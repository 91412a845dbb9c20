import json
import random
import re
import subprocess

import pytest

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.store.merging.baselines import merge_baselines
from punica_evals_tui.store.merging.datasets import merge_datasets
from punica_evals_tui.store.merging.registration import register_driver
from punica_evals_tui.workspace.workspace import Workspace
from tests.support.project import case, passing


def decision(output, verdict="pass", **more):
    return {"output": output, "inputHash": "h", "verdict": verdict} | more


def line(name, *decisions, **fields):
    row = {"id": name, "input": "q"} | fields | ({"decisions": list(decisions)} if decisions else {})
    return json.dumps(row) + "\n"


def merge(base, ours, theirs):
    merged = merge_datasets(base.encode(), ours.encode(), theirs.encode())
    return merged.data.decode(), merged.conflicts


def resolved(text, side):
    return re.sub(r"<{7} ours\r?\n(.*?)={7}\r?\n(.*?)>{7} theirs\r?\n", rf"\{side}", text, flags=re.DOTALL)


X, Y, NOT_X = decision("x"), decision("y"), decision("x", "fail")
WITH_TOOL = decision("x", "fail", toolCalls=[{"name": "refund"}], spotCheck=True, later=1)
ANN, BO = X | {"by": "Ann"}, {"by": "Bo"}
A, B, C = line("a"), line("b"), line("c")
CLEAN = {
    "one line": (A, line("a", X), line("a", Y), line("a", X, Y)),
    "neighbours": (A + B, line("a", X) + B, A + line("b", Y), line("a", X) + line("b", Y)),
    "undone stays undone": (line("a", X), A, line("a", X, Y), line("a", Y)),
    "each undid one": (line("a", X, Y), line("a", X), line("a", Y), A),
    "a changed verdict": (line("a", X), line("a", X, Y), line("a", NOT_X), line("a", NOT_X, Y)),
    "an edit and a decision": (A, line("a", input="r", skip=True), line("a", X), line("a", X, input="r", skip=True)),
    "a removed field": (line("a", skip=True), line("a", X, skip=True), A, line("a", X)),
    "other tool calls": (A, line("a", X), line("a", WITH_TOOL), line("a", X, WITH_TOOL)),
    "another input": (A, line("a", X), line("a", NOT_X | {"inputHash": "i"}), line("a", X, NOT_X | {"inputHash": "i"})),
    "agreement": (A, line("a", X | {"at": "1"}), line("a", X | {"at": "2"}), line("a", X | {"at": "2"})),
    "a note is kept": (
        A,
        line("a", X | {"at": "2"}),
        line("a", X | {"at": "1", "note": "n"}),
        line("a", X | {"at": "1", "note": "n"}, X | {"at": "2"}),
    ),
    "two people differ": (A, line("a", ANN), line("a", NOT_X | BO), line("a", ANN, NOT_X | BO)),
    "two people agree": (A, line("a", ANN), line("a", X | BO), line("a", ANN, X | BO)),
    "tags are a set": (
        line("a", tags=["t", "u"]),
        line("a", tags=["u", "v"]),
        line("a", tags=["t", "u", "w", "v"]),
        line("a", tags=["u", "w", "v"]),
    ),
    "first tags": (A, line("a", tags=["t"]), line("a", tags=["u"]), line("a", tags=["t", "u"])),
    "notes": (
        A,
        line("a", reviewNotes=[{"note": "n"}]),
        line("a", reviewNotes=[{"note": "m"}]),
        line("a", reviewNotes=[{"note": "n"}, {"note": "m"}]),
    ),
    "both appended": (A, A + B, A + C, A + B + C),
    "inserted": (A + C, line("a", X) + C, A + B + C, line("a", X) + B + C),
    "deleted": (A + B, line("a", X) + B, A, line("a", X)),
    "reordered": (A + B, line("a", X) + B, B + A, B + line("a", X)),
    "both created": ("", A + B, A + C, A + B + C),
    "an id as a number": (line(1), line(1, X), line("1"), line("1", X)),
}


@pytest.mark.parametrize(("base", "ours", "theirs", "expected"), CLEAN.values(), ids=CLEAN)
def test_changes_that_fit_together_merge(base, ours, theirs, expected):
    assert merge(base, ours, theirs) == (expected, [])


CONFLICTS = {
    "verdicts are opposite": (A, line("a", X), line("a", NOT_X)),
    "opposite, on the answer 'x'": (A, line("a", X), line("a", {"output": "x", "verdict": "fail"})),
    "both sides changed 'input'": (A, line("a", input=1), line("a", input=True)),
    "both sides changed 'tags'": (A, line("a", tags="own"), line("a", tags=["t"])),
    "give one a new id": ("", line("a", input="r"), line("a", X, input="s", skip=True)),
    "the other decided it": (A, "", line("a", X)),
    "the other changed it": (A, line("a", skip=True), ""),
    "undid a decision": (line("a", X), A, line("a", NOT_X)),
}


@pytest.mark.parametrize("said", CONFLICTS)
def test_changes_that_disagree_conflict(said):
    base, ours, theirs = CONFLICTS[said]
    text, conflicts = merge(base + B, ours + B, theirs + line("b", Y))
    assert text == f"<<<<<<< ours\n{ours}=======\n{theirs}>>>>>>> theirs\n" + line("b", Y)
    assert said in conflicts[0]


def test_either_side_of_a_conflict_holds_the_other_decisions():
    text, _ = merge(A, line("a", X), line("a", NOT_X, Y))
    assert (resolved(text, 1), resolved(text, 2)) == (line("a", X, Y), line("a", NOT_X, Y))


def test_every_other_byte_is_kept():
    def file(first="", second="", end=""):
        return (
            f'\ufeff {{"id":"a" ,"input":"\\u00e9 é","n":1.50{first} }}\t\r\n\r\n{{ "input":1e2,"id":2{second}}}{end}'
        )

    ours, theirs = '{"output":"x",  "verdict":"pass"}', '{"verdict": "fail","output": "\\u0079"}'
    added = '\r\n{"id":3,"input":""}'
    assert merge(
        file(), file(f',"decisions":[ {ours} ]', ',"skip":true'), file(f', "decisions": [{theirs}]', end=added)
    ) == (file(f',"decisions":[ {ours}, {theirs} ]', ',"skip":true', added), [])


@pytest.mark.parametrize("broken", ["{", "[]\n", '{"input": 1}\n', A + A, line("a", decisions=3), "<<<<<<< ours\n"])
def test_a_side_that_is_no_dataset_is_left_to_git(broken):
    with pytest.raises(BadInput, match="of their side"):
        merge(A, A + B, broken)


WHO = ["Ann", "Bo", None]


def edited(cases, chance):
    """`cases` is {id: {(answer, person): verdict}}. A tag is kept as the answer of nobody."""
    cases = {name: dict(verdicts) for name, verdicts in cases.items() if chance.random() > 0.08}
    for _ in range(chance.randrange(6)):
        verdicts, answer = cases.setdefault(chance.choice("abcdef"), {}), (chance.choice("xy"), chance.choice(WHO))
        verdicts[answer] = chance.choice(["pass", "fail"]) if answer[1] else "tag"
        if chance.random() < 0.3:
            del verdicts[answer]
    return dict(chance.sample(list(cases.items()), len(cases))) if chance.random() < 0.2 else cases


def written(cases):
    lines = []
    for name, verdicts in cases.items():
        decisions = [decision(answer, verdict, by=by) for (answer, by), verdict in verdicts.items() if by]
        tags = [tag for tag, by in verdicts if not by]
        lines.append(line(name, *decisions, **({"tags": tags} if tags else {})))
    return "".join(lines)


def verdicts_in(text):
    rows = [json.loads(row) for row in text.splitlines()]
    assert len({row["id"] for row in rows}) == len(rows)
    tags = {(row["id"], tag): "tag" for row in rows for tag in row.get("tags", [])}
    return tags | {(row["id"], d["output"], d["by"]): d["verdict"] for row in rows for d in row.get("decisions", [])}


def test_no_decision_or_tag_is_lost_and_none_comes_back():
    chance, clean = random.Random(1), 0
    for _ in range(600):
        start = edited(edited({name: {} for name in "abcd"}, chance), chance)
        files = [written(cases) for cases in (start, edited(start, chance), edited(start, chance))]
        text, conflicts = merge(*files)
        base, ours, theirs = map(verdicts_in, files)
        for side, own, other in ((1, ours, theirs), (2, theirs, ours)):
            found = verdicts_in(resolved(text, side))
            for key in {*base, *own, *other, *found}:
                if own.get(key) != base.get(key) or own.get(key) == other.get(key):
                    assert found.get(key) == own.get(key), files
                elif not conflicts:
                    assert found.get(key) == other.get(key), files
        assert bool(conflicts) == ("<<<<<<<" in text) == bool(merge(files[0], files[2], files[1])[1])
        clean += not conflicts
    assert 300 < clean < 580


def baseline(**days):
    entries = [
        f'    "{name}": {{"runId": "r{day}",  "startedAt": "2026-01-0{day}T00:00:00Z"}}' for name, day in days.items()
    ]
    return ('{\n  "version": 1,\n  "suites": {\n' + ",\n".join(entries) + "\n  }\n}\n").encode()


def test_baselines_merge_by_suite_and_the_later_run_wins():
    sides = baseline(a=1, b=1, c=1, d=1), baseline(a=2, b=1, c=4, e=2), baseline(a=1, b=3, c=5, d=1)
    merged = merge_baselines(*sides, lambda _: False)
    assert (merged.data, merged.conflicts) == (baseline(a=2, b=3, c=5, e=2), [])
    assert merged.notes == ["suite 'c': both sides moved its baseline; kept the later run, r5 (theirs)"]


def test_two_moves_of_a_guarded_baseline_conflict():
    merged = merge_baselines(b"", baseline(a=2, b=2), baseline(a=3, b=3), lambda suite: suite == "a")
    halves = [resolved(merged.data.decode(), side).encode() for side in (1, 2)]
    assert halves == [baseline(a=2, b=3), baseline(a=3, b=3)]
    assert "noRegression" in merged.conflicts[0]


@pytest.mark.parametrize("broken", [b"{", baseline(a=2).replace(b": 1,", b": 2,"), b'{"version": 1, "suites": []}'])
def test_a_side_that_is_no_baseline_is_left_to_git(broken):
    with pytest.raises(BadInput, match="our side"):
        merge_baselines(baseline(a=1), broken, baseline(a=3), lambda _: False)


def git_merge(project, ours, theirs, *options):
    """Make each change on a branch of its own, theirs later, and merge them."""
    project.commit()
    project.git("branch", "other")
    for branch, change in (("main", ours), ("other", theirs)):
        project.git("checkout", "-q", branch)
        change()
        project.git("add", "-A")
        project.git("commit", "-qm", branch)
    project.git("checkout", "-q", "main")
    command = ["git", "merge", "--no-edit", *options, "other"]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True)


def merge_texts(project, base, ours, theirs, *options):
    project.dataset.write_text(base)
    done = git_merge(
        project, lambda: project.dataset.write_text(ours), lambda: project.dataset.write_text(theirs), *options
    )
    return done.returncode, project.dataset.read_text(), done.stdout + done.stderr


@pytest.fixture
def repository(project):
    project.suite(passing(2))
    project.git("init", "-q", "-b", "main")
    register_driver(Workspace(project.root))
    return project


def test_git_merges_decisions_on_the_same_and_neighbouring_lines(repository):
    repository.write("click.py", "raise SystemExit('the repository replaced a library')")
    code, text, _ = merge_texts(repository, A + B, line("a", X) + B, line("a", Y) + line("b", Y))
    assert (code, text) == (0, line("a", X, Y) + line("b", Y))


def test_git_stops_at_opposite_verdicts(repository):
    code, text, said = merge_texts(repository, A, line("a", X), line("a", NOT_X))
    assert (code, text) == (1, f"<<<<<<< ours\n{line('a', X)}=======\n{line('a', NOT_X)}>>>>>>> theirs\n")
    assert "case 'a': the verdicts are opposite" in said


def test_gits_option_settles_a_conflict_and_keeps_the_other_sides_other_decisions(repository):
    code, text, _ = merge_texts(repository, A, line("a", X, Y), line("a", NOT_X), "-X", "theirs")
    assert code == 0
    assert json.loads(text)["decisions"] == [NOT_X, Y]


@pytest.mark.parametrize("why", ["no driver", "uninstalled", "unreadable"])
def test_without_the_driver_git_merges_by_lines(repository, why):
    key = "merge.punica-dataset.driver"
    if why == "no driver":
        repository.git("config", "--unset", key)
    if why == "uninstalled":
        repository.git("config", key, repository.git("config", key).strip().replace("punica_evals_tui", "gone"))
    theirs = line("a", Y) + ("{oops\n" if why == "unreadable" else "")
    code, text, _ = merge_texts(repository, A, line("a", X), theirs)
    assert code == 1
    assert re.fullmatch(rf"<{{7}} \w+\n{re.escape(line('a', X))}={{7}}\n{re.escape(theirs)}>{{7}} \w+\n", text)


@pytest.mark.parametrize("guarded", [False, True])
def test_git_merges_the_baselines_of_real_runs(repository, guarded):
    written = []

    def run(cases, guard=False):
        repository.cases(passing(cases))
        repository.run()
        repository.cases(passing(2))
        written.append(repository.baseline.read_bytes())
        if guard:
            repository.suite(passing(2), thresholds={"assert.pass": {"noRegression": True}})

    run(2)
    done = git_merge(repository, lambda: run(3), lambda: run(4, guarded))
    assert done.returncode == guarded
    assert ("noRegression" if guarded else "kept the later run") in done.stderr
    assert resolved(repository.baseline.read_text(), 2).encode() == written[-1]


def test_git_setup_names_every_file_once_and_keeps_what_was_there(project):
    odd = 'data/my [old] "cases".jsonl'
    project.suites(project.entry("s", [case("a")]), project.entry("t", [case("a")], dataset=odd), baseline="base.json")
    attributes = project.write(".gitattributes", b"*.png binary\r\n# end")
    assert "git init" in project.refusal(lambda: register_driver(Workspace(project.root)))
    project.git("init", "-q")
    project.cli("git-setup")
    once = attributes.read_bytes()
    register_driver(Workspace(project.root))
    assert attributes.read_bytes() == once
    assert once.startswith(b"*.png binary\r\n# end\r\n")
    names = [".punica/evals/s.jsonl", odd, "base.json", "app/base.json"]
    drivers = [row.rpartition(" ")[2] for row in project.git("check-attr", "merge", *names).splitlines()]
    assert drivers == ["punica-dataset", "punica-dataset", "punica-baseline", "unspecified"]
