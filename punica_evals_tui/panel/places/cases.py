"""The one list of cases. What regressed, a kind of failure or two compared runs are all this list, with a filter."""

from rich.text import Text
from textual.widget import Widget

from punica_evals_tui.display.text import line, shorten
from punica_evals_tui.panel.browser import Browser
from punica_evals_tui.panel.listings import Awaiting, Listing
from punica_evals_tui.panel.pages.runs import run_name
from punica_evals_tui.panel.places.place import Place
from punica_evals_tui.panel.places.reader import Reader


class Cases(Place):
    """It lists a run's cases, or the answers that await a person."""

    FOOTER = "r enter y n c # escape ?"

    def __init__(self, listing: Listing, filter_text: str = "") -> None:
        super().__init__(listing.panel)
        self.browser = Browser(listing, self.row_clicked, filter_text)
        self.pane, self.find = self.browser.pane, self.browser.find

    @property
    def cursor(self) -> Widget:
        return self.find.field if self.find.typing else self.browser.rows

    def move(self, lines: int) -> None:
        self.browser.rows.move(lines)

    def heading(self) -> Text:
        inspection = self.browser.inspection
        state = inspection.state if inspection else None
        suite = f"{shorten(inspection.suite_id, self.app.size.width // 5)} › " if inspection else ""
        what = "awaiting" if isinstance(self.browser.listing, Awaiting) else "cases"
        run = line(run_name(state), "blue" if state.header.options.partial else "dim") if state else ""
        return Text.assemble((suite, "bold magenta"), what, "  ", run)

    def draw(self) -> None:
        # The list never shrinks, so that the detail holds still.
        rows = min(self.browser.most_rows or 1, max(self.app.size.height // 4, 2))
        self.browser.draw(self.case_detail, rows)

    def open_row(self) -> None:
        self.panel.open(Reader(self.browser))
