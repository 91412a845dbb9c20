"""A suite's figures as tables: its metrics, further thresholds, pass^k, categories, and engines' own tables."""

from collections.abc import Callable

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import as_text, is_number
from punica_evals_tui.datatypes.metrics import Metric, ThresholdCheck
from punica_evals_tui.datatypes.results import SuiteResult, Table
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.figures import NONE, number
from punica_evals_tui.display.tables import LISTED, Cell, Grid
from punica_evals_tui.display.text import line
from punica_evals_tui.operations.cases import REFERENCE

SHOWN = 12
# The title of the column that draws the interval.
BAR = " "
DELTA_INTERVAL = "delta's interval"
# Only a terminal with room to spare shows these.
FINE_COLUMNS = ("variance", "pass rate", "p95", "p50")
SPARE_COLUMNS = (*FINE_COLUMNS, "n", BAR, DELTA_INTERVAL, "baseline", "95% interval", "paired")
TABLE_ROWS = 100
_CATEGORY_METRICS = 3
# A mean leaves failed calls out, and the gate counts each as a wrong answer.
_WORST = "with failed calls"
_TRIES_SHOWN = (1, 2, 3, 4, 5, 10, 20, 50, 100)


def needs_attention(metric: Metric) -> bool:
    return metric.met is False or metric.change == "worse"


def _headline_metrics(result: SuiteResult) -> set[str]:
    """Each check's first score and the first figure of its summary, and the share of calls that answered."""
    first: dict[tuple[str | None, bool], str] = {}
    for name, metric in result.metrics.items():
        first.setdefault((metric.engine, metric.summary), name)
    return set(first.values())


def by_importance(result: SuiteResult) -> list[str]:
    """Metrics that miss a threshold, those that got worse, each check's first, the gated, then the lowest means."""
    headline = _headline_metrics(result)

    def importance(name: str) -> tuple[bool, bool, bool, bool, float]:
        m = result.metrics[name]
        room_to_improve = 1 - m.mean if m.mean is not None and 0 <= m.mean <= 1 and not m.lower_is_better else 0
        return m.met is False, m.change == "worse", name in headline, m.gated, room_to_improve

    return sorted(result.metrics, key=importance, reverse=True)


def shown_metrics(result: SuiteResult, most: int | None = SHOWN) -> list[str]:
    """A few metrics keep their order. Of many, the important ones come first, and none that fails is left out."""
    if len(result.metrics) <= (most or SHOWN):
        return list(result.metrics)
    ordered, metrics = by_importance(result), result.metrics
    if most is None:
        return ordered
    imperfect = [name for name in ordered if needs_attention(m := metrics[name]) or m.mean != 1 or m.delta]
    # A check whose scores are all perfect still gets one row.
    shown_checks, headline = {metrics[name].engine for name in imperfect}, _headline_metrics(result)
    perfect = [name for name in ordered if name in headline and metrics[name].engine not in shown_checks]
    failing = sum(needs_attention(metrics[name]) for name in imperfect)
    return [*imperfect, *perfect][: max(most, failing)]


def left_out(result: SuiteResult, shown: list[str]) -> str | None:
    """What the metrics that are not shown amount to."""
    if not (hidden := [result.metrics[name] for name in result.metrics.keys() - shown]):
        return None
    means = [metric.mean for metric in hidden if metric.mean is not None]
    span = ""
    if means:
        span = f" at {number(means[0])}" if len(set(means)) == 1 else f" at {figures.span((min(means), max(means)))}"
    return f"and {count(len(hidden), 'more metric')}{span}, none missed or worse"


def change_cell(metric: Metric) -> Text:
    return Text(figures.change_word(metric), figures.CHANGE_STYLES.get(metric.change or "", "dim"))


def mean_cell(metric: Metric) -> Text:
    return Text.assemble((number(metric.mean), "bold"), (" so far" if metric.partial else "", "yellow"))


def _check_cell(check: ThresholdCheck) -> Text:
    word, colour = {True: ("met", "green"), False: ("missed", "red"), None: ("skipped", "dim")}[check.met]
    return line(f"{word}: {figures.threshold(check.threshold)}", colour)


def gate_cell(metric: Metric) -> Text:
    """The threshold on the suite's mean. The further ones have rows of their own."""
    return _check_cell(check) if (check := metric.check_of_mean) else Text(NONE, "dim")


def _grid(result: SuiteResult, names: list[str], columns: dict[str, Callable[[Metric], Cell]]) -> Grid:
    rows = [[name, *(cell(result.metrics[name]) for cell in columns.values())] for name in names]
    return Grid(["metric", *columns], rows)


_DIFFERENCE: dict[str, Callable[[Metric], Cell]] = {
    "delta": lambda metric: number(metric.delta, signed=True),
    DELTA_INTERVAL: lambda metric: figures.span(metric.delta_interval, signed=True),
    "change": change_cell,
}


