"""Test, lint and analyser commands on a clean copy of a tree, and what their output says. Start at `checking`."""
