"""`o`: a run's options, with its number of calls and its cost beforehand."""

from collections.abc import Callable, Sequence
from functools import partial

from rich.text import Text

from punica_evals_tui.datatypes.errors import bad, count
from punica_evals_tui.datatypes.runs import RunOptions, checked_options
from punica_evals_tui.display import figures
from punica_evals_tui.display.text import lines, plain, shorten
from punica_evals_tui.operations.results import Suite
from punica_evals_tui.operations.worker import Ended, Forecast, Order
from punica_evals_tui.panel.dialogs.form import Form, Switch
from punica_evals_tui.panel.run_queue import Job
from punica_evals_tui.panel.session import Session
from punica_evals_tui.panel.widgets.parts import Field


class RunOptionsForm(Form):
    """`cases` are those that are selected, which a switch limits the run to."""

    def __init__(self, panel: Session, suite: Suite, cases: Sequence[str], start: Callable[..., None]) -> None:
        self._suite, self._cases, self._start = suite, tuple(cases), start
        self._counting: RunOptions | None = None
        self._counted: Ended | None = None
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
        switches = [*self._variants.values(), *self._profiles.values()]
        if cases:
            switches.append(self._selected)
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

    def outcome(self) -> Text:
        options = self._options().model_copy(update={"label": None})
        if options != self._counting:
            self._counting, self._counted = options, None
            order = Order("check", [self._suite.source], options)
            self.panel.counting.waiting.clear()
            self.panel.counting.add(Job(order, then=partial(self._take_count, options)))
        if (counted := self._counted) is None:
            return Text("Counting…", "dim")
        if counted.forecast is None:
            return plain("\n".join(map(str, counted.problems[:1])), "red")
        if not counted.forecast.cases:
            return Text("No case failed in the last whole run, so nothing would run.", "yellow")
        kind = "A trial: the suite keeps its verdict and its baseline." if options.partial else "A whole run."
        return lines(forecast_text(counted.forecast, at_most=options.stop_early), Text(kind, "dim"))

    def _take_count(self, options: RunOptions, ended: Ended) -> None:
        if options == self._counting:
            self._counted = ended

    def submit(self) -> None:
        # One who has seen the cost here is not asked again.
        self._start(self._options(), agreed=self._counted is not None)
        self.panel.close()


def _ticked(switches: dict[str, Switch]) -> tuple[str, ...]:
    return tuple(name for name, switch in switches.items() if switch.on)


def forecast_text(forecast: Forecast, *, at_most: bool) -> Text:
    cost = "cost unknown" if forecast.cost_usd is None else f"about {figures.money(forecast.cost_usd)}"
    size = [count(forecast.cases, "case")]
    if forecast.reused:
        size.append(f"{count(forecast.reused, 'answer')} reused")
    if forecast.check_calls:
        size.append(f"{forecast.check_calls:,} of the calls by checks")
    calls = ("At most " if at_most else "") + count(forecast.calls + forecast.check_calls, "call")
    return Text.assemble((f"{calls}, {cost}", "bold"), (f"  {', '.join(size)}", "dim"))
