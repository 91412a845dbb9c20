"""A suite's figures as tables: its metrics, further thresholds, pass^k, categories, and engines' own tables."""

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.jsontext import Json, as_text, is_number
from punica_evals_tui.datatypes.results import Metric, SuiteResult, Table
from punica_evals_tui.display import figures
from punica_evals_tui.display.figures import NONE, number
from punica_evals_tui.display.tables import LISTED, Cell, Grid
from punica_evals_tui.display.text import line

SHOWN = 12
# The title of the column that draws the interval.
BAR = " "
_TABLE_ROWS = 100
_TRIES_SHOWN = (1, 2, 3, 4, 5, 10, 20, 50, 100)


def needs_attention(metric: Metric) -> bool:
    return metric.met is False or metric.change == "worse"


def _headline_metrics(result: SuiteResult) -> set[str]:
    """Each engine's first score and the first figure of its summary, and the share of calls that answered."""
    return set({(m.engine, m.summary): name for name, m in reversed(result.metrics.items())}.values())


def by_importance(result: SuiteResult) -> list[str]:
    """Metrics that miss a threshold, those that got worse, each engine's first, the gated, then the lowest means."""
    headline = _headline_metrics(result)

    def rank(name: str) -> tuple[bool, bool, bool, bool, float]:
        m = result.metrics[name]
        mean = m.mean if m.mean is not None and 0 <= m.mean <= 1 and not m.lower_is_better else 1
        return m.met is not False, m.change != "worse", name not in headline, not m.gated, mean

    return sorted(result.metrics, key=rank)


def shown_metrics(result: SuiteResult, most: int | None = SHOWN) -> list[str]:
    """A few metrics keep their order. Of many, the important ones come first, and none that fails is left out."""
    if len(result.metrics) <= (most or SHOWN):
        return list(result.metrics)
    if most is None:
        return by_importance(result)
    imperfect = {name: m for name, m in result.metrics.items() if needs_attention(m) or m.mean != 1 or m.delta}
    # An engine whose scores are all perfect still gets one row.
    engines = {metric.engine for metric in imperfect.values()}
    wanted = imperfect.keys() | {
        name for name in _headline_metrics(result) if result.metrics[name].engine not in engines
    }
    failing = sum(map(needs_attention, imperfect.values()))
    ordered = sorted(by_importance(result), key=lambda name: name not in imperfect)
    return [name for name in ordered if name in wanted][: max(most, failing)]


def left_out(result: SuiteResult, shown: list[str]) -> str | None:
    """What the metrics that are not shown amount to."""
    if not (hidden := [metric for name, metric in result.metrics.items() if name not in shown]):
        return None
    means = sorted(metric.mean for metric in hidden if metric.mean is not None)
    span = " to ".join(dict.fromkeys(map(number, means[:1] + means[-1:])))
    return f"and {count(len(hidden), 'more metric')}{f' at {span}' if span else ''}, none missed or worse"


def change_cell(metric: Metric) -> Text:
    return Text(metric.change or NONE, figures.CHANGE_STYLES.get(metric.change or "", "dim"))


def mean_cell(metric: Metric) -> Text:
    return Text.assemble((number(metric.mean), "bold"), (" partial" if metric.partial else "", "yellow"))


def _outcome(bound: str, met: bool | None) -> Text:
    word, colour = {True: ("met", "green"), False: ("MISSED", "red"), None: ("skipped", "dim")}[met]
    return Text(f"{bound} {word}", colour)


def gate_cell(metric: Metric) -> Text:
    """The threshold on the suite's mean. `metric.met` also covers the further ones, which have rows of their own."""
    if (bound := metric.threshold) is None:
        return Text(NONE, "dim")
    met = bool(metric.met)
    if metric.checks and metric.mean is not None:
        regressed = bound.no_regression and (metric.change == "worse" or metric.too_few_pairs)
        met = bound.admits(metric.mean) and not regressed
    return _outcome(figures.threshold(bound), met)


def metric_grid(result: SuiteResult, names: list[str]) -> Grid:
    header = ["metric", "mean", "95% interval", BAR, "threshold", "baseline", "delta", "change"]
    rows: list[list[Cell]] = [
        [
            *(name, mean_cell(m), figures.interval(m), figures.interval_bar(m, 21), gate_cell(m)),
            *(number(m.baseline), number(m.delta, signed=True), change_cell(m)),
            *(f"{m.n:,}", number(m.p50), number(m.p95), number(m.pass_rate), number(m.variance)),
        ]
        for name in names
        for m in [result.metrics[name]]
    ]
    grid = Grid([*header, "n", "p50", "p95", "pass rate", "variance"], rows)
    return grid if result.baseline_run_id else grid.without("baseline", "delta", "change")


