"""Export and import of sessions: as Wakeline's own lossless archive, and as ATIF, which other tools share.

`exporting` and `importing` run in the gateway and use the log. `client_secrets` runs in a client. The rest converts.
"""
