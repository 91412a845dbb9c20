"""`o`: a run's options, with its number of calls and its cost beforehand."""

from collections.abc import Callable, Sequence
from functools import partial

from rich.text import Text

from punica_evals_tui.datatypes.errors import BadInput, bad, count
from punica_evals_tui.datatypes.runs import RunOptions, checked_options
from punica_evals_tui.display import figures
from punica_evals_tui.display.text import lines, plain, shorten
from punica_evals_tui.operations.orders import Ended
from punica_evals_tui.operations.results import Suite
from punica_evals_tui.panel.dialogs.form import Form, Switch
from punica_evals_tui.panel.shell import Shell
from punica_evals_tui.panel.widgets.field import Field


class RunOptionsForm(Form):
    """`cases` are those that are selected, which a switch limits the run to."""

    def __init__(self, panel: Shell, suite: Suite, cases: Sequence[str], start: Callable[[RunOptions], None]) -> None:
        self._panel, self._suite, self._cases, self._start = panel, suite, tuple(cases), start
        self._counted: RunOptions | None = None
        self._samples = Field(placeholder=f"{suite.config.samples} for each case")
        self._model = Field(placeholder="the suite's own; or a profile, or a model's name")
        self._others = Field(placeholder="other models to compare it with, between commas")
        self._label = Field(placeholder="a name for this run")
        self._variants = {variant.id: Switch(f"Variant {variant.id}") for variant in suite.config.variants}
        profiles = panel.results.workspace.profiles
        others = [
            p for p in profiles.all if p is not profiles.default and suite.config.target.kind == "instructionClass"
        ]
        self._profiles = {other.id: Switch(f"Against {other.id}", other.model or "") for other in others}
        self._selected = Switch(
            f"Only {shorten(cases[0], 30) if len(cases) == 1 else count(len(cases), 'listed case')}"
        )
        self._failed = Switch("Only the failed and regressed cases")
        self._reuse = Switch("Reuse", "the last whole run's answers, where nothing changed")
        self._stop_early = Switch("Stop early", "once the suite is sure to fail")
        switches = [*self._variants.values(), *self._profiles.values(), *[self._selected] * bool(cases)]
        fields = {"Samples": self._samples, "Model": self._model, "Against": self._others, "Label": self._label}
        super().__init__(f"Run {suite.id}", "runs", fields, [*switches, self._failed, self._reuse, self._stop_early])

    def _options(self) -> RunOptions:
        if self._samples.text and not self._samples.text.isdecimal():
            raise bad("Samples must be a whole number")
        typed = (name.strip() for name in self._others.text.split(","))
        return checked_options(
            samples=int(self._samples.text[:9]) if self._samples.text else None,
            model=self._model.text or None,
            against=tuple(dict.fromkeys([*_ticked(self._profiles), *filter(None, typed)])),
            variants=_ticked(self._variants),
            cases=self._cases if self._selected.on else (),
            failed=self._failed.on,
            reuse=self._reuse.on,
            stop_early=self._stop_early.on,
            label=self._label.text or None,
        )

    def redraw(self) -> None:
        super().redraw()
        try:
            options = self._options().model_copy(update={"label": None})
        except BadInput as error:
            self.outcome.show(plain(str(error), "red"))
            return
        if options != self._counted:
            self._counted = options
            self._panel.facts.outdate("forecast")
        found = self._panel.facts.get("forecast", partial(self._forecast, options))
        is_current = found is not None and found[:2] == (self, options)
        self.outcome.show(self.refusal or (found[2] if found and is_current else Text("Counting…", "dim")))

    def _forecast(self, options: RunOptions) -> tuple["RunOptionsForm", RunOptions, Text]:
        return self, options, _describe(self._panel.runs.check(self._suite.source, options), options)

    def submit(self) -> None:
        self._start(self._options())
        self.loop.close()


def _ticked(switches: dict[str, Switch]) -> tuple[str, ...]:
    return tuple(name for name, switch in switches.items() if switch.on)


def _describe(checked: Ended, options: RunOptions) -> Text:
    if checked.problems:
        return plain(str(checked.problems[0]), "red")
    if not checked.forecasts:
        return Text("No case failed in the last whole run, so nothing would run.", "yellow")
    estimate = checked.forecasts[0]
    cost = "cost unknown" if estimate.cost_usd is None else f"about {figures.money(estimate.cost_usd)}"
    size = f"{count(estimate.cases, 'case')} x {estimate.samples}"
    size += f" x {estimate.targets} targets" * (estimate.targets > 1)
    size += f", {estimate.reused:,} reused" * bool(estimate.reused)
    size += f", and {count(estimate.engine_model_calls, 'call')} by engines" * bool(estimate.engine_model_calls)
    kind = "A trial: the suite keeps its verdict and its baseline." if options.partial else "A whole run."
    calls = ("at most " if options.stop_early else "") + count(estimate.calls, "call")
    return lines(Text.assemble((f"{calls}, {cost}", "bold"), (f"  {size}", "dim")), Text(kind, "dim"))
