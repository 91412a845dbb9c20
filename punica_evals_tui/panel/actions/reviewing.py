"""The keys that write to a dataset: decide, note, tag, add and delete; and undo, for these and every other write."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

from rich.text import Text

from punica_evals_tui.datatypes.cases import Case, Ruling
from punica_evals_tui.datatypes.errors import bad, count, some
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.runs import Grant
from punica_evals_tui.display import figures
from punica_evals_tui.display.text import line, lines, plain, shorten
from punica_evals_tui.operations.suite_state import Row, SuiteState
from punica_evals_tui.panel.actions.selection import Keys
from punica_evals_tui.panel.dialogs.basic import Ask, Confirm, Question
from punica_evals_tui.panel.dialogs.new_case import NewCaseForm
from punica_evals_tui.panel.input_loop import REPORTED
from punica_evals_tui.panel.keys import key
from punica_evals_tui.panel.pages.rows import question_line
from punica_evals_tui.panel.session import Write

_NAME_WIDTH = 24


class _Decided(NamedTuple):
    """The last decision. A note that follows straight on it belongs to it."""

    state: SuiteState
    rows: Sequence[Row]
    verdict: Ruling
    # What was selected once the cursor had moved on, and how many writes there were.
    then: tuple[Hashable, int]


class Reviewing(Keys):
    """Nothing is written about a case unless it is the one on screen."""

    _last: _Decided | None = None

    @property
    def row(self) -> Row | None:
        return answer.row if (answer := self.browser.answer) else None

    def can_decide(self) -> bool:
        return self.row is not None or self.browser.approval is not None

    async def _require_seen(self) -> None:
        """Waits until what is selected has been drawn, and refuses if the key was meant for something else."""
        panel, pane, subject = self.panel, self.place.pane, self.browser.subject
        drawn = await panel.until(lambda: pane.painted == subject)
        if not drawn or self.browser.subject != subject or panel.event_time < panel.no_write_before:
            raise bad("Nothing was written, as the selected row changed just now", "Look at it, and press again.")
        panel.need_datasets()

    def _wrote(self, done: str, style: str = "", *, reloads: bool = False) -> None:
        """After a write to a dataset. One that adds or removes a case `reloads` the files."""
        results, item, answer = self.panel.results, self.browser.item, self.browser.answer
        write = results.last_write
        assert write is not None

        def follow() -> None:
            if reloads:
                self.panel.reload()
            else:
                self.panel.changed(results.last_decided)

        def take_back() -> None:
            results.undo(write)
            follow()
            self.browser.select(item, answer.key if answer else None)

        self.panel.wrote(Write(done, take_back), style)
        follow()

    @key("u", "Undo the last write", short="Undo", when=lambda keys: keys.panel.writes)
    def undo(self) -> None:
        self.panel.need_datasets()
        write = self.panel.writes[-1]
        try:
            write.undo()
        except REPORTED as error:
            about = lines(plain(str(error), "red"), Text("If you skip it, u goes on to the write before it."))
            self.panel.open(Confirm(f"Can't undo: {write.done}", about, "skips it", self.panel.writes.pop))
        else:
            self.panel.writes.pop()
            self.panel.last_step = line(f"undid: {shorten(write.done, 36)}", "yellow")

    # Decisions

    async def _decide(self, verdict: Ruling, *, whole_case: bool = False) -> None:
        await self._require_seen()
        if self.browser.approval:
            self._grant("once" if verdict == "pass" else "deny", whole_case=whole_case)
            return
        if (answer := self.browser.answer) is None or answer.row is None:
            return
        answers = self.browser.answers_of_case() if whole_case else [answer]
        rows = list({one.row.key: one.row for one in answers if one.row}.values())
        following = self.browser.neighbour(1, whole_case=whole_case)
        self.panel.results.decide(rows, verdict, {})
        times = f" ×{len(rows)}" if rows[1:] else ""
        self._wrote(f"{verdict}ed {answer.case.id}{times}", figures.MARKS[verdict][1])
        if following:
            self.browser.select(*following)
        self.browser.update()
        self._last = _Decided(answer.state, rows, verdict, (self.browser.subject, len(self.panel.writes)))

    def _grant(self, grant: Grant, *, whole_case: bool = False) -> None:
        if (call := self.browser.approval) is None:
            return
        of_case = (self.browser.listing.approval(item) for item in self.browser.items_of_case())
        calls = list(filter(None, of_case)) if whole_case else [call]
        state = self.inspection.state
        self.panel.runs.grant(calls, grant, live=state is not None and state.live)
        word, style = ("denied", "red") if grant == "deny" else ("approved", "green")
        self.panel.last_step = line(f"{word} {shorten(call.case_id, _NAME_WIDTH)}", style)
        self.panel.changed()
        self.browser.relist()

    @key("y", "Yes: pass this answer, or approve this call", short="Pass", when=can_decide)
    async def say_yes(self) -> None:
        await self._decide("pass")

    @key("n", "No: fail this answer, or deny this call", short="Fail", when=can_decide)
    async def say_no(self) -> None:
        await self._decide("fail")

    def case_has_more(self) -> bool:
        return self.can_decide() and bool(self.browser.answers[1:] or self.browser.items_of_case()[1:])

    @key("", "Yes to all of this case", when=case_has_more)
    async def say_yes_to_case(self) -> None:
        await self._decide("pass", whole_case=True)

    @key("", "No to all of this case", when=case_has_more)
    async def say_no_to_case(self) -> None:
        await self._decide("fail", whole_case=True)

    @key("", "Approve such calls for the whole run", when=lambda keys: keys.browser.approval)
    async def approve_for_run(self) -> None:
        await self._require_seen()
        self._grant("run")

    # Notes and tags

    def just_decided(self) -> _Decided | None:
        is_fresh = self._last and self._last.then == (self.browser.subject, len(self.panel.writes))
        return self._last if is_fresh else None

    @key("c", "Add a note", short="Note", when=lambda keys: keys.on_case() or keys.just_decided())
    async def add_note(self) -> None:
        await self._require_seen()
        questions, answer, last = [], self.browser.answer, self.just_decided()
        if last:
            title = f"Note on {shorten(last.rows[0].case_id, _NAME_WIDTH)}, just {last.verdict}ed"
            questions.append(Question(title, "", partial(self._note_decided, last.state, last.rows, last.verdict)))
        if (item := self.browser.item) and item.case_id is not None:
            title = f"Note on {shorten(item.case_id, _NAME_WIDTH)}"
            if answer and answer.row and (mine := answer.row.decision_by(self.panel.results.user)):
                keep = partial(self._note_decided, answer.state, [answer.row], mine.verdict)
                questions.append(Question(title, mine.note, keep))
            else:
                questions.append(Question(title, "", partial(self._note_case, item.suite, item.case_id, self.row)))
        self.panel.open(Ask(questions))

    def _note_decided(self, state: SuiteState, decided: Sequence[Row], verdict: Ruling, note: str) -> None:
        case_id, keys = decided[0].case_id, {row.key for row in decided}
        rows = [row for row in state.rows_of(case_id) if row.key in keys] or decided
        self.panel.results.decide(rows, verdict, dict.fromkeys(keys, note))
        self._wrote(f"noted {case_id}")

    def _note_case(self, suite_id: str, case_id: str, row: Row | None, note: str) -> None:
        if note:
            self.panel.results.note(suite_id, case_id, note, row.output if row else None)
            self._wrote(f"noted {case_id}")

    @key("#", "Tag this case, or all that are listed", short="Tag", when=Keys.on_case)
    async def add_tag(self) -> None:
        await self._require_seen()
        suite_id, case_id = self.inspection.suite_id, self.case_id or ""
        in_use = list(self.panel.results.tags_in_use(suite_id))

        def question(title: str, ids: Sequence[str]) -> Question:
            return Question(title, "", partial(self._tag, suite_id, ids), partial(self._tag_advice, ids, in_use))

        listed = [name for name in self.browser.listed_cases()[suite_id] if self.inspection.written_case(name)]
        questions = [question(f"Tag {shorten(case_id, _NAME_WIDTH)}", [case_id])]
        if listed[1:]:
            questions.append(question(f"Tag all {len(listed):,} listed cases", listed))
        self.panel.open(Ask(questions, in_use))

    def _all_have(self, case_ids: Sequence[str], tag: str) -> bool:
        return all((case := self.inspection.written_case(name)) and tag in case.tags for name in case_ids)

    def _tag_advice(self, case_ids: Sequence[str], in_use: Sequence[str], text: str) -> Text:
        if self.on_suite() and self._all_have(case_ids, text.removeprefix("#")):
            return Text("That tag is there already, so Enter takes it off.", "yellow")
        return line(f"In use (↓ picks): {some(in_use, 12)}" if in_use else "A name for what goes wrong.", "dim")

    def _tag(self, suite_id: str, case_ids: Sequence[str], text: str) -> None:
        if tag := text.removeprefix("#"):
            remove = self._all_have(case_ids, tag)
            self.panel.results.tag(suite_id, case_ids, tag, remove=remove)
            which = count(len(case_ids), "case") if case_ids[1:] else case_ids[0]
            self._wrote(f"{'untagged' if remove else 'tagged'} {which} #{tag}", "cyan")

    # Cases

    @key("+", "Add a case", when=Keys.on_suite)
    def add_case(self) -> None:
        self.panel.need_datasets()
        suite = self.panel.results.suite(self.inspection.suite_id)
        selected = suite.dataset.cases.get(self.case_id or "")
        self.panel.open(NewCaseForm(suite, selected, partial(self._append, suite.id)))

    def _append(self, suite_id: str, case_id: str, written: JsonObject) -> None:
        self.panel.results.add_case(suite_id, written)
        self._wrote(f"added {case_id}", reloads=True)
        self.go_home(suite_id, case_id)
        self.panel.tell("The case is added. r tries it.")

    @key("D", "Delete this case", when=lambda keys: keys.on_case() and keys.inspection.written_case(keys.case_id))
    async def delete_case(self) -> None:
        await self._require_seen()
        if case := self.inspection.written_case(self.case_id or ""):
            with_it = f", with its {count(len(case.decisions), 'decision')}" if case.decisions else ""
            about = lines(line(question_line(case)), Text(f"Its line leaves the dataset{with_it}. u undoes.", "dim"))
            delete = partial(self._delete, self.inspection.suite_id, case)
            self.panel.open(Confirm(f"Delete {shorten(case.id, 40)}?", about, "deletes it", delete))

    def _delete(self, suite_id: str, shown: Case) -> None:
        now = self.panel.results.suite(suite_id).dataset.cases.get(shown.id)
        if now is None or (now.input, now.expect, now.decisions) != (shown.input, shown.expect, shown.decisions):
            raise bad(f"Nothing was deleted, as {shown.id} has changed since it was shown")
        self.panel.results.delete_case(suite_id, shown.id)
        self._wrote(f"deleted {shown.id}", "red", reloads=True)
