"""The conductor's fold: `board` and `task` are what it knows, and `fold` is how events change that."""
