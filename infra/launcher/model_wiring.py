"""Brings the config's word on models to a session: their traits to its record, and their endpoints to its services."""

import os

from wakeline.contracts.settings import Settings
from wakeline.event_store.secrets import Secrets
from wakeline.launcher.config import Config
from wakeline.services.kit.models.endpoint import Endpoint
from wakeline.services.kit.models.parameters import Parameters
from wakeline.services.kit.models.traits import traits_of


def with_traits(settings: Settings, config: Config) -> Settings:
    """This blocks."""
    traits = {
        model: traits_of(
            Endpoint.of(model, config.parameters), settings.context_windows.get(model), settings.prices.get(model)
        )
        for model in settings.models.in_use
    }
    return settings.model_copy(update={"traits": traits})


def masked_parameters(config: Config, secrets: Secrets) -> Parameters:
    """The keys that they name are masked from here on, whatever their variables are called."""
    secrets.add(secret for each in config.parameters.values() for secret in each.secrets(os.environ))
    return config.parameters
