"""Search by keywords and by meaning. It knows nothing of the bus or of events: start at `index` and `embedder`."""
