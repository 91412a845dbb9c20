"""`blame`: which change broke it?

`suspects` reads the run, `pieces` cuts its changes up, `search` chooses the trials, and `trials` makes them.
"""
