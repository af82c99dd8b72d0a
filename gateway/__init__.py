"""Wakeline's HTTP interface: REST, a WebSocket feed and the dashboard, with a typed client for them.

It reads the log, records people's commands in it, and passes other requests to the services. All that it keeps is a
cache of the log, so any number of gateways can serve one bus.
"""
