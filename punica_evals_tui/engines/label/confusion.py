"""A classifier's figures over a whole suite: precision, recall, F1 and the confusion table."""

from collections import Counter

from punica_evals_tui.datatypes.jsontext import Json

PER_LABEL = ("precision", "recall", "f1")


def summarize(counts: list[Json], order: tuple[str, ...]) -> Json:
    """Each key is [expected, predicted]. An invalid answer predicts null, and so counts against recall only."""
    cells: Counter[tuple[str, str | None]] = Counter()
    expected: Counter[str] = Counter()
    predicted: Counter[str | None] = Counter()
    for entry in counts:
        wanted, named = entry["key"]
        cells[wanted, named] += entry["n"]
        expected[wanted] += entry["n"]
        predicted[named] += entry["n"]
    if not cells:
        return None
    # A label that no sample expects or names has no figures, and stays out of the average.
    used = {label for label in (*expected, *predicted) if label is not None}
    labels = [label for label in dict.fromkeys([*order, *sorted(used)]) if label in used]
    scores = {}
    for label in labels:
        right = cells[label, label]
        scores[f"label.precision.{label}"] = right / predicted[label] if right else 0.0
        scores[f"label.recall.{label}"] = right / expected[label] if right else 0.0
        scores[f"label.f1.{label}"] = 2 * right / (predicted[label] + expected[label])
    macro = sum(scores[f"label.f1.{label}"] for label in labels) / len(labels)
    columns: list[str | None] = [*labels, None] if predicted[None] else [*labels]
    table = {
        "title": "Expected label by answered label",
        "columns": ["expected", *("(invalid)" if label is None else label for label in columns)],
        "rows": [
            [label, *({"value": cells[label, column], "key": [label, column]} for column in columns)]
            for label in labels
            if expected[label]
        ],
    }
    return {"scores": {"label.macroF1": macro, **scores}, "tables": [table]}
