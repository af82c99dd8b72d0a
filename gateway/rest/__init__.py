"""The REST API. `routes` is the table of endpoints, and each other module handles a group of them."""
