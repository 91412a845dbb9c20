"""Awaiting a person: undecided answers, spot checks and blocked calls, from all suites."""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import islice

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult

from punica_evals_tui.datatypes.runs import Approval, Grant
from punica_evals_tui.display import figures
from punica_evals_tui.display.answers import label
from punica_evals_tui.display.layout import spaced, stack
from punica_evals_tui.display.text import block, line
from punica_evals_tui.operations.suite_state import Row
from punica_evals_tui.panel.awaiting_filter import Item, filtered, is_blind
from punica_evals_tui.panel.bindings import key
from punica_evals_tui.panel.inspection import Answer, Inspection, answers_to, filter_words
from punica_evals_tui.panel.pages.answer import answer_page
from punica_evals_tui.panel.pages.case import answer_line
from punica_evals_tui.panel.pages.case_rows import id_cell, id_width
from punica_evals_tui.panel.pages.runs import hint
from punica_evals_tui.panel.screens.browser import Browser
from punica_evals_tui.panel.screens.deciding import Deciding
from punica_evals_tui.panel.widgets.bar import Bar

_QUICK_UNDOS = 50


def _on_approval(screen: "AwaitingScreen") -> bool:
    return isinstance(screen.item, Approval)


class AwaitingScreen(Deciding, Browser[Hashable]):
    """Its items are the keys of rows and the ids of approvals, which stay the same from run to run."""

    def __init__(self) -> None:
        super().__init__()
        self._with_decided = False
        self._by_key: dict[Hashable, Item] = {}
        # The listing before each of the last decisions, since the rows were last made anew.
        self._before_decisions: deque[dict[Hashable, Item]] = deque(maxlen=_QUICK_UNDOS)
        self._inspections: dict[tuple[str, str, str | None], Inspection] = {}
        self._last_suite = ""
        self._id_width = 0
        self._outcome_bar = Bar(id="outcome-bar")

    @property
    def item(self) -> Item | None:
        return self._by_key.get(self.rows.current)

    @property
    def row(self) -> Row | None:
        return item if isinstance(item := self.item, Row) else None

    @property
    def case_id(self) -> str | None:
        return item.case_id if (item := self.item) else None

    @property
    def inspection(self) -> Inspection | None:
        return self._inspection_of(item) if (item := self.item) else None

    def _inspection_of(self, item: Item) -> Inspection:
        source = item.suite, item.record.header.id if isinstance(item, Row) else item.run_id, item.variant
        return self._inspections.get(source) or self._inspections.setdefault(source, Inspection(self.panel, *source))

    def footer_keys(self) -> str:
        return "y n A d / escape" if isinstance(self.item, Approval) else "y n c u z d / Y N escape"

    def place(self) -> str:
        return "awaiting, and decided" if self._with_decided else "awaiting"

    def items(self) -> Sequence[Hashable]:
        found, answered = self.panel.results.rows(decided=self._with_decided), self.panel.runs.answered
        if words := filter_words(self.filter_text):
            found = filtered(found, words, self._inspection_of)
        self._by_key = {item.key if isinstance(item, Row) else item.id: item for item in found}
        self._before_decisions.clear()
        for name in answered:
            self._by_key.pop(name, None)
        # It only grows, so that the column holds still as rows go.
        self._id_width = max(self._id_width, id_width(item.case_id for item in islice(found, 500)))
        return list(self._by_key)

    def draw_row(self, item: Hashable, width: int) -> Text:
        listed = self._by_key[item]
        name = id_cell(listed.case_id, self._id_width, width)
        if isinstance(listed, Approval):
            return Text.assemble(("» ", "bold blue"), name, "  ", line(f"approve {listed.capability}?", "blue"))
        sign = figures.MARKS[listed.decision.verdict if listed.decision else "awaiting"]
        sign = ("⚑", "bold red") if listed.after_rejection else ("◐", "blue") if is_blind(listed) else sign
        times = f"×{len(listed.samples)} " if listed.samples[1:] else ""
        return Text.assemble(sign, " ", name, "  ", (times, "bold"), (answer_line(listed.samples[0]), "dim"))

    def answers(self) -> list[Answer]:
        if (row := self.row) is None or (state := self._inspection_of(row).state) is None:
            return []
        same = (answer for answer in answers_to(state, row.case_id) if answer.row and answer.row.key == row.key)
        return [replace(answer, blind=is_blind(answer.row or row)) for answer in same]

    def detail(self, item: Hashable) -> RenderableType:
        if isinstance(call := self._by_key[item], Approval):
            which = line(f"{call.suite} / {call.case_id}, sample {call.sample}", "dim")
            question = stack(line(f"Approve this call to {call.capability}?", "bold"), which)
            return spaced([question, stack(label("It would send"), block(call.payload))])
        pages = [answer_page(self._inspection_of(call), answer, self.app.size.height) for answer in self.answers()]
        return stack(line(call.case_id, "bold"), *pages)

    def body(self) -> ComposeResult:
        yield from super().body()
        yield self._outcome_bar

    def draw(self) -> None:
        super().draw()
        # Beside the detail, the list is too narrow for the line.
        self._outcome_bar.display = self.wide
        self._outcome_bar.show(self._outcome() if self.wide else Text())

    def status(self) -> Text:
        return Text() if self.wide else self._outcome()

    def _outcome(self) -> Text:
        """The last decision, and the verdict that its suite has since."""
        runs = self.panel.results.runs.get(self._last_suite)
        state = runs.standing if runs else None
        if not state or state.live:
            return self.last_step
        word, colour = figures.verdict_word(result := state.result)
        return Text.assemble(self.last_step, "  ", (word, f"bold {colour}"), line(f" {state.id}: {result.reason}"))

    def when_empty(self) -> RenderableType:
        if not any(runs.latest for runs in self.panel.results.runs.values()):
            return Text("Nothing has run yet, so nothing awaits a person.", "bold")
        more = " More may come while the run goes." if self.panel.runs.active else ""
        hints = hint("d shows decided rows", "u takes a decision back", "Esc goes back")
        return spaced([Text(f"Nothing awaits a person.{more}", "bold"), hints])

    def move(self, lines: int) -> None:
        self.moved_on()
        super().move(lines)

    def open_item(self, item: Hashable) -> None:
        if self.row:
            from punica_evals_tui.panel.screens.reader import Reader

            self.panel.open(Reader(self))

    def rows_of_case(self) -> Sequence[Row]:
        case = (row.suite, row.case_id) if (row := self.row) else None
        return [item for item in self._by_key.values() if isinstance(item, Row) and (item.suite, item.case_id) == case]

    def advance(self, decided: Sequence[Row]) -> None:
        done = {row.key for row in decided}
        self._last_suite = decided[0].suite
        following = next((name for name in islice(self.rows.items, self.rows.cursor, None) if name not in done), None)
        self._before_decisions.append(self._by_key)
        self._follow_decision(decided[0].case_id, self._by_key, following)

    def return_to(self, row: Row) -> None:
        self._last_suite = row.suite
        if self._before_decisions and row.key in (listing := self._before_decisions.pop()):
            self._follow_decision(row.case_id, listing, row.key)
        else:
            self.relist(row.key)

    def _follow_decision(self, case_id: str, listing: dict[Hashable, Item], select: Hashable) -> None:
        """Where only one case has changed, mend its rows in a listing: making 10,000 anew would hold up the key."""
        if self._with_decided or self.changes_behind != 1 or self.panel.results.last_decided != {case_id}:
            self.relist(select)
            return
        self._by_key = dict(listing)
        of_case = [item for item in listing.values() if item.case_id == case_id and isinstance(item, Row)]
        for row in of_case:
            state = self._inspection_of(row).state
            now = (new for new in (state.rows_of(case_id) if state else ()) if new.key == row.key and new.awaiting)
            if still_awaiting := next(now, None):
                self._by_key[row.key] = still_awaiting
            else:
                del self._by_key[row.key]
        self.rows_patched(list(self._by_key), [row.key for row in of_case], select)

    async def _grant(self, grant: Grant, *, whole_case: bool = False) -> None:
        await self.require_seen()
        if not isinstance(call := self.item, Approval):
            return
        calls = [other for other in self._by_key.values() if whole_case and isinstance(other, Approval)]
        calls = [other for other in calls if (other.suite, other.case_id) == (call.suite, call.case_id)] or [call]
        state = self._inspection_of(call).state
        self.panel.runs.grant(calls, grant, live=state is not None and state.live)
        self.moved_on()
        self._last_suite = call.suite
        self.report(*(("denied", call.case_id, "fail") if grant == "deny" else ("approved", call.case_id, "pass")))
        self.relist()
        self.panel.changed()

    @key("y", "Approve this call", short="Approve", when=_on_approval)
    async def approve(self) -> None:
        await self._grant("once")

    @key("n", "Deny this call", short="Deny", when=_on_approval)
    async def deny(self) -> None:
        await self._grant("deny")

    @key("A", "Approve it for the whole run", short="Approve for the run", when=_on_approval)
    async def approve_for_run(self) -> None:
        await self._grant("run")

    @key("Y", "Approve all of this case's calls", when=_on_approval)
    async def approve_case(self) -> None:
        await self._grant("once", whole_case=True)

    @key("N", "Deny all of this case's calls", when=_on_approval)
    async def deny_case(self) -> None:
        await self._grant("deny", whole_case=True)

    @key("d", "Show or hide decided rows", short="Decided")
    def toggle_decided(self) -> None:
        self._with_decided = not self._with_decided
        self.relist()
