"""The conductor: the board, the schedule, the human gates, the merge queue and the session's outcome.

It reads every service's results and people's commands, and records what is to happen next: PLAN_REQUESTED, each move
of a task from TASK_CREATED to TASK_COMPLETED, the requests for checks, reviews, merges and delivery, and SESSION_ENDED.
Start at `decisions`, which calls the other rules in order. `board`, `tracked_task` and `fold` are the state.
"""
