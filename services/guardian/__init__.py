"""The guardian: it watches each coder's steps, steers one that goes wrong, and records whether that worked.

Reads the coders' transcripts and heartbeats. Records SIGNAL_RAISED, ALIGNMENT_ASSESSED, STEERING_ISSUED,
STEERING_RESOLVED and AGENT_STUCK, and opens a question when nothing else has helped.
"""
