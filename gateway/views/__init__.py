"""What people are shown of the log: folds, listings and wording. Nothing here writes an event."""
