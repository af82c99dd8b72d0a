"""The event store, its client, and the plumbing that every layer shares.

The store (`service`) answers append, read and blob requests, and relays each committed event to JetStream in order.
Everyone else uses `client.Log` over a `bus.Bus`.
"""
