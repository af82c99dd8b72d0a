"""The conductor: the board, the schedule, the human gates, the merge queue and the session's outcome.

Hears every service's results, and what people ask for. Says what is to happen next: PLAN_REQUESTED, each move of a
task from TASK_CREATED to TASK_COMPLETED, the requests for checks, reviews, merges and delivery, and SESSION_ENDED.
"""
