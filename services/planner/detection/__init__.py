"""Finds the commands that test and lint a repository, from the files of its base tree. It runs nothing.

Start at `detect`. `sources` reads the commands that the project itself runs, `project` follows them down to their
programs, `languages` finds each package and its suite, and `lint` picks the linters.
"""
