"""The health of supervision: a fold of each session's findings, the heartbeats heard, and the figures from both."""
