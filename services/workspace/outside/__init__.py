"""Runs outside coders in their tasks' sandboxes, for the coder service. `contracts.agent_process` has the requests.

`serving` answers them. `launching` starts a `process`, with the files of this machine that `installation` finds.
`steps` takes its snapshots, and `conversation` stores and restores the files that hold its conversation.
"""
