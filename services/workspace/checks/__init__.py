"""Runs test, lint and analyser commands on a clean copy of a tree, and reads their results. Start at `handler`."""
