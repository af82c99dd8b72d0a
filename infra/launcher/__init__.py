"""The `wakeline` command, and the one place that wires the bus, the store, the gateway and the services together."""
