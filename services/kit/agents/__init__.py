"""The agent that every role shares.

`state` folds its transcript, `loop` decides its next events, and `effects` starts it and calls its model.
"""
