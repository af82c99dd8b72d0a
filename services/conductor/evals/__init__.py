"""Runs an eval as a batch. It adds the items (a check of each commit, each attempt, and its judge) and scores them."""
