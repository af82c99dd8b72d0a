"""The guardian: watches each agent's steps, and steers one that goes wrong."""
