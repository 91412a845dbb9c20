"""`import`: other people's tables, as a suite and a dataset."""
