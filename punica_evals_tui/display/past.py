"""Past runs: their history, two side by side, and engines against people."""

from collections.abc import Sequence

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display import figures, findings, metrics
from punica_evals_tui.display.answers import preview
from punica_evals_tui.display.evidence import compared, side_name
from punica_evals_tui.display.figures import number
from punica_evals_tui.display.reports import terminal
from punica_evals_tui.display.tables import Cell, heading, listed, sections, table
from punica_evals_tui.display.text import line, lines, one_line, plain
from punica_evals_tui.operations.suite_state import Agreement, SuiteState


def sparklines(newest_first: Sequence[SuiteResult], most: int = 30) -> Text:
    runs = [result for result in reversed(newest_first) if result.status == "completed" and not result.partial][-most:]
    rows = []
    for name in metrics.shown_metrics(runs[-1]) if runs else ():
        means = [result.metrics[name].mean if name in result.metrics else None for result in runs]
        rows.append([line(name), figures.sparkline(means), number(means[-1])])
    return table([], rows)


def history_row(result: SuiteResult, is_baseline: bool) -> list[Cell]:
    name = result.lead_metric
    marks = [*["baseline"] * is_baseline, *findings.run_marks(result)]
    marks += ["stopped early"] * (result.status == "stoppedEarly")
    marks += [count(len(result.variants), "variant")] * bool(result.variants)
    return [
        result.run_id,
        figures.ago(result.started_at),
        Text(*figures.verdict_word(result)),
        line(f"{name} ") + metrics.mean_cell(result.metrics[name]) if name else "",
        findings.size_line(result),
        str(result.target.get("model") or result.target.get("id", "")),
        " ".join(marks),
    ]


def suite_history(newest_first: Sequence[SuiteResult], baseline_run_id: str | None) -> Text:
    baseline = next((r for r in newest_first if r.run_id == baseline_run_id and r.baseline_updated), None)
    worse = baseline and findings.worse_baseline_note(baseline.model_copy(update={"baseline_updated": False}))
    return sections(
        [
            lines(heading(newest_first[0].id), sparklines(newest_first) or None),
            table([], [history_row(result, result.run_id == baseline_run_id) for result in newest_first]),
            plain(f"  {worse}", "yellow") if worse else None,
        ]
    )


def _compared_metrics(first: SuiteResult, second: SuiteResult) -> Text:
    names = metrics.shown_metrics(second)
    rows: list[list[Cell]] = [
        [
            *(name, number(m.baseline), metrics.mean_cell(m), number(m.delta, signed=True)),
            *(metrics.change_cell(m), f"{m.paired:,}"),
        ]
        for name in names
        for m in [second.metrics[name]]
    ]
    gone = {name: metric for name, metric in first.metrics.items() if name not in second.metrics}
    rows += [[name, number(metric.mean), *[figures.NONE] * 4] for name, metric in gone.items()]
    notes = [metrics.left_out(second, names), *findings.sensitivities(second)]
    return lines(
        table(["metric", "A", "B", "delta", "change", "paired"], rows), *(line(f"  {note}") for note in notes if note)
    )


def _preference(result: SuiteResult) -> Text | None:
    if result.preference is None:
        return None
    return lines(heading("Preference"), *(line(f"  {s}") for s in findings.preference_lines(result.preference)))


def comparison(a: SuiteState, b: SuiteState, second: SuiteResult) -> Text:
    """`second` is B measured against A."""
    sides = [("A", a, a.result), ("B", b, b.result)]
    runs = [
        [
            side,
            side_name(state),
            Text(*figures.verdict_word(r)),
            findings.target_line(r),
            " ".join(findings.run_marks(r)),
        ]
        for side, state, r in sides
    ]
    usage = [line(f"  {side}: " + "; ".join(findings.usage_parts(r)), "dim") for side, _, r in sides]
    return sections(
        [
            lines(heading(second.id), table([], runs), *usage),
            _compared_metrics(a.result, second),
            *terminal.what_broke(second, "A", compared(a, b, second)),
            _preference(second),
        ]
    )


def _reading(found: Agreement) -> str:
    if not found.n:
        return "decide some of the answers that it judged"
    if found.n < 20:
        return "too few decisions to tell"
    if found.kappa is None:
        return "needs both passes and fails"
    return "close agreement" if found.kappa >= 0.8 else "fair: read the differences" if found.kappa >= 0.6 else "weak"


def agreement_table(engines: dict[str, Agreement], result: SuiteResult) -> Text:
    """With each engine's corrected rate under it."""
    rows: list[list[Cell]] = [
        [
            engine,
            f"{found.n:,}",
            figures.NONE if found.agreement is None else f"{found.agreement:.1%}",
            figures.NONE if found.kappa is None else f"{found.kappa:.3f}",
            Text(_reading(found), "dim"),
        ]
        for engine, found in engines.items()
    ]
    corrected = findings.corrected_lines(result)
    if not corrected and (waiting := result.counts.spot_checks_awaiting):
        corrected = [f"{count(waiting, 'spot check awaits', 'spot checks await')} a person; a corrected rate needs 20"]
    return lines(
        table(["engine", "n", "agreement", "kappa", ""], rows), *(line(f"  {said}", "bold") for said in corrected)
    )


def agreement_report(engines: dict[str, Agreement], result: SuiteResult) -> Text:
    def cells(found: Agreement) -> list[list[Cell]]:
        return [
            [
                *(row.case_id, f"engine: {row.engine}", f"person: {row.person}"),
                line(preview(row.output))
                + Text(f"  engine's reason: {one_line(row.reason)}" * bool(row.reason), "dim"),
            ]
            for row in found.differ
        ]

    differences = (listed(f"Where {engine} differs", cells(found)) for engine, found in engines.items())
    return sections([agreement_table(engines, result), *differences])
