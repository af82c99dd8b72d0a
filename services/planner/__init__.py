"""The planner: the repository's brief, the task graph, and the last word on each task.

Reads SESSION_STARTED, PLAN_REQUESTED and REVIEW_REQUESTED. Records BRIEF_PREPARED, PLAN_SUBMITTED, PLAN_ABANDONED
and REVIEW_SUBMITTED, and CHECKS_REQUESTED to try its gate's counterexample.
"""
