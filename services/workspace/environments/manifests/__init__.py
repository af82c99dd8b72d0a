"""What a tree's manifests declare, and the commands that install it. Nothing here does I/O. Start at `inference`."""
