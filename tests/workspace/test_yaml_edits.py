import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.yaml_edits import with_entry, with_value, without_key
from punica_evals_tui.workspace.yamlfile import parse_yaml

TEXT = """\
# Head
suites:
  - id: a   # first
    target: {model: m, temperature: 0.3}
    prompt: |   # ours
        One.
        Two.

        Three.

    folded: >
      A long line that was
      wrapped by hand. And more.
    quoted: 'it is'
    blank:
    # samples: 3

# Tail
other: 1
"""
SAVED = [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return File.under(tmp_path_factory.getbasetemp(), "f.yaml")


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize(
    ("path", "value", "old", "new"),
    [
        (["id"], "b", "id: a ", "id: b "),
        (["target", "temperature"], 1, "0.3", "1"),
        (["target", "model"], "a, b", "model: m", "model: 'a, b'"),
        (["target", "params", "k"], 3, "0.3}", "0.3, params: {k: 3}}"),
        (["prompt"], "One.\nToo.\n\nThree.\n", "Two", "Too"),
        (["prompt"], "One.\n\nThree.\n", "        Two.\n", ""),
        (["prompt"], "Zero.\nOne.\nTwo.\n\nThree.\n", "One.", "Zero.\n        One."),
        (["prompt"], "One.\nTwo.\n\nThree.\nFour.\n", "Three.", "Three.\n        Four."),
        (["folded"], "A long line that was wrapped by hand.\n", " And more.", ""),
        (["quoted"], "it was", "it is", "it was"),
        (["blank"], 2, "blank:", "blank: 2"),
        (["samples"], 2, "samples: 3\n", "samples: 3\n    samples: 2\n"),
    ],
)
def test_only_the_edited_span_changes(file, save, path, value, old, new):
    edited = with_value(file, save(TEXT).encode(), ["suites", 0, *path], value)
    assert edited.decode() == save(TEXT.replace(old, new))


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize(
    ("path", "gone"),
    [(["target", "model"], "model: m, "), (["target", "temperature"], ", temperature: 0.3"), (["nowhere"], "")],
)
def test_a_removed_key_takes_nothing_else_along(file, save, path, gone):
    assert without_key(file, save(TEXT).encode(), ["suites", 0, *path]).decode() == save(TEXT.replace(gone, ""))


def test_a_removed_key_takes_its_line(file):
    edited = without_key(file, TEXT.encode(), ["suites", 0, "quoted"])
    assert edited.decode() == TEXT.replace("    quoted: 'it is'\n", "")


def test_an_entry_goes_before_the_comments_of_what_follows(file):
    edited = with_entry(file, TEXT.encode(), "suites", {"id": "b"})
    assert edited.decode() == TEXT.replace("samples: 3\n", "samples: 3\n  - id: b\n")


def test_an_edit_that_an_alias_would_spread_is_refused(file):
    with pytest.raises(BadInput, match=r"Set 'a\.x' yourself"):
        with_value(file, b"a: &base {x: 1}\nb: *base\n", ["a", "x"], 2)


@settings(max_examples=40)
@given(
    st.sampled_from(["id", "prompt", "folded", "quoted", "blank", "new"]), st.text("ab \n#:'\"{\t-é\x1b", max_size=8)
)
def test_any_text_is_read_back_as_it_was_set(file, key, value):
    edited = with_value(file, TEXT.encode(), ["suites", 0, key], value).decode()
    assert parse_yaml(edited, "f").data["suites"][0][key] == value
    assert edited.startswith("# Head\n")
    assert edited.endswith("\n# Tail\nother: 1\n")
