"""The processes that run the workspace's Python, so that a crash or a runaway function can be ended.

`process.py` is the run's side. The other modules are also imported in the child, which may be any Python from 3.10
on, with nothing installed. So they, and all that they import, use only that standard library.
"""

# On where the process is ours. Under the Python API, functions stay in the caller's process, so that its patches hold.
is_on = False
