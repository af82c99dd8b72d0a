"""Works through a batch: starts, pauses and resumes its items' sessions, within its budget and its deadline.

`decisions` is pure. `service` records what it decides, and asks a worker for each session that a recorded start lacks.
"""
