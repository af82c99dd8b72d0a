"""What several services share: the runner that puts a service on the bus, the model client, and the agent loop."""
