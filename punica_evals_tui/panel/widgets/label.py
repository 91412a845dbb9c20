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
            self.text = text
            self.update(text, layout=not self._one_line)
            self.display = bool(text)
