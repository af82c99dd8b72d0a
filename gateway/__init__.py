"""The way in for people and programs: REST and a WebSocket feed over the log.

It hears requests over HTTP, and says what people ask for: messages, answers, pauses and cancellations. It keeps no
state of its own, so any number of gateways can serve one bus.
"""
