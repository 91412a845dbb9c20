from rich.text import Text
from textual.widget import Widget

from punica_evals_tui.display.text import line


class TopBar(Widget):
    """Where one is, and how many rows await a person: always in view."""

    _shown = ("", 0, False)

    def show(self, place: str, awaiting: int, running: bool) -> None:
        if self._shown != (place, awaiting, running):
            self._shown = place, awaiting, running
            self.refresh()

    def render(self) -> Text:
        place, awaiting, running = self._shown
        right = Text.assemble(
            ("running   " if running else "", "blue"),
            (f"Awaiting a person: {awaiting:,}", "bold yellow" if awaiting else "dim"),
        )
        left = Text.assemble(("Punica Evals", "bold magenta"), "  ", line(place))
        left.truncate(max(self.size.width - right.cell_len - 1, 1), overflow="ellipsis", pad=True)
        return Text.assemble(left, " ", right)
