"""The leaderboard, the timeline and engines' details, which the panel and the reports share."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.messages import Attachment, Message, ToolCall, ToolResult
from punica_evals_tui.datatypes.metrics import Metric, ThresholdCheck
from punica_evals_tui.datatypes.results import Change, SuiteResult, Table
from punica_evals_tui.datatypes.rules import Threshold
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.display import answers, figures, findings, metrics
from punica_evals_tui.display.details import detail_view
from punica_evals_tui.display.leaderboard import leaderboard
from punica_evals_tui.display.text import block
from punica_evals_tui.display.timeline import departure, faulty_step, timeline
from tests.support import scenes
from tests.support.project import HOSTILE


def words(text):
    return [" ".join(row.split()) for row in text.plain.splitlines()]


def test_the_leaderboard_keeps_its_figures_at_any_width(project, server):
    result = scenes.with_variants(project, server)
    interval = figures.interval(result.variants[0].metrics["assert.pass"])
    for width in (52, 78, 130):
        board = leaderboard(result, width)
        *rows, pick = board.plain.splitlines()
        assert max(map(len, rows)) <= width
        ranked = [row[: row.index(" 0.") + 5] for row in words(board)[1:4]]
        assert ranked == ["strong 0.92", "reference (m) 0.83", "weak 0.17"]
        assert all(part in board.plain for part in ("-0.67 worse", "FAIL", "$0.0180", "p50"))
        assert interval in board.plain or width < 78
        assert pick == result.recommendation
    odd = result.model_copy(update={"variants": [result.variants[0].model_copy(update={"id": HOSTILE})]})
    assert max(map(len, leaderboard(odd, 52).plain.splitlines()[:6])) <= 52


def test_a_live_leaderboard_keeps_its_order_and_picks_nothing():
    scored = {"a.x": Metric(n=2, mean=0.5, engine="a")}
    variants = [SuiteResult(id="slow"), SuiteResult(id="good", metrics={"a.x": Metric(mean=1, delta=0.5, engine="a")})]
    live = SuiteResult(id="s", metrics=scored, variants=variants, recommendation="Nothing can be picked")
    rows = words(leaderboard(live, 52, live=True))
    assert rows[1:4] == ["reference 0.50 - -", "slow - - -", "good 1.00 - +0.50"]
    assert "picked" not in str(rows)
    assert "slow" in leaderboard(SuiteResult(id="s", variants=variants[:1]), 52, live=True).plain


def test_the_timeline_pairs_calls_with_results_and_folds_long_ones():
    calls = ToolCall("find", {"id": "A1"}, "1"), ToolCall("mail", "{oops", "2"), ToolCall("hand_over", {}, "3")
    messages = [
        Message.from_json({"role": "user", "content": [{"type": "text", "text": "Look"}, {"type": "image_url"}]}),
        Message("assistant", calls, seconds=0.4, cost_usd=0.002),
        Message("tool", (ToolResult("2", "not JSON", is_error=True),)),
        Message("tool", (ToolResult("1", "row\n" * 100 + "last"),), seconds=1.5),
    ]
    assert words(timeline(messages, hint="U unfolds", marked=2).text()) == [
        *("user", "Look [image_url]", "assistant 400 ms, $0.0020"),
        *("1 → find 1.5 s", 'id="A1"', "← row", "row", "row … 393 more characters (U unfolds)"),
        *("2 → mail ◀ the faulty call", "{oops", "✗ error: not JSON"),
        *("3 → hand_over", "← no result"),
    ]
    assert "last" in timeline(messages, unfolded=True).text().plain
    assert "last" in timeline(messages, marked=1).text().plain


def test_the_faulty_call_is_counted_after_the_inputs_own_and_after_an_equal_right_one():
    pay = ToolCall("pay", {"n": 1})
    trace = Trace(messages=(Message("assistant", (pay,)),) * 3, tool_calls=(pay, pay))
    rows = [{"expected": None, "actual": pay.to_json(), "ok": ok} for ok in (False, True)]
    assert faulty_step(Sample("c", 1, trace, {"tools": Verdict(passed=False, detail={"calls": rows})})) == 3
    assert faulty_step(Sample("c", 1, trace, {"tools": Verdict(passed=True, detail={"calls": rows})})) == 0


def test_a_file_shows_as_its_name_and_size():
    url = "data:image/png;base64," + "A" * 1_024_000
    receipt = Attachment("cases/receipt.png", "image/png", "0" * 64, 2048).to_json()
    content = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": url}}, receipt]
    asked = answers.question(Case("c", [{"role": "user", "content": content}]))
    assert words(asked) == ["user: Look [image/png, 750 KB] [cases/receipt.png, 2 KB]"]
    assert answers.preview({"picture": url}) == '{"picture": "[image/png, 750 KB]"}'
    assert "[cases/receipt.png, 2 KB]" in block({"photo": receipt}).plain


def test_a_sparkline_is_scaled_to_its_data_and_says_so():
    assert figures.sparkline([0.80, 0.85, None, 0.80]).plain == "▁▆ ▁ 0.80 to 0.85"
    assert figures.sparkline([1.0, 1.0]).plain == "▃▃ 1.00"


FIND, PAY = ToolCall("find", {"id": 1, "all": True}, result="a"), ToolCall("pay", {})


@pytest.mark.parametrize(
    ("now", "said"),
    [
        ([FIND], ["at step 2: it did not call pay", "was pay()", "now (no further call)"]),
        ([FIND, PAY, PAY], ["at step 3: it called pay"]),
        ([PAY, FIND], ["at step 1: it called pay"]),
        ([ToolCall("find", {"id": 2, "all": True}), PAY], ["step 1: find got other arguments", "was id=1|now id=2"]),
        ([ToolCall("find", FIND.arguments, result="b"), PAY], ["step 1: find gave another result", "was a|now b"]),
        ([ToolCall("find", FIND.arguments, result="b")], ["at step 2"]),
        ([ToolCall("find", FIND.arguments, error="down")], ["at step 1", "now error: down"]),
        ([FIND, PAY], ["the same tool calls"]),
    ],
)
def test_the_step_that_left_the_path(now, said):
    before, after = (Sample("c", 1, Trace(tool_calls=tuple(calls))) for calls in ([FIND, PAY], now))
    shown = "|".join(words(departure(before, after).outline().text()))
    assert [part for part in said if part not in shown] == []


@pytest.mark.parametrize(
    ("detail", "rows"),
    [
        (
            {
                "fields": [
                    {"path": "a", "expected": 1, "actual": 1, "ok": True},
                    {"path": "b", "expected": 12, "actual": "12", "ok": False},
                    {"path": "c", "expected": 1, "actual": None, "found": False, "ok": False},
                ]
            },
            '✗ b|expected 12|actual "12"|✗ c|expected 1|actual (no such field)|✓ 1 of 3 fields right: a',
        ),
        (
            {
                "calls": [
                    {"expected": None, "actual": {"name": "drop"}, "ok": False},
                    {"expected": {"name": "pay", "arguments": {"n": 1}}, "actual": None, "ok": False},
                ]
            },
            "✗ not expected: drop()|✗ not called: pay(n=1)",
        ),
        (
            {"ranked": [{"rank": 1, "id": "x", "grade": 0}, {"rank": 2, "id": "y", "grade": 2}], "missing": ["z"]},
            "· 1 x|✓ 2 y relevant, grade 2|✗ relevant, and not found: z",
        ),
        (
            {"claims": [{"claim": "A", "supported": True}, {"claim": "B", "supported": False, "reason": "r"}], "m": 1},
            "✗ unsupported: B|r|✓ A|{m: 1}",
        ),
        ({"fields": ["a"], "missing": ["b"]}, "fields: [a]|missing: [b]"),
    ],
    ids=["fields", "calls", "ranked", "claims", "another shape"],
)
def test_details_are_drawn_by_their_shape(detail, rows):
    assert "|".join(words(detail_view(detail).text())) == rows


VALUES = st.sampled_from([None, True, 2, 0.5, HOSTILE, [], [1], {}, {"name": 1}, {"name": 1, "arguments": [HOSTILE]}])
KEYS = ["path", "expected", "actual", "ok", "rank", "id", "grade", "claim", "supported", "text", "reason"]
ROWS = st.lists(st.fixed_dictionaries(dict.fromkeys(KEYS, VALUES)), max_size=2)


@given(st.dictionaries(st.sampled_from(["fields", "calls", "ranked", "missing", "claims"]), ROWS | VALUES, max_size=2))
def test_any_engines_detail_shows_as_text(detail):
    assert "\x1b" not in detail_view(detail).text().plain


def test_a_missed_category_does_not_mark_the_mean_as_missed():
    check = ThresholdCheck(threshold=Threshold(min=1, category="safety"), value=0.5, met=False)
    metric = Metric(mean=0.9, threshold=Threshold(min=0.8), met=False, checks=[check])
    assert metrics.gate_cell(metric).plain == "met: at least 0.8"
    assert (
        words(metrics.check_grid(SuiteResult(id="s", metrics={"m": metric})).text())[1]
        == "m 0.50 missed: at least 1 in safety"
    )


def test_a_table_too_wide_to_read_lists_its_mix_ups_first():
    labels = [f"intent_{n}" for n in range(30)]
    counts = {(label, label): 9 for label in labels} | {("intent_3", "intent_4"): 2}
    rows = [[a, *({"value": counts.get((a, b), 0), "key": [a, b]} for b in labels)] for a in labels]
    table = Table(engine="e", title="t", columns=["expected", *labels], rows=rows)
    shown = words(metrics.fitted_summary(table, 100).text())
    assert (shown[1], shown[-1]) == ("intent_3 intent_4 2", "and 11 more")
    ragged = Table(engine="e", title="t", columns=["a"], rows=[[], [1, {"value": 0.25}, None]])
    assert words(metrics.fitted_summary(ragged, 100).text())[-1] == "1 0.25 -"


@pytest.mark.parametrize(
    ("field", "said"),
    [
        ("code", "the target's source file was edited"),
        ("imports", "a module that the target imports was edited"),
        ("files.prompts/a.md", "prompts/a.md was edited"),
        ("params.k", "params.k: a -> b"),
        ("answeringModel", "the server answered with another model: a -> b"),
        ("engines.tone.code", "the check tone's source file was edited"),
        ("engines.judge.uses.model", "the check judge's model: a -> b"),
        ("engines.judge.rubric", "the check judge's rubric: a -> b"),
    ],
)
def test_changes_in_plain_words(field, said):
    assert findings.describe_change(Change.of(field, "a", "b")) == (said, [])
