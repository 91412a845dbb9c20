import pytest

from punica_evals_tui.datatypes.thinking import split_thinking


@pytest.mark.parametrize(
    "text",
    [
        "<think>Maybe yes.</think>No.",
        "Maybe yes.\n</think>\n\nNo.",
        "Maybe yes.\r\n</think>\r\n\r\nNo.",
        "Maybe yes.</think>No.",
        "Maybe yes. </think> No.",
        "Maybe yes </think>\n\nNo.",
        "\ufeff\n<THINK>Maybe yes.</THINK>\nNo.",
        "<think>Hm.</think>\n<think>Maybe yes.</think>\nNo.",
        "<think>Hm.</think>\nMaybe yes.\n</think>\nNo.",
        "<think>I end with `</think>`. Maybe yes.</think>No.",
        "I begin with `<think>`. Maybe yes.\n</think>\nNo.",
        "Maybe yes:\n```python\nprint(1)\n```\n</think>\n\nNo.",
        "Maybe yes:\n```python\nprint(1\n</think>\n\nNo.",
        "<thinking>Maybe yes.</thinking>\nNo.",
        "Maybe yes.\n</thinking>\nNo.",
        "[THINK]Maybe yes.[/THINK]No.",
        "◁think▷Maybe yes.◁/think▷No.",
        "<|channel|>analysis<|message|>Maybe yes.<|end|><|start|>assistant<|channel|>final<|message|>No.",
    ],
)
def test_only_the_answer_is_left(text):
    answer, thinking = split_thinking(text)
    assert answer == "No."
    assert "Maybe yes" in thinking


@pytest.mark.parametrize(
    "text",
    [
        "Split the reply on `</think>`.",
        "Use `text.split('</think>')[-1]` for that.",
        "Like this:\n```\n<think>\nhm\n</think>\n```\nThat is all.",
        "Like this:\n~~~xml\n</think>\n~~~",
        "Like this:\n\n    a = b</think>\n    c = d",
        'answer = reply.split("</think>")[-1]',
        "The tag </think> ends the reasoning.",
        "The closing tag is </think>",
        "Models write <think>their thoughts</think> first.",
        '{"raw": "hm.</think>No."}',
        "I think so. [1] <b>Yes</b>",
    ],
)
def test_an_answer_that_mentions_a_tag_is_kept_whole(text):
    assert split_thinking(text) == (text, "")
    assert split_thinking(f"Hm.\n</think>\n\n{text}")[0] == text
    assert split_thinking(f"<think>Hm.</think>{text}")[0] == text


def test_a_block_that_never_closes_leaves_no_answer():
    assert split_thinking("<think>Maybe yes") == ("", "Maybe yes")


def test_a_block_in_the_middle_is_taken_out():
    assert split_thinking("Let me see.\n<think>Maybe yes.</think>\nNo.") == ("Let me see.\n\nNo.", "Maybe yes.")


def test_a_quoted_answer_may_follow_quoted_thinking():
    assert split_thinking('<think>I will say "no"</think>"no"')[0] == '"no"'
