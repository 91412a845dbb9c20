import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from punica_evals_tui.datatypes.cases import Decision, Note
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.store import dataset_edits
from punica_evals_tui.store.dataset_edits import NewDecision, add_note, add_tag, append_case, delete_case, remove_tag
from punica_evals_tui.workspace.dataset import Dataset, read_dataset, read_reviewed
from punica_evals_tui.workspace.disk import File

LINE = b'{"id": "a", "input": "q"}'


def load(tmp_path, data):
    (tmp_path / "d.jsonl").write_bytes(data)
    return read_dataset(File.under(tmp_path, "d.jsonl"))


def decide(dataset, output="x", verdict="pass", name="a", by=""):
    new = NewDecision(name, Decision(output, verdict, "hash", by=by), dataset.cases[name].decisions)
    return dataset_edits.write_decisions(dataset, [new], runs(dataset))


def runs(dataset):
    return dataset.file.path.parent / "runs"


def undo(dataset, edit):
    dataset_edits.undo(dataset, edit, runs(dataset))


space = st.sampled_from(["", " ", "  ", "\t", " \t "])
texts = st.text(st.characters() | st.sampled_from("\u2028\x85\ufeff\"\\{}[]:,#'&*\ud83d"), max_size=12)
literals = st.sampled_from(
    ["1.0", "1E+2", "-0.0", "1" + "0" * 40, "0.1000000000000000055", "null", r'"\/\u00e9"', "{}"]
)
strings = st.builds(json.dumps, texts) | texts.map(
    lambda text: json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False)
)


@st.composite
def objects(draw, pairs):
    parts = [f"{draw(space)}{key}{draw(space)}:{draw(space)}{value}{draw(space)}" for key, value in pairs]
    return "{" + ",".join(parts) + "}"


values = st.recursive(
    literals | strings,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{' ,'.join(items)}]")
        | inner.flatmap(lambda value: objects([('"decisions"', value)]))
    ),
    max_leaves=5,
)
earlier = st.sampled_from([None, "null", "[]", "[ ]", '[{"verdict":"fail" ,"output":["old"],"x":1.50}]'])


@st.composite
def awkward_lines(draw):
    pairs = [('"id"', '"a"'), ('"input"', draw(values)), ('"expect"', draw(values)), (f'"{"k" * 1100}"', "1")]
    if old := draw(earlier):
        pairs.append((draw(st.sampled_from(['"decisions"', r'"d\u0065cisions"'])), old))
    return draw(space) + draw(objects(draw(st.permutations(pairs)))) + draw(space)


@settings(max_examples=100)
@given(
    awkward_lines(),
    texts,
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
    st.booleans(),
)
def test_a_decision_changes_only_decisions_and_undo_restores_every_byte(tmp_path, line, answer, bom, end, first, final):
    other = '{"id":"b" ,"input":"\u2028"}'
    original = (bom + end.join([line, "", other] if first else [other, "", line]) + end * final).encode()
    dataset = load(tmp_path, original)
    edit = decide(dataset, answer)

    written = dataset.file.path.read_bytes()
    (old, new), *more = [p for p in zip(original.split(b"\n"), written.split(b"\n"), strict=True) if p[0] != p[1]]
    assert not more
    before, after = (json.loads(text.decode("utf-8-sig")) for text in (old, new))
    entry = json.loads(json.dumps({"output": answer, "inputHash": "hash", "verdict": "pass"}))
    assert after == before | {"decisions": [*(before.get("decisions") or []), entry]}
    if before.get("decisions") or "decisions" not in before:
        kept = len(os.path.commonprefix([old, new]))  # noqa: RUF071
        assert new.endswith(old[kept:]), "the old line, plus one insertion"
    undo(dataset, edit)
    assert dataset.file.path.read_bytes() == original


def test_deciding_the_same_answer_again_replaces_its_entry(tmp_path):
    dataset = load(tmp_path, LINE)
    edits = [decide(dataset, "x"), decide(dataset, "y"), decide(dataset, "x", "fail")]
    stored = json.loads(dataset.file.path.read_text())["decisions"]
    assert [(entry["output"], entry["verdict"]) for entry in stored] == [("x", "fail"), ("y", "pass")]
    for edit in reversed(edits):
        undo(dataset, edit)
    assert dataset.file.path.read_bytes() == LINE


