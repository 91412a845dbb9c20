"""Web pages that load nothing: a run's report, and the history of runs."""
