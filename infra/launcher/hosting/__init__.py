"""One host process per home folder keeps the bus, the store and a gateway, for as long as any command uses them.

Two file locks coordinate it. The kernel releases both when a process dies. They are under `store/`, so that deleting
the cache can never give a home two stores.

- `host.lock` is the election. The command that gets it starts the host, and hands the lock down to it.
- `guests.lock` is shared by the commands. The host leaves once it can take that lock for itself, and keeps it until it
  has gone, so a newcomer either keeps the host or waits and elects the next one.
"""
