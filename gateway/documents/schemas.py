"""What the generated documents share: JSON Schemas, and summaries from docstrings."""

import inspect
from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import models_json_schema

from wakeline.contracts.base import Message

Json = dict[str, Any]

VERSION = "1"
BEARER = {"type": "http", "scheme": "bearer"}


class Schemas:
    """The JSON Schemas of some models, and of all that they contain, as a document's components."""

    def __init__(self, models: Iterable[type[Message]]) -> None:
        self._references, document = models_json_schema(
            [(model, "validation") for model in dict.fromkeys(models)], ref_template="#/components/schemas/{model}"
        )
        self.components: Json = document["$defs"]

    def reference(self, model: type[Message]) -> Json:
        return self._references[model, "validation"]

    def of(self, model: type[Message]) -> Json:
        schema: Json = self.components[self.reference(model)["$ref"].rpartition("/")[2]]
        return schema


def summary(documented: object) -> str:
    return " ".join(inspect.cleandoc(documented.__doc__ or "").split())
