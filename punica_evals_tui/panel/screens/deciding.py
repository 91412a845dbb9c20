"""Pass, fail, note and undo: the same keys wherever an answer is selected."""

from collections.abc import Sequence
from functools import partial

from rich.text import Text

from punica_evals_tui.datatypes.cases import Ruling
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.display import figures
from punica_evals_tui.display.text import line, shorten
from punica_evals_tui.operations.suite_state import Row
from punica_evals_tui.panel.bindings import Group, key
from punica_evals_tui.panel.dialogs.prompt import Prompt, Question
from punica_evals_tui.panel.screens.base import PanelScreen
from punica_evals_tui.panel.shell import PendingNote
from punica_evals_tui.panel.widgets.pane import Pane


def _has_row(screen: "Deciding") -> bool:
    return screen.row is not None


class Deciding(PanelScreen):
    """A screen on which the selected answer, shown in `pane`, can be decided."""

    DECIDES = True

    pane: Pane
    # What was last done here, such as "passed returns".
    last_step = Text()
    # The rows, verdict and note of the last decision, for as long as `c` still belongs to it.
    _just_decided: tuple[Sequence[Row], Ruling, str] | None = None

    @property
    def row(self) -> Row | None:
        """The selected answer."""
        raise NotImplementedError

    def rows_of_case(self) -> Sequence[Row]:
        """The listed answers of the selected answer's case."""
        raise NotImplementedError

    def advance(self, decided: Sequence[Row]) -> None:
        """Go on to the next answer that is not among these."""
        raise NotImplementedError

    def return_to(self, row: Row) -> None:
        """Select a row whose decision was taken back, if it is listed."""

    def moved_on(self) -> None:
        """The person has turned to another answer, so a note is no longer for the last decision."""
        self._just_decided = None

    def uncovered(self) -> None:
        self.pane.painted = None
        self.pane.refresh()

    async def require_seen(self) -> None:
        """Waits until the selected answer has been drawn, and refuses if the key was meant for another."""
        subject = self.pane.subject
        drawn = await self.panel.until(lambda: self.pane.painted == subject)
        if not drawn or self.pane.subject != subject or self.panel.event_time < self.panel.no_decision_before:
            raise bad("Nothing was decided, as the selected row changed just now", "Look at it, and press again.")

    async def _decide(self, rows: Sequence[Row], verdict: Ruling) -> None:
        await self.require_seen()
        panel = self.panel
        notes: dict[object, str] = {row.key: panel.notes[row.key].text for row in rows if row.key in panel.notes}
        self._write(rows, verdict, notes)
        panel.saved_notes[-1] = {name: panel.notes.pop(name) for name in notes}
        self.advance(rows)
        kept = notes.get(rows[0].key, rows[0].decision.note if rows[0].decision else "")
        self._just_decided = rows, verdict, kept
        self.report(f"{verdict}ed", rows[0].case_id, verdict, len(rows))

    def _write(self, rows: Sequence[Row], verdict: Ruling, notes: dict[object, str]) -> None:
        self.panel.need_datasets()
        self.panel.results.decide(rows, verdict, notes)
        self.panel.saved_notes.append({})
        self.panel.decided()

    def report(self, done: str, case_id: str, mark: str, times: int = 1) -> None:
        self.last_step = line(f"{done} {shorten(case_id, 20)}" + f" ×{times}" * (times > 1), figures.MARKS[mark][1])

    @key("y", "Pass this answer", short="Pass", when=_has_row)
    async def pass_answer(self) -> None:
        await self._decide([self.row] if self.row else [], "pass")

    @key("n", "Fail this answer", short="Fail", when=_has_row)
    async def fail_answer(self) -> None:
        await self._decide([self.row] if self.row else [], "fail")

    @key("c", "Add a note", short="Note", when=lambda screen: screen.row or screen._just_decided)
    def add_note(self) -> None:
        questions = []
        if self._just_decided:
            rows, verdict, note = self._just_decided
            title = f"Note on {shorten(rows[0].case_id, 24)}, just {verdict}ed"
            questions.append(Question(title, note, partial(self._note_decided, rows, verdict)))
        if (row := self.row) and not (self._just_decided and row.key == self._just_decided[0][0].key):
            pending, title = self.panel.notes.get(row.key), f"Note on {shorten(row.case_id, 24)}"
            if row.decision and not pending:
                keep = partial(self._note_decided, [row], row.decision.verdict)
                questions.append(Question(title, row.decision.note, keep))
            else:
                question = Question(f"{title}, undecided", pending.text if pending else "", partial(self._hold, row))
                questions.insert(0 if pending else len(questions), question)
        self.panel.open(Prompt(*questions))

    def _note_decided(self, rows: Sequence[Row], verdict: Ruling, note: str) -> None:
        self._write(rows, verdict, {row.key: note for row in rows})
        self.moved_on()
        self.report("noted", rows[0].case_id, verdict)

    def _hold(self, row: Row, note: str) -> None:
        self.panel.notes.pop(row.key, None)
        if note:
            self.panel.notes[row.key] = PendingNote(row.case_id, note)
        self.moved_on()
        self.panel.changed()

    @key("Y", "Pass all of this case's rows", short="Pass case", when=_has_row)
    async def pass_case(self) -> None:
        await self._decide(self.rows_of_case(), "pass")

    @key("N", "Fail all of this case's rows", short="Fail case", when=_has_row)
    async def fail_case(self) -> None:
        await self._decide(self.rows_of_case(), "fail")

    @key("U", "Unfold or fold long prompts and tool results", Group.MOVE)
    def toggle_unfolded(self) -> None:
        self.panel.unfolded = not self.panel.unfolded
        self.panel.changed()

    @key("u", "Undo the last decision", short="Undo")
    def undo(self) -> None:
        panel = self.panel
        self.moved_on()
        panel.need_datasets()
        if (row := panel.results.undo()) is None:
            panel.tell("There is nothing to undo.")
            return
        panel.notes |= panel.saved_notes.pop()
        panel.decided()
        self.return_to(row)
        self.report("undid", row.case_id, "awaiting")
