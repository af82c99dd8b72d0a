"""Judges a change with no model, as a pure function of its diff and of recorded test runs. Start at `examination`."""
