"""Splits a change into its code and its test side, and makes the trees that the experiments run on."""
