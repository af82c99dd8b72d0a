"""The workspace service: clones, sandboxes, tools, snapshots, checks, merges and delivery.

Hears WORKSPACE_REQUESTED, WORKSPACE_RELEASED, agent.tool_use, CHECKS_REQUESTED, MERGE_REQUESTED and DELIVERY_REQUESTED.
Says SANDBOX_SPAWNED, agent.tool_completed, agent.file_edited, CHECKS_UNDERWAY, CHECKS_COMPLETED, MERGE_PREPARED,
BRANCH_DELIVERED, and GATE_OPENED for a host. Answers ListFiles, ReadFiles, ReadDiff and the requests for a preview.

`service` performs what `decisions` finds due, on a session's `resources`. Each `workspace` there has one sandbox.
The host never opens a file that an agent could have touched. It asks the runner in `inside/`, and distrusts the reply.
"""
