"""Plan, run, aggregate, gate, baseline and review. Knows no engine."""
