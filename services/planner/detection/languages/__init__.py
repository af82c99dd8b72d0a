"""For each language: which folders are packages, and the command that tests one."""
