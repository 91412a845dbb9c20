"""The panel: its first screen, its themes, and the keys that open the help, the menu and the palette."""

from collections.abc import Sequence
from importlib import import_module

from rich.console import Console
from textual.screen import Screen

from punica_evals_tui.display.layout import lines_of
from punica_evals_tui.operations import Workbench
from punica_evals_tui.panel import themes
from punica_evals_tui.panel.actions.editing import EditingKeys
from punica_evals_tui.panel.actions.going import GoingKeys
from punica_evals_tui.panel.actions.running import RunningKeys
from punica_evals_tui.panel.bindings import Group, actions_of, key
from punica_evals_tui.panel.screens.home import HomeScreen

_IN_THE_MENU = (Group.SELECTION, Group.RUN, Group.GO)


class EvalsApp(RunningKeys, EditingKeys, GoingKeys):
    """`also` names JSON suites to show beside the workspace's own."""

    TITLE = "Punica Evals"
    CSS_PATH = "panel.tcss"

    def __init__(self, bench: Workbench, also: Sequence[str] = ()) -> None:
        super().__init__(bench, also)
        self.home = HomeScreen()
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.ansi_theme_dark, self.ansi_theme_light = themes.palette(themes.DARK), themes.palette(themes.LIGHT)
        self.theme = chosen if (chosen := themes.remembered()) in self.available_themes else themes.DARK.name
        self.animation_level = "none"
        self.stylesheet.set_variables(self.get_css_variables())
        self._styled_for = self.theme

    def refresh_css(self, animate: bool = True) -> None:
        """Textual asks for this twice before the first frame, and would parse every stylesheet again each time."""
        if self._styled_for != self.theme:
            self._styled_for = self.theme
            super().refresh_css(animate)

    def get_default_screen(self) -> Screen[None]:
        return self.home

    def on_ready(self) -> None:
        self.facts.get("modules", _import_screens)

    def show_in_tree(self, suite_id: str, case_id: str | None = None) -> None:
        while len(self.screen_stack) > 1:
            self.close()
        self.home.go_to(suite_id, case_id)

    @key("m", "The menu of what is selected", Group.PANEL, "Menu")
    def open_menu(self) -> None:
        from punica_evals_tui.panel.dialogs.choice import Choice, Option

        actions = [action for group in _IN_THE_MENU for action in self.actions() if action.binding.group is group]
        if actions:
            options = [Option(action.key, action.binding.title, action) for action in actions]
            self.open(Choice("", options, at=self.view.menu_place()))

    @key("ctrl+p :", "The palette: find any action, suite, case or run", Group.PANEL, "Palette")
    def open_palette(self) -> None:
        from punica_evals_tui.panel.dialogs.palette import Palette
        from punica_evals_tui.panel.finder import Finder

        self.open(Palette(Finder(self, self.show_in_tree, self._choose_theme)))

    @key("?", "This help", Group.PANEL, "Keys")
    def open_help(self) -> None:
        from punica_evals_tui.panel.dialogs.help import Help

        self.open(Help(list(actions_of(self.view, self)), self.actions()))

    @key("T", "Dark or light", Group.PANEL)
    def flip_theme(self) -> None:
        self._choose_theme(themes.LIGHT.name if self.current_theme.dark else themes.DARK.name)

    def _choose_theme(self, name: str) -> None:
        self.theme = name
        self.changed()
        themes.remember(name)


def _import_screens() -> None:
    """After the first frame, and before they are first opened."""
    from punica_evals_tui.display.rendering import Rendered

    for name in ("screens.awaiting", "screens.answers", "finder", "dialogs.choice", "dialogs.help"):
        import_module(f"{__package__}.{name}")
    list(lines_of(Rendered("```python\nimport this\n```"), Console(), 80))
