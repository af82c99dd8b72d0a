"""The agent that every role shares. `loop` says what it does next, and `harness` starts it and calls its model."""
