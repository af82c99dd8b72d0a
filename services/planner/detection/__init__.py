"""Finds the commands that test and check a repository, from the paths and texts of its base tree. It runs nothing.

`sources` reads what the project itself runs, and `calls` follows each step down to the programs that it starts.
`packages` finds the packages, `languages` gives each its suite, `checks` picks the lint, and `choice` joins them.
"""
