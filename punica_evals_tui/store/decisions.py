"""Replaced by dataset_edits.py."""

from collections.abc import Sequence
from pathlib import Path

from punica_evals_tui.datatypes.cases import Decision
from punica_evals_tui.store import dataset_edits
from punica_evals_tui.store.dataset_edits import Edit, NewDecision
from punica_evals_tui.store.dataset_edits import undo as undo_decisions
from punica_evals_tui.workspace.dataset import Dataset

__all__ = ["Edit", "undo_decisions", "write_decisions"]


def write_decisions(dataset: Dataset, case_id: str, decisions: Sequence[Decision], runs: Path) -> Edit:
    shown = dataset.cases[case_id].decisions if case_id in dataset.cases else ()
    return dataset_edits.write_decisions(dataset, [NewDecision(case_id, each, shown) for each in decisions], runs)
