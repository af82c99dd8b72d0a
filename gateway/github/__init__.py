"""GitHub: issues as goals, draft pull requests, and their feedback. Nothing here can merge."""
