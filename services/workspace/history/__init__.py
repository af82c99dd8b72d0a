"""A recorded session's files: its diff, the files at an event, blame, bisect, a shell, and a person's manual edit.

`service.py` answers the gateway's requests. `blame`, `sandbox` and `manual_edit` run in the user's own command, as they
need that machine's checkout, terminal or editor. Nothing here calls a model, and only a manual edit appends events.
"""
