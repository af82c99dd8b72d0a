"""The log, and the way to it.

The store hears append, read and blob requests, and relays every committed event to JetStream in order. Everyone else
uses `client.Log` over a `bus.Bus`.
"""
