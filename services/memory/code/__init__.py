"""An index of a repository's code, by symbol. It knows nothing of the bus or of events: start at `index`."""