def test_an_edit_made_since_reading_survives_a_decision_and_its_undo(tmp_path):
    dataset = load(tmp_path, LINE + b"\n")
    path = dataset.file.path
    path.write_bytes(b'{"id": "new", "input": "n"}\n' + LINE + b"\n")
    edit = decide(dataset)
    assert [len(json.loads(row).get("decisions", [])) for row in path.read_text().splitlines()] == [0, 1]
    path.write_bytes(path.read_bytes().replace(b'"q"', b'"edited"'))
    undo(dataset, edit)
    assert path.read_bytes() == b'{"id": "new", "input": "n"}\n{"id": "a", "input": "edited"}\n'


def test_a_save_in_the_middle_of_a_write_is_not_overwritten(tmp_path, monkeypatch):
    dataset = load(tmp_path, LINE + b"\n")
    saves, require = [LINE + b'\n{"id": "late", "input": "n"}\n'], dataset_edits.require_replaceable

    def editor_saves_once(*arguments):
        if saves:
            dataset.file.path.write_bytes(saves.pop())
        require(*arguments)

    monkeypatch.setattr(dataset_edits, "require_replaceable", editor_saves_once)
    decide(dataset)
    cases = read_dataset(dataset.file).cases
    assert (list(cases), len(cases["a"].decisions)) == (["a", "late"], 1)


def test_a_symlink_and_its_targets_mode_stay(tmp_path):
    (real := tmp_path / "real.jsonl").write_bytes(LINE)
    real.chmod(0o640)
    (tmp_path / "d.jsonl").symlink_to(real)
    decide(read_dataset(File.under(tmp_path, "d.jsonl")))
    assert (tmp_path / "d.jsonl").is_symlink()
    assert (real.stat().st_mode & 0o777, b"decisions" in real.read_bytes()) == (0o640, True)


def test_a_read_only_file_is_left_alone(tmp_path):
    dataset = load(tmp_path, LINE)
    dataset.file.path.chmod(0o444)
    with pytest.raises(BadInput, match="read-only"):
        decide(dataset)
    assert (dataset.file.path.read_bytes(), dataset.cases["a"].decisions) == (LINE, ())


def test_an_answer_that_would_make_the_line_unreadable_is_refused(tmp_path):
    dataset = load(tmp_path, LINE)
    with pytest.raises(BadInput, match="limits"):
        decide(dataset, json.loads("[" * 63 + "]" * 63))
    assert dataset.file.path.read_bytes() == LINE


