"""Runs a tree's set-up and services, and caches each set-up's result as a layer. Start at `environments`."""
