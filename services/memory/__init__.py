"""Memory: what earlier tasks taught, and an index of the code.

It has two halves, which fold the same `Library` from the log. `service` attends one session: it answers preloads and
the three tools, and learns from each task. `librarian` answers the gateway.

Hears each task's transcript, checks and reviews. Says MEMORY_SAVED, MEMORY_SEARCHED, MEMORIES_CHECKED,
TASK_REMEMBERED, PLAYBOOK_CURATED and LEARNING_ENDED, and records what people change.
"""
