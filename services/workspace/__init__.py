"""The workspace service: clones, sandboxes, tools, snapshots, checks, merges and delivery.

Consumes WORKSPACE_REQUESTED, WORKSPACE_RELEASED, agent.tool_use, CHECKS_REQUESTED, MERGE_REQUESTED and
DELIVERY_REQUESTED. Records SANDBOX_SPAWNED, agent.tool_completed, agent.file_edited, CHECKS_UNDERWAY, CHECKS_COMPLETED,
MERGE_PREPARED, BRANCH_DELIVERED, agent.conversation_stored, and GATE_OPENED for a host. Answers requests for files,
diffs, previews and outside agents.

`service` performs what `decisions` finds due, on a session's `session_resources`. Each `workspace` has one sandbox.
Planners and reviewers run their commands in `throwaways`. `outside` runs other vendors' agents as coders.
The host never opens a file that an agent could have touched. It asks the runner in `inside/`, and distrusts the reply.
"""
