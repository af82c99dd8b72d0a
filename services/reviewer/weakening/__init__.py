"""Whether a change makes the checks easier to pass. Start at `findings`."""
