"""The guardian: it watches each coder's steps, steers one that goes wrong, and records whether that worked.

Hears the coders' transcripts and heartbeats. Says SIGNAL_RAISED, ALIGNMENT_ASSESSED, STEERING_ISSUED,
STEERING_RESOLVED and AGENT_STUCK, and opens a question when nothing else has helped.
"""
