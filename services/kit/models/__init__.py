"""Calls to models: what is known of each, how to reach it, what a call costs, and how it can fail."""
