"""Turn a promptfoo config into ordinary files of ours that give the same verdicts."""
