"""The store's pages as the JSON that it sent. Building envelopes from them would cost more than DuckDB's whole part."""

from typing import Any, Self

from wakeline.contracts.base import Message, Request
from wakeline.contracts.store import ReadEvents


class Place(Message):
    seq: int


class RawPage(Message):
    envelopes: tuple[Place, ...]
    more: bool
    text: bytes = b""

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **options: Any) -> Self:
        return super().model_validate_json(json_data, **options).model_copy(update={"text": json_data})


class ReadRawPage(Request[RawPage]):
    SUBJECT = ReadEvents.SUBJECT
    REPLY = RawPage

    after: int
    until: int
