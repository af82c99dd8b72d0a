"""The memory part of the REST API. The memory service answers it over the bus."""
