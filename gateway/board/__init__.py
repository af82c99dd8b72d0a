"""Editing, linking, moving and commenting on tasks."""
