"""Codes a task with an outside agent, over the Agent Client Protocol."""
