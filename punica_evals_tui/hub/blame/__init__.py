"""`blame`: which change broke it? `pieces` lists the changes, `search` chooses the trials, and `trials` makes them."""
