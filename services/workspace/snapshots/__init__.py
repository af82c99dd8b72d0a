"""A step's changes: which of them are kept, and how they go into the log and come back."""
