"""The kinds `local` and `none`, which run on this machine with the user's own toolchains.

`host_environment` finds what a session needs from the machine, and `backend` builds each sandbox from that. All but the
async methods do blocking I/O, and are called in a thread.
"""
