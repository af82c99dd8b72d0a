"""Readers that find the tests in a source file, one for each family of languages."""
