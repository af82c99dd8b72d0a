"""Gives a new coder what the planner read and ran, so that it need not do that again."""
