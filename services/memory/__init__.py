"""Memory: what earlier tasks taught, and an index of the code.

`service` runs with a session: it learns from each task, and answers agents through `recall`. `api` answers the
gateway. Both read the same fold of all memories, in `knowledge`. `search` and `code` are the indexes.

Reads each task's transcript and setbacks. Records MEMORY_SAVED, MEMORY_SEARCHED, MEMORIES_CHECKED,
TASK_REMEMBERED, PLAYBOOK_CURATED and LEARNING_ENDED, and what people change.
"""
