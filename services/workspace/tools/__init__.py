"""The tools that agents use in a workspace. Start at `calls`."""
