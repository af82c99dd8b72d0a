"""Every tool that a model can call. `table` says who gets each and who serves it, and the rest has their arguments.

Models read the docstrings of the arguments' classes, so those are part of the prompt.
"""
