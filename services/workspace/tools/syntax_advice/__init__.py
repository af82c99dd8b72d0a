"""The syntax errors that a change adds to source code. They are only advice, since a parser can be wrong."""
