"""A suite's cases on the page, worst first, with the filter above them."""

from collections import Counter
from collections.abc import Iterator

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.display import answers, figures, findings
from punica_evals_tui.display.evidence import RUN_A, Answer, Evidence, distinct_answers
from punica_evals_tui.display.leaderboard import REFERENCE
from punica_evals_tui.display.reports.html.markup import Child, Html, fold, join, outline, tag
from punica_evals_tui.display.text import block
from punica_evals_tui.display.timeline import Departure, is_conversation, timeline
from punica_evals_tui.display.transcript import rest_of_reply, verdicts
from punica_evals_tui.operations.suite_state import SuiteState

_OPEN_CASES = 3
_ANSWERS_SHOWN = 5
# A case that is larger than this is given with one answer a side and no conversation.
_CASE_BYTES = 500_000
# What a case can be, as the filter's `is:` terms name it, each with its colour.
_KINDS = {
    "regressed": "red",
    "disputed": "yellow",
    "failed": "red",
    "error": "red",
    "flaky": "yellow",
    "awaiting": "yellow",
    "fixed": "green",
    "passed": "green",
}
_CHIP_WORDS = {"disputed": "variants differ"}


class CaseList:
    """A suite's worst cases as markup, as many as fit in `room` bytes."""

    def __init__(self, evidence: Evidence, state: SuiteState, room: int) -> None:
        self._evidence, self._state, self._flaky = evidence, state, set(evidence.result.flaky)
        self._kinds: Counter[str] = Counter()
        self._cases: list[Html] = []
        self.size = 0
        for case in filter(None, map(state.case, evidence.worst_cases())):
            kinds = self._kinds_of(case.id)
            if (size := len((markup := self._case(case, kinds, brief=False)).encode())) > min(_CASE_BYTES, room):
                size = len((markup := self._case(case, kinds, brief=True)).encode())
            if self.size + size > room:
                break
            self._cases.append(markup)
            self._kinds.update(kinds)
            self.size += size

    def markup(self, limit: str) -> Html:
        """`limit` names the page's size."""
        kept, total = len(self._cases), len(self._state.case_ids)
        cut = f"The page is limited to {limit}, so it keeps the worst {kept:,} of {count(total, 'case')}."
        chips = [("", f"all {kept:,}")]
        chips += [
            (kind, f"{_CHIP_WORDS.get(kind, kind)} {self._kinds[kind]:,}") for kind in _KINDS if self._kinds[kind]
        ]
        search = tag("input", type="search", placeholder="words, is:failed, category:NAME", aria_label="Filter cases")
        buttons = (tag("button", said, value=kind, aria_pressed="false" if kind else "true") for kind, said in chips)
        return tag(
            "div.cases",
            tag("h3", "Cases, worst first"),
            tag("p.note", f"{cut} `punica-evals show` prints them all.") if kept < total else None,
            tag("div.filter", search, *buttons, tag("output.dim"), hidden=""),
            *self._cases,
        )

    def _kinds_of(self, case_id: str) -> list[str]:
        evidence, marks = self._evidence, set(self._state.marks(case_id))
        holds = {
            "regressed": case_id in evidence.drops,
            "disputed": case_id in evidence.disagreements,
            "failed": "fail" in marks,
            "error": "error" in marks,
            "flaky": case_id in self._flaky,
            "awaiting": "awaiting" in marks,
            "fixed": case_id in evidence.rises,
            "passed": marks == {"pass"},
        }
        return [kind for kind in _KINDS if holds[kind]]

    def _sides(self, case: Case) -> Iterator[tuple[str, SuiteState]]:
        """The runs whose answers are shown, each with its heading."""
        evidence, before = self._evidence, self._evidence.before
        comparing = evidence.other == RUN_A
        if before and (comparing or case.id in evidence.drops or case.id in evidence.rises):
            earlier = before.case(case.id)
            if earlier and earlier.input_hash == case.input_hash:
                yield "A" if comparing else "Baseline", before
        yield "B" if comparing else REFERENCE if evidence.variants else "This run", self._state
        yield from ((str(state.variant), state) for state in evidence.variants)

    def _case(self, case: Case, kinds: list[str], *, brief: bool) -> Html:
        evidence = self._evidence
        move, left = evidence.drops.get(case.id) or evidence.rises.get(case.id), evidence.departure(case.id)
        question = answers.question(case)
        head = tag(
            "summary",
            *(
                tag("span.marks", figures.marks(state.marks(case.id)), title=state.variant)
                for state in (self._state, *evidence.variants)
            ),
            tag("b", case.id),
            *(tag(f"span.kind.{_KINDS[k]}", _CHIP_WORDS.get(k, k)) for k in kinds if k not in ("passed", "failed")),
            tag("span.preview.dim", question.plain[:160]),
        )
        facts = [findings.fall(move) if move else "", f"category {case.category}" * (case.category != "general")]
        sides = (_side(t, s, case, left if s is self._state else None, brief) for t, s in self._sides(case))
        return tag(
            "details.case",
            head,
            tag("p.dim", "; ".join(filter(None, facts))) if any(facts) else None,
            _part("Input", question),
            None if case.expect is None else _part("Expected", block(case.expect)),
            tag("div.path", outline(left.outline(evidence.other))) if left else None,
            tag("div.sides", *sides),
            data_is=" ".join(kinds),
            data_category=case.category,
            open="" if len(self._cases) < _OPEN_CASES and "passed" not in kinds else None,
        )


def _part(title: str, content: Child) -> Html:
    return join([tag("h4", title), tag("div.text.given", content)])


def _side(title: str, state: SuiteState, case: Case, left: Departure | None, brief: bool) -> Html:
    found = distinct_answers(state, case.id)
    shown = found[: 1 if brief else _ANSWERS_SHOWN]
    more = f"and {count(len(found) - len(shown), 'more answer')}" if len(shown) < len(found) else None
    remark = more if found else "not run"
    listed = (_answer(state, case, answer, left, brief) for answer in shown)
    return tag("div.side", tag("h4", title), *listed, remark and tag("p.dim", remark))


def _answer(state: SuiteState, case: Case, answer: Answer, left: Departure | None, brief: bool) -> Html:
    sample = answer.samples[0]
    messages, ruling = state.messages_of(case, sample), state.rulings(case.id).get(sample.number)
    conversation = None
    if not brief and is_conversation(messages):
        marked = left.step if left and left.sample == sample.number else 0
        steps = outline(timeline(messages, unfolded=True, marked=marked))
        conversation = fold(
            f"Conversation, {count(len(sample.trace.tool_calls), 'tool call')}", tag("div.steps", steps)
        )
    rest = None if brief else rest_of_reply(state, sample)
    facts = [
        count(len(answer.samples), "sample") if state.setup.samples > 1 else None,
        ruling and f"a person {ruling}ed it",
        answers.call_facts(sample),
    ]
    return tag(
        f"div.answer.{answer.mark}",
        tag("div.text", answers.answer(sample)),
        tag("div.said", outline(verdicts(sample)), tag("div.dim", ", ".join(filter(None, facts)))),
        conversation,
        None if rest is None else fold("Also in the reply", tag("div.text", block(rest))),
    )