def metric_grid(result: SuiteResult, names: list[str]) -> Grid:
    columns: dict[str, Callable[[Metric], Cell]] = {
        "mean": mean_cell,
        _WORST: lambda metric: number(metric.worst if metric.failed_calls else None),
        "95% interval": figures.interval,
        BAR: lambda metric: figures.interval_bar(metric, 21),
        "threshold": gate_cell,
        "baseline": lambda metric: number(metric.baseline),
        **_DIFFERENCE,
        "n": lambda metric: f"{metric.n:,}",
        "p50": lambda metric: number(metric.p50),
        "p95": lambda metric: number(metric.p95),
        "pass rate": lambda metric: number(metric.pass_rate),
        "variance": lambda metric: number(metric.variance),
    }
    return _grid(result, names, columns).without_empty(_WORST, "baseline", *_DIFFERENCE)


def compared_grid(result: SuiteResult, names: list[str]) -> Grid:
    """`result` is run B's, measured against run A."""
    columns: dict[str, Callable[[Metric], Cell]] = {
        "A": lambda metric: number(metric.baseline),
        "B": mean_cell,
        BAR: lambda metric: figures.interval_bar(metric, 21),
        **_DIFFERENCE,
        "paired": lambda metric: f"{metric.paired:,}",
    }
    return _grid(result, names, columns)


def check_grid(result: SuiteResult, names: list[str] | None = None) -> Grid:
    """The thresholds on a category, or on another figure than the mean. Missed ones come first."""
    missed: list[list[Cell]] = []
    others: list[list[Cell]] = []
    for name in names or result.metrics:
        for check in result.metrics[name].checks:
            worst = number(check.worst) if check.failed_calls else NONE
            (missed if check.met is False else others).append([name, number(check.value), worst, _check_cell(check)])
    grid = Grid(["metric", "value", _WORST, "further threshold"], [*missed, *others])
    return grid.without_empty(_WORST)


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


def reference_name(result: SuiteResult) -> str:
    """With its model, where a variant has another."""
    model = findings.model_of(result)
    differs = any(findings.model_of(variant) != model for variant in result.variants)
    return f"{REFERENCE} ({model})" if model and differs else REFERENCE


def _category_cell(result: SuiteResult, category: str, name: str) -> Text:
    mean = Text(number(result.categories.get(category, {}).get(name)))
    moved = result.category_changes.get(category, {}).get(name)
    if moved is None or moved.change not in ("worse", "better"):
        return mean
    return mean + line(f" {moved.change} by {number(abs(moved.delta))}", figures.CHANGE_STYLES[moved.change])


def _category_metrics(result: SuiteResult) -> list[str]:
    """The gated ones, else each check's first, and any in which a category got worse. Repeats are left out."""
    sides = (result, *result.variants)
    scored = [name for name in shown_metrics(result) if (m := result.metrics[name]).engine and not m.summary]
    headline = _headline_metrics(result)
    names = [name for name in scored if result.metrics[name].gated] or [name for name in scored if name in headline]
    moves = (move for side in sides for by_metric in side.category_changes.values() for move in by_metric.items())
    worse = [name for name, moved in moves if moved.change == "worse"]
    distinct: dict[tuple[float | None, ...], str] = {}
    for name in [*(name for name in names if name in worse), *worse, *(names or result.metrics)]:
        distinct.setdefault(tuple(means.get(name) for side in sides for means in side.categories.values()), name)
    return list(distinct.values())[:_CATEGORY_METRICS]


def category_grids(result: SuiteResult, before: str = "baseline", now: str = "this run") -> list[Grid]:
    """A table for each metric, with a named column for each side. Categories that got worse come first."""
    if set(result.categories) <= {"general"}:
        return []
    sides = (result, *result.variants)
    titles = [before, reference_name(result) if result.variants else now, *(variant.id for variant in result.variants)]
    grids = []
    for name in _category_metrics(result):
        worse: list[list[Cell]] = []
        others: list[list[Cell]] = []
        for category in result.categories:
            moves = [side.category_changes.get(category, {}).get(name) for side in sides]
            row: list[Cell] = [category, f"{result.category_cases.get(category, 0):,}"]
            row.append(number(moves[0].before if moves[0] else None))
            row += [_category_cell(side, category, name) for side in sides]
            (worse if any(move and move.change == "worse" for move in moves) else others).append(row)
        grids.append(Grid([name, "cases", *titles], [*worse, *others]).without_empty(before).first(TABLE_ROWS))
    return grids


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
    if len(table.columns) * 3 <= width and len(table.rows) <= TABLE_ROWS:
        whole = summary_grid(table)
        if whole.width <= width:
            return whole
    if not (largest := largest_cells(table)):
        return summary_grid(table).first(TABLE_ROWS)
    cells = ((table.rows[at][0], table.columns[column], table.rows[at][column]) for at, column in largest)
    rows = [list(map(summary_cell, found)) for found in cells]
    return Grid([summary_cell(table.columns[0]).plain, "column", "value"], rows).first(LISTED)