def check_grid(result: SuiteResult, names: list[str] | None = None) -> Grid:
    """The thresholds on a category, or on another figure than the mean. Missed ones come first."""
    checks = [(name, check) for name in names or result.metrics for check in result.metrics[name].checks]
    rows: list[list[Cell]] = [
        [name, number(c.value), _outcome(figures.threshold(c.threshold), c.met)]
        for name, c in sorted(checks, key=lambda named: named[1].met is not False)
    ]
    return Grid(["metric", "value", "further threshold"], rows)


def reliability_grid(result: SuiteResult) -> Grid:
    """pass^k and pass@k, of each engine's first metric and of those with a threshold on either."""
    having = {name: m for name, m in result.metrics.items() if m.engine and m.pass_all and len(m.pass_all) > 1}
    first_of = {metric.engine: name for name, metric in reversed(having.items())}
    most = max((len(metric.pass_all or ()) for metric in having.values()), default=0)
    tries = [k for k in _TRIES_SHOWN if k < most] + [most]
    rows: list[list[Cell]] = [
        [name, title, *(number(values[k - 1] if k <= len(values) else None) for k in tries)]
        for name, m in having.items()
        if first_of[m.engine] == name or any(c.threshold.figure in ("passAll", "passAny") for c in m.checks)
        for title, values in (("pass^k, all pass", m.pass_all or []), ("pass@k, any passes", m.pass_any or []))
    ]
    return Grid(["metric", "of k samples", *(f"k={k}" for k in tries)], rows)


def category_grid(result: SuiteResult) -> Grid:
    if set(result.categories) <= {"general"}:
        return Grid([], [])
    scored = [name for name in shown_metrics(result) if (m := result.metrics[name]).engine and not m.summary]
    names = [name for name in scored if result.metrics[name].gated][:5] or scored[:3] or list(result.metrics)
    rows = [
        [category, f"{result.category_cases.get(category, 0):,}", *(number(means.get(name)) for name in names)]
        for category, means in result.categories.items()
    ]
    return Grid(["category", "cases", *names], rows).first(_TABLE_ROWS)


def _value(cell: Json) -> Json:
    return cell["value"] if isinstance(cell, dict) and "value" in cell else cell


def summary_cell(cell: Json) -> Text:
    """A cell of an engine's table: a value, or {value, key}."""
    if is_number(value := _value(cell)):
        return Text(f"{int(value):,}" if value == int(value) else number(value), "" if value else "dim")
    return line(NONE if value is None else as_text(value))


def summary_grid(table: Table) -> Grid:
    """An engine's own table. Short rows are filled up."""
    across = max(map(len, [table.columns, *table.rows]))

    def cells(row: list[Json]) -> list[Text]:
        return [*map(summary_cell, row), *(Text() for _ in range(across - len(row)))]

    return Grid([cell.plain for cell in cells(table.columns)], list(map(cells, table.rows)))


def largest_cells(table: Table) -> list[tuple[int, int]]:
    """The row and column of each cell that counts samples. Those whose row and column differ in name come first."""
    ranked = [
        (row[0] == title, -value, at, column)
        for at, row in enumerate(table.rows)
        for column, (title, cell) in enumerate(zip(table.columns, row, strict=False))
        if isinstance(cell, dict) and "key" in cell and is_number(value := _value(cell)) and value
    ]
    return [(at, column) for _, _, at, column in sorted(ranked)]


def fitted_summary(table: Table, width: int) -> Grid:
    """A table that is too large to read becomes a list of its largest cells."""
    if len(table.columns) * 3 <= width and len(table.rows) <= _TABLE_ROWS:
        whole = summary_grid(table)
        if whole.width <= width:
            return whole
    if not (largest := largest_cells(table)):
        return summary_grid(table).first(_TABLE_ROWS)
    cells = ((table.rows[at][0], table.columns[column], table.rows[at][column]) for at, column in largest)
    rows = [list(map(summary_cell, found)) for found in cells]
    return Grid([summary_cell(table.columns[0]).plain, "column", "value"], rows).first(LISTED)
