"""An outside agent's only way to a model. It holds the key, admits and masks each request, and records the cost.

Whatever runs in the agent's sandbox can reach it, so no request is taken to be the agent's own.
"""
