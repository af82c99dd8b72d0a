"""The base of every tool's arguments."""

from pydantic import ConfigDict

from wakeline.contracts.base import Message


class Tool(Message):
    model_config = ConfigDict(allow_inf_nan=False)
