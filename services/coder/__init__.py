"""The coder: an agent for each task, with its subagents, its questions and its rework.

Hears TASK_ASSIGNED, TASK_RETURNED, tool results and answers. Says its agents' transcripts, TASK_SUBMITTED and
TASK_ABANDONED.
"""
