"""Webhooks: a signed message to each of the user's receivers when a session needs a person or ends, or a batch stops.

`news` finds what there is to say, `messages` words it, `schedule` says when to try, and `sender` sends and records.
"""
