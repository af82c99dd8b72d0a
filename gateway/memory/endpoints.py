"""The routes under /memory."""

from wakeline.gateway.endpoint import Endpoint

ENDPOINTS: tuple[Endpoint, ...] = ()
