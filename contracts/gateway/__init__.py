"""The gateway's REST API and its feed. Callers import every model from here."""

# ruff: noqa: F403
from wakeline.contracts.gateway.batches import *
from wakeline.contracts.gateway.bodies import *
from wakeline.contracts.gateway.exchange import *
from wakeline.contracts.gateway.issues import *
from wakeline.contracts.gateway.protocol import *
from wakeline.contracts.gateway.queries import *
from wakeline.contracts.gateway.replies import *
from wakeline.contracts.gateway.report import *
from wakeline.contracts.gateway.tasks import *
from wakeline.contracts.gateway.tokens import *
from wakeline.contracts.gateway.views import *
