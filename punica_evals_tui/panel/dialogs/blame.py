"""`B`: the changes since the baseline, with the cases that each one broke. `X` takes one back."""

import difflib
from collections.abc import Callable
from functools import partial

from rich.text import Text

from punica_evals_tui.datatypes.blame import Blame, BlamedChange
from punica_evals_tui.datatypes.errors import bad, count
from punica_evals_tui.display.blame import change_lines
from punica_evals_tui.display.text import fitted, line, lines, plain
from punica_evals_tui.operations.filters import Field, Term
from punica_evals_tui.operations.undoing import FileEdit, write_all
from punica_evals_tui.panel.dialogs.basic import Confirm, Dialog
from punica_evals_tui.panel.keys import key
from punica_evals_tui.panel.widgets.choices import Options
from punica_evals_tui.panel.widgets.parts import Label

_DIFF_WIDTH = 72


class BlamedChanges(Dialog):
    """The guilty changes come first. `show` opens the list of cases with the terms that it is given."""

    def __init__(self, blame: Blame, show: Callable[[str], None]) -> None:
        super().__init__(f"What broke {blame.suite}?", "Enter lists its cases · X reverts it · Esc closes")
        self._blame, self._show = blame, show
        self._changes = sorted(blame.changes, key=lambda change: (-len(change.broke), not change.suspect))
        self._list = Options([], lambda: None)
        stopped = f" It stopped early, as {blame.stopped_because}." if blame.stopped_because else ""
        bisect = plain(f"To find the commit: {blame.bisect}") if blame.bisect else None
        finding = lines(plain(f"{blame.reason} ({count(blame.calls, 'call')}){stopped}"), bisect)
        self.hold(Label(finding, id="finding"), self._list, cursor=self._list)

    def on_mount(self) -> None:
        self._list_changes()

    def _is_reverted(self, change: BlamedChange) -> bool:
        return any(write.reverts is change for write in self.panel.writes)

    def _still_guilty(self) -> list[int]:
        return [at for at, change in enumerate(self._changes) if change.broke and not self._is_reverted(change)]

    def _list_changes(self) -> None:
        self._list.show([self._entry(change) for change in self._changes], min(self._still_guilty(), default=0))

    def _entry(self, change: BlamedChange) -> Text:
        place = line(change.field if change.line is None else f"{change.field}, line {change.line}", "bold")
        if self._is_reverted(change):
            said = Text("reverted", "bold green")
        elif change.broke:
            said = Text(f"broke {count(len(change.broke), 'case')}", "bold red")
        elif change.suspect or not change.can_undo:
            said = Text("a suspect" if change.suspect else "not tried, as it can't be undone", "yellow")
        else:
            said = Text("no case is blamed on it", "dim")
        return lines(place + "  " + said, *change_lines(change).split()[:4])

    @property
    def _selected(self) -> BlamedChange:
        if self._list.highlighted is None:
            raise bad("Nothing has changed since the baseline")
        return self._changes[self._list.highlighted]

    @key("enter", "List the cases that it broke")
    def open_cases(self) -> None:
        if not self._selected.broke:
            raise bad("No case is known to be broken by this change")
        self._list_cases([self._selected])

    def _list_cases(self, changes: list[BlamedChange]) -> None:
        case_ids = dict.fromkeys(case_id for change in changes for case_id in change.broke)
        self._show(str(Term(Field.ID, ",".join(case_ids))))

    @key("X", "Revert it")
    def ask_to_revert(self) -> None:
        from punica_evals_tui.operations.editing import revert_edit

        if self._is_reverted(self._selected):
            raise bad("That change is reverted already")
        edit = revert_edit(self.panel.results.bench, self._blame, self._selected)
        revert = partial(self._revert, self._selected, edit)
        self.panel.open(Confirm(f"Make this edit in {edit.file.path.name}?", _diff(edit), "makes it", revert))

    def _revert(self, change: BlamedChange, edit: FileEdit) -> None:
        write_all(self.panel.results.root, [edit])
        self.panel.wrote_files(f"reverted {change.field}", [edit], change)
        if change.broke and not self._still_guilty():
            self._list_cases(self._changes)
            self.panel.tell("Reverted. These are the cases that broke: R tries them again. u undoes the edit.")
        else:
            self._list_changes()


def _diff(edit: FileEdit) -> Text:
    before, after = (edit.file.decode(data or b"").splitlines() for data in (edit.before, edit.after))
    rows = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]  # without the heading
    styles = {"-": "red", "+": "green"}
    shown = (plain(row, styles[row[0]]) if row[0] in styles else fitted(line(row, "dim"), _DIFF_WIDTH) for row in rows)
    return lines(line(edit.file.name, "bold"), *shown)
