"""The panel: its keys, its themes, and the help, the menu and the palette."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module

from textual.screen import Screen

from punica_evals_tui import own_process
from punica_evals_tui.datatypes.events import ignore
from punica_evals_tui.display.text import plain
from punica_evals_tui.operations import Workbench
from punica_evals_tui.panel import themes
from punica_evals_tui.panel.actions.editing import Editing
from punica_evals_tui.panel.actions.going import Going
from punica_evals_tui.panel.actions.reviewing import Reviewing
from punica_evals_tui.panel.actions.running import Running
from punica_evals_tui.panel.dialogs.basic import Choice, Option, Page
from punica_evals_tui.panel.dialogs.help import help_page
from punica_evals_tui.panel.dialogs.palette import Palette
from punica_evals_tui.panel.keys import Group, key
from punica_evals_tui.panel.places.home import Home
from punica_evals_tui.panel.session import Session

_IN_THE_MENU = (Group.SELECTION, Group.RUN, Group.GO)


class EvalsApp(Session):
    """`also` names JSON suites to show beside the workspace's own."""

    TITLE = "Punica Evals"
    CSS_PATH = "panel.tcss"

    def __init__(self, bench: Workbench, also: Sequence[str] = ()) -> None:
        super().__init__(bench, also)
        self.home = Home(self)
        self._run_keys, self._go_keys = Running(self, self.home), Going(self, self.home)
        self.key_owners = [Reviewing(self, self.home), Editing(self, self.home), self._run_keys, self._go_keys, self]
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.ansi_theme_dark, self.ansi_theme_light = themes.palette(themes.DARK), themes.palette(themes.LIGHT)
        self.theme = chosen if (chosen := themes.remembered()) in self.available_themes else themes.DARK.name
        self.animation_level = "none"

    def get_default_screen(self) -> Screen[None]:
        return self.home

    async def on_ready(self) -> None:
        own_process.collect_in_small_steps()
        # The first case that is shown would otherwise wait for this import.
        self.look_up(partial(import_module, "yaml"), ignore)
        if not (self.results.runs or self.has_evals_file):
            await self.act(self.new_suite)

    @key("i", "A new suite", Group.PANEL)
    def new_suite(self) -> None:
        from punica_evals_tui.panel.actions.starting import NewSuiteSteps

        NewSuiteSteps(self._run_keys).ask_what()

    @key("m", "The menu of all that can be done here", Group.PANEL, "Menu")
    def open_menu(self) -> None:
        if actions := [action for action in self.actions() if action.binding.group in _IN_THE_MENU]:
            options = [Option(action.key, action.binding.title, action) for action in actions]
            self.open(Choice("", options, at=self._go_keys.browser.menu_place))

    @key("ctrl+p :", "The palette: find any action, suite, case or run", Group.PANEL)
    def open_palette(self) -> None:
        self.open(Palette(self.actions(), self._go_keys.go_home, self._go_keys.list_cases, self._choose_theme))

    @key("?", "This help", Group.PANEL, "Keys")
    def open_help(self) -> None:
        self.open(Page("The keys that apply here", partial(help_page, self.actions())))

    @key("", "Dark or light", Group.PANEL)
    def flip_theme(self) -> None:
        self._choose_theme(themes.LIGHT.name if self.current_theme.dark else themes.DARK.name)

    def _choose_theme(self, name: str) -> None:
        self.theme = name
        self.changed()
        themes.remember(name)

    @key("q ctrl+q", "Quit", Group.PANEL)
    def leave(self) -> None:
        said = None
        if (job := self.runs.active) and job.order.stores_a_run:
            command = f"punica-evals resume {job.run_id or ''}".strip()
            said = f"The run was stopped, and its answers are kept. To finish it, press s in the panel, or:\n{command}"
        self.exit(message=plain(said) if said else None)

    @key("ctrl+c", "Say how to quit", Group.PANEL)
    def explain_quitting(self) -> None:
        if self.top.IS_DIALOG:
            self.close()
        self.tell("Press q to quit. x stops the run." if self.runs.active else "Press q to quit.")
