"""Starting, resuming, forking, syncing and following up a session, and changing its profile.

These answer the requests in `contracts.worker`, since no service runs for a session until a worker has claimed it.
`settings` and `decisions` are pure. `service` reads the log, asks the workspace service about the checkout and the
sandbox, and appends the claim. `running` keeps track of the sessions that one process has claimed.
"""
