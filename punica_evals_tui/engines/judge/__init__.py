"""The `judge` engine: a model grades an answer by a rubric, or picks the better of two."""

from punica_evals_tui.engines.judge.engine import compare, score
from punica_evals_tui.engines.judge.expectations import check

__all__ = ["check", "compare", "score"]
