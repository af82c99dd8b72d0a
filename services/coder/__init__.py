"""The coder: gets each task coded, by one of the methods behind `state.CodingMethod`.

Reads TASK_ASSIGNED, TASK_RETURNED, tool results and answers. Records its agents' transcripts, TASK_SUBMITTED and
TASK_ABANDONED.
"""
