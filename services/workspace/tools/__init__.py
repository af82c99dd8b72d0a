"""The tools that a workspace serves. `calls` runs one and takes the snapshot, and `toolbox` has the handlers."""
