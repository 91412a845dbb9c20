import errno
import json
import os
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import punica_evals_tui
from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Unfinished
from punica_evals_tui.workspace.disk import File, editing, write_atomically
from punica_evals_tui.workspace.jsonl import read_objects
from punica_evals_tui.workspace.yaml_full import read_full
from punica_evals_tui.workspace.yaml_simple import read_simple
from punica_evals_tui.workspace.yamlfile import parse_yaml

SAMPLE = "a: 1\nb:\n  - x\n  - {k: v, n: [1, 2.5]}\nc: |\n  t\n   u\n\nd: 'q' # why\ne: \"x\\n\n  y\"\n"
PIECES = [*"[]{}:-&*!|>?#%\"'\n ,a1.\\\t\xa0é", ": ", "- ", "\r\n", "\n  ", "no", "0x1", "1e3", "~", "<<"]


def assert_both_readers_agree(text):
    simple, full = read_simple(text, "f"), read_full(text, "f")
    assert (json.dumps(simple[0]), simple[1]) == (json.dumps(full[0]), full[1])


@given(st.lists(st.tuples(st.integers(0, len(SAMPLE)), st.sampled_from(PIECES)), max_size=3))
def test_the_fast_yaml_reader_agrees_with_the_full_one_or_declines(edits):
    text = SAMPLE
    for at, typed in edits:
        text = text[:at] + typed + text[at:]
    if read_simple(text, "f"):
        assert_both_readers_agree(text)


def test_the_starters_need_only_the_fast_yaml_reader():
    files = list((Path(punica_evals_tui.__file__).parent / "starters").glob("*.yaml"))
    assert files
    for file in files:
        assert_both_readers_agree(file.read_text("utf-8"))


def test_anchors_and_merge_keys_are_read_with_their_lines():
    document = parse_yaml("a: &base\n  x: 0x10\nb:\n  <<: *base\n  y: 1e3\n", "f")
    assert document.data == {"a": {"x": 16}, "b": {"x": 16, "y": 1000.0}}
    assert [document.place(path).line for path in (["b", "x"], ["b", "y"], ["b", "z"])] == [2, 5, 3]


@pytest.mark.parametrize("read", [read_simple, read_full])
def test_too_many_yaml_values_are_refused_before_the_rest_is_parsed(read, monkeypatch):
    monkeypatch.setattr(limits, "YAML_NODES", 50)
    assert read("".join(f"k{n}: 1\n" for n in range(49)), "f")
    with pytest.raises(BadInput, match="f:50: the file holds more than the limit of 50 values"):
        read("- 1\n" * 60 + "- {broken", "f")


@pytest.mark.parametrize("rest", ["[" + "1," * 60 + "]", "\n" + "-\n" * 60])
def test_nor_are_they_left_to_the_slow_reader_where_libyaml_gives_up(rest, monkeypatch):
    monkeypatch.setattr(limits, "YAML_NODES", 50)
    with pytest.raises(BadInput, match="more than the limit of 50 values"):
        read_simple(f'a: "\\ud83d\\ude00"\nb: {rest}', "f")


def test_a_line_is_measured_in_bytes(tmp_path):
    problems = []
    text = json.dumps({"input": "東" * (limits.LINE_BYTES // 3 + 1)}, ensure_ascii=False)
    assert list(read_objects(File.under(tmp_path, "d"), text, problems)) == []
    assert "limit of 8 MB" in problems[0].message


def test_jsonl_is_read_without_a_copy_of_its_lines(tmp_path):
    text = "\n" + (json.dumps({"input": "x" * 1000}) + "\n") * 2000
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_objects(File.under(tmp_path, "d"), text, [])) == 2000
        assert tracemalloc.get_traced_memory()[1] < len(text) / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("code", "raised"), [(errno.ENOSPC, Unfinished), (errno.EIO, Unfinished), (errno.EACCES, BadInput)]
)
def test_a_failed_write_is_bad_input_only_where_the_user_caused_it(tmp_path, monkeypatch, code, raised):
    def fail(_):
        raise OSError(code, os.strerror(code))

    file = File.under(tmp_path, "d")
    file.path.write_bytes(b"old")
    with pytest.raises(raised, match="d: the file can't be written"), editing(file, tmp_path / "runs"):
        monkeypatch.setattr(os, "fsync", fail)
        write_atomically(file.path, b"new")
    assert (file.path.read_bytes(), sorted(path.name for path in tmp_path.iterdir())) == (b"old", ["d", "runs"])
