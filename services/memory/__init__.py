"""Memory: what earlier tasks taught, and an index of the code.

It has two halves, which fold the same `Knowledge` from the log. `service` attends one session: it learns from each
task, and answers agents through `recall`. `librarian` answers the gateway. `search` and `code` are their indexes.

Hears each task's transcript, checks and reviews. Says MEMORY_SAVED, MEMORY_SEARCHED, MEMORIES_CHECKED,
TASK_REMEMBERED, PLAYBOOK_CURATED and LEARNING_ENDED, and records what people change.
"""
