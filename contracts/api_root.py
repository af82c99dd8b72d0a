"""The path under which a gateway serves its API. It is apart from `gateway/`, whose models are slow to import."""

API = "/api/v1"
