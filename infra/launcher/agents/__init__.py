"""Outside agents on this machine: the built-in ones, the config's, and whether they are installed."""
