"""The commands and their flags. Each imports what it does from `actions` only when it runs, so `--help` is quick."""
