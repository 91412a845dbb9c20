"""What every full screen has: the top bar, the place for problems, the footer and the row menu."""

from typing import TYPE_CHECKING, ClassVar, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Offset
from textual.screen import Screen
from textual.widgets import Footer

from punica_evals_tui.contracts.errors import Place
from punica_evals_tui.display.text import lines, plain
from punica_evals_tui.panel.screens.menu import Menu, MenuItem
from punica_evals_tui.panel.widgets.label import Label
from punica_evals_tui.panel.widgets.row_list import RowList
from punica_evals_tui.panel.widgets.top_bar import TopBar

if TYPE_CHECKING:
    from punica_evals_tui.panel.app import EvalsApp

_PROBLEMS_SHOWN = 3


class PanelScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "menu", show=False),
        Binding("e", "edit", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._bar, self._problems = TopBar(), Label(id="problems")

    @property
    def panel(self) -> "EvalsApp":
        return cast("EvalsApp", self.app)

    def compose(self) -> ComposeResult:
        yield from (self._bar, self._problems)
        yield from self.body()
        yield Footer(compact=True, show_command_palette=False)

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def place(self) -> str:
        """For the top bar."""
        raise NotImplementedError

    def draw(self) -> None:
        """Bring the body up to date with the board."""

    def menu_items(self) -> list[MenuItem]:
        return []

    def edit_place(self) -> Place | None:
        return None

    def redraw(self) -> None:
        panel = self.panel
        self.draw()
        self._bar.show(self.place(), panel.board.awaiting_count, panel.active is not None)
        shown = [plain(f"✗ {problem}") for problem in panel.problems[:_PROBLEMS_SHOWN]]
        if shown:
            more = len(panel.problems) - len(shown)
            hints = [
                f"{more} more: see `punica-evals check`." if more else "",
                "Press e to open it." if panel.problems[0].place else "",
                "Showing the last good state." if panel.board.problems and panel.board.suites else "",
            ]
            shown.append(Text(" ".join(filter(None, hints)), "italic"))
        self._problems.show(lines(*filter(None, shown)))

    def on_screen_resume(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    def on_row_list_menu_asked(self, event: RowList.MenuAsked) -> None:
        self._open_menu(event.at)

    def action_menu(self) -> None:
        if isinstance(rows := self.focused, RowList) and rows.items:
            self._open_menu(rows.region.offset + Offset(6, rows.cursor - rows.scroll_offset.y))

    def _open_menu(self, at: Offset) -> None:
        async def chosen(action: str | None) -> None:
            if action:
                await self.run_action(action)

        if items := self.menu_items():
            self.app.push_screen(Menu(items, at), chosen)

    def action_edit(self) -> None:
        broken = next((problem.place for problem in self.panel.problems if problem.place), None)
        if place := broken or self.edit_place():
            self.panel.edit(place)