def test_eight_processes_deciding_at_once_lose_nothing(tmp_path):
    dataset = load(tmp_path, b"".join(b'{"id": %d, "input": "q"}\n' % n for n in range(5)))
    script = """
import sys
from pathlib import Path
from punica_evals_tui.datatypes.cases import Decision
from punica_evals_tui.workspace.dataset import read_dataset
from punica_evals_tui.store.dataset_edits import NewDecision, write_decisions
from punica_evals_tui.workspace.disk import File
dataset = read_dataset(File.under(Path.cwd(), "d.jsonl"))
print(flush=True), input()
for n in range(15):
    write_decisions(dataset, [NewDecision(str(n % 5), Decision(f"{sys.argv[1]}-{n}", "pass"))], Path("runs"))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, str(n)], cwd=tmp_path, **pipes) for n in range(8)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait(120) for writer in writers] == [0] * 8
    found = [d.output for case in read_dataset(dataset.file).cases.values() for d in case.decisions]
    assert sorted(found) == sorted(f"{writer}-{n}" for writer in range(8) for n in range(15))


OTHER = b'{"id": "b", "input": "r"}'
WRITES = {
    "Ann passes": lambda dataset: decide(dataset, by="Ann"),
    "Bo fails": lambda dataset: decide(dataset, verdict="fail", by="Bo"),
    "Ann fails": lambda dataset: decide(dataset, verdict="fail", by="Ann"),
    "tag": lambda dataset: add_tag(dataset, dataset.cases, "tone ż", runs(dataset)),
    "another tag": lambda dataset: add_tag(dataset, ["a"], 'says "no"', runs(dataset)),
    "untag": lambda dataset: remove_tag(dataset, dataset.cases, "tone ż", runs(dataset)),
    "note": lambda dataset: add_note(dataset, "a", Note("too\ncurt", "Ann", "now", "x"), runs(dataset)),
    "append": lambda dataset: append_case(dataset, {"id": len(dataset.cases), "input": "n"}, runs(dataset)),
}


@settings(max_examples=100)
@given(
    awkward_lines(),
    st.lists(st.sampled_from(list(WRITES)), max_size=6),
    st.sampled_from(["a", "b"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_any_writes_change_no_hash_and_undoing_them_restores_every_byte(tmp_path, line, writes, gone, bom, end, final):
    original = (bom + end.join([line, "", OTHER.decode()]) + end * final).encode()
    dataset = load(tmp_path, original)
    before = dataset.cases["a"]
    edits = [WRITES[name](dataset) for name in writes]

    after = read_dataset(dataset.file).cases["a"]
    assert (after.input_hash, after.expect_hash) == (before.input_hash, before.expect_hash)
    assert {each.by for each in after.decisions} - {""} == {name.split()[0] for name in writes if name[0].isupper()}
    assert ('says "no"' in after.tags) == ("another tag" in writes)
    assert len(after.review_notes) == writes.count("note")
    edits.append(delete_case(dataset, gone, runs(dataset)))
    assert gone not in read_dataset(dataset.file).cases
    for edit in reversed(edits):
        undo(dataset, edit)
    assert dataset.file.path.read_bytes() == original


def test_nobodys_decision_replaces_anothers(tmp_path):
    dataset = load(tmp_path, LINE)
    decide(dataset, by="Ann")
    decide(dataset, verdict="fail", by="Bo")
    decide(dataset, verdict="fail", by="ann ")
    assert [(each.by, each.verdict) for each in dataset.cases["a"].decisions] == [("ann ", "fail"), ("Bo", "fail")]


def test_a_second_panel_that_did_not_see_the_first_ones_verdict_is_refused(tmp_path):
    first = load(tmp_path, LINE)
    second = read_dataset(first.file)
    decide(first, verdict="fail", by="Ann")
    with pytest.raises(BadInput, match="'fail' in your name since it was shown"):
        decide(second, verdict="pass", by="Ann")
    decide(second, verdict="pass", by="Bo")
    assert [each.verdict for each in read_dataset(first.file).cases["a"].decisions] == ["fail", "pass"]


@pytest.mark.parametrize(
    "write", [WRITES["tag"], WRITES["note"], lambda dataset: delete_case(dataset, "a", runs(dataset))]
)
def test_a_line_that_changed_since_it_was_shown_is_left_alone(tmp_path, write):
    dataset = load(tmp_path, OTHER + b"\n" + LINE)
    dataset.file.path.write_bytes(edited := OTHER + b"\n" + LINE.replace(b'"q"', b'"new"'))
    with pytest.raises(BadInput, match="changed since it was shown"):
        write(dataset)
    assert dataset.file.path.read_bytes() == edited
    dataset.file.path.write_bytes(b'{"id": "moves the rest", "input": 1}\n' + OTHER + b"\n" + LINE)
    assert write(dataset).changes


@pytest.mark.parametrize("own", ['"a, b"', '[{"name": "x"}]', '{"team": "x"}', "[1]"])
def test_a_users_own_tags_open_and_are_never_rewritten(tmp_path, own):
    dataset = load(tmp_path, data := b'{"id": "a", "input": "q", "tags": %s}' % own.encode())
    assert dataset.cases["a"].tags == ()
    with pytest.raises(BadInput, match="its own 'tags'"):
        WRITES["tag"](dataset)
    WRITES["untag"](dataset)
    assert dataset.file.path.read_bytes() == data


def test_tags_and_notes_are_found_without_reading_every_case(tmp_path):
    dataset = load(tmp_path, OTHER + b"\n" + LINE)
    WRITES["another tag"](dataset)
    WRITES["note"](dataset)
    (case,) = read_reviewed(dataset.file).values()
    assert case.tags == ('says "no"',)
    assert case.review_notes == (Note("too\ncurt", "Ann", "now", "x"),)


def test_a_case_is_added_to_an_empty_dataset_but_never_twice(tmp_path):
    (tmp_path / "d.jsonl").touch()
    dataset = Dataset(File.under(tmp_path, "d.jsonl"), {})
    append_case(dataset, json.loads(LINE), runs(dataset))
    with pytest.raises(BadInput, match="already used"):
        append_case(dataset, json.loads(LINE), runs(dataset))
    assert dataset.file.path.read_bytes() == LINE + b"\n"


def test_a_hard_link_is_never_split(tmp_path):
    dataset = load(tmp_path, LINE)
    (tmp_path / "other.jsonl").hardlink_to(dataset.file.path)
    with pytest.raises(BadInput, match="hard link"):
        decide(dataset)
    assert dataset.file.path.samefile(tmp_path / "other.jsonl")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_script_that_has_the_file_open_loses_no_line(tmp_path):
    dataset = load(tmp_path, LINE + b"\n")
    with dataset.file.path.open("ab") as script:
        with pytest.raises(BadInput, match="open for writing"):
            decide(dataset)
        script.write(OTHER + b"\n")
    with dataset.file.path.open("rb"):
        decide(dataset)
    assert list(read_dataset(dataset.file).cases) == ["a", "b"]
