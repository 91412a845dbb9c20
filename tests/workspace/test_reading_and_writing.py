import errno
import json
import os
import tracemalloc

import pytest

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Unfinished
from punica_evals_tui.workspace.disk import File, editing, write_atomically
from punica_evals_tui.workspace.jsonl import read_objects
from punica_evals_tui.workspace.yamlfile import parse_yaml


def test_anchors_and_merge_keys_are_read_with_their_lines():
    document = parse_yaml("a: &base\n  x: 0x10\nb:\n  <<: *base\n  y: 1e3\n", "f")
    assert document.data == {"a": {"x": 16}, "b": {"x": 16, "y": 1000.0}}
    assert [document.place(path).line for path in (["b", "x"], ["b", "y"], ["b", "z"])] == [2, 5, 3]


def test_too_many_yaml_values_are_refused_before_the_rest_is_parsed(monkeypatch):
    monkeypatch.setattr(limits, "YAML_NODES", 50)
    assert parse_yaml("".join(f"k{n}: 1\n" for n in range(49)), "f")
    with pytest.raises(BadInput, match="f:50: the file holds more than the limit of 50 values"):
        parse_yaml("- 1\n" * 60 + "- {broken", "f")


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
