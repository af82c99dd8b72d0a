"""Wires the bus, the store, the gateway and the services together, and hosts them."""
