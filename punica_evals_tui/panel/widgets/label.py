from rich.cells import cell_len
from rich.text import Text
from textual.widgets import Static


class Label(Static):
    """Takes only `Text`, never markup. Hides when empty, and redraws only on a real change."""

    def __init__(self, *, id: str, one_line: bool = False) -> None:
        super().__init__("", id=id, markup=False, classes="one-line" if one_line else "")
        self.text = Text()
        self._one_line = one_line
        self.display = False

    def show(self, text: Text | None) -> None:
        text = text or Text()
        if (text, text.style) != (self.text, self.text.style):
            same_height = self._one_line or self._rows_of(text) == self.size.height
            self.text = text
            self.update(text, layout=not same_height)
            self.display = bool(text)

    def _rows_of(self, text: Text) -> int | None:
        """None where a line would wrap."""
        rows = text.plain.split("\n")
        return len(rows) if all(cell_len(row) <= self.size.width for row in rows) else None
