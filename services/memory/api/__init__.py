"""Answers the gateway's requests about memory, and records what people change. It calls no model."""
