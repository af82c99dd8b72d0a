"""Splits a change into its code and its test side, and makes the trees for the experiments. Start at `trees`."""
