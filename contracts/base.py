"""The three kinds of message: plain values, stored events, and requests that get a reply."""

import ast
import hashlib
import inspect
import sys
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
"""The SHA-256 of a blob in the store."""

ObjectId = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
"""A git commit, tree or blob."""

Token = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
"""A name that is safe as one part of a NATS subject, a path or a header."""


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _describe_fields(schema: dict[str, Any], kind: type) -> None:
    """Adds the docstrings under fields to a schema. pydantic's own option would read them all at start-up."""
    for each in reversed(kind.__mro__):
        if each.__module__.startswith("wakeline."):
            for name, text in _field_docstrings(each.__module__).get(each.__name__, {}).items():
                if name in schema.get("properties", ()):
                    schema["properties"][name]["description"] = text


@cache
def _field_docstrings(module: str) -> dict[str, dict[str, str]]:
    """By class name, and then by field."""
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                        found.setdefault(node.name, {})[field] = inspect.cleandoc(text)
    return found


class Message(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        json_schema_extra=_describe_fields,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )


class Event(Message):
    """A fact in the log. Its wire name is spelled out, so that moving or renaming the class changes nothing stored.

    A field may be added with a default. Any other change, also a new value of a `Literal`, needs the next `version`
    and an `upcast`. No version changes what the type means, or its `STABLE_FIELDS`.
    """

    WIRE: ClassVar[str]
    VERSION: ClassVar[int]
    STREAM: ClassVar[str] = "session"
    STABLE_FIELDS: ClassVar[tuple[str, ...]] = ("task_id", "agent_id")
    AS_A_MODEL_WROTE: ClassVar[bool] = False
    """The event holds a model's output, and is not masked: no model sees a secret, so a look-alike is a dummy."""

    def __init_subclass__(cls, wire: str | None = None, version: int = 1) -> None:
        super().__init_subclass__()
        if wire is not None:
            cls.WIRE, cls.VERSION = wire, version

    @classmethod
    def upcast(cls, version: int, data: dict[str, Any]) -> dict[str, Any]:
        """Turn the data of `version` into that of the next one. An event past version 1 overrides this."""
        raise NotImplementedError(f"{cls.WIRE} has no upcaster from version {version}")

    @classmethod
    def from_newer_version(cls, version: int, data: dict[str, Any]) -> "Event":
        """An event that has only its `STABLE_FIELDS`. Reading any other field raises `UpgradeNeeded`.

        So code that has no use for this event goes on, and code that needs it cannot act on a part of it.
        """
        event = cls.model_construct()
        vars(event).clear()
        vars(event).update({name: data[name] for name in cls.STABLE_FIELDS if name in data}, _version=version)
        return event

    if not TYPE_CHECKING:  # Type checkers would accept every attribute name.

        def __getattr__(self, name: str) -> Any:
            if "_version" in vars(self) and name in type(self).model_fields:
                raise UpgradeNeeded(self.WIRE, vars(self)["_version"])
            return super().__getattr__(name)

    @property
    def stream(self) -> str:
        """`STREAM`, with its `{event.field}` parts filled in. A stream is the unit of optimistic concurrency."""
        return self.STREAM.format(event=self)

    @property
    def depends_on_streams(self) -> tuple[str, ...]:
        """Other streams that must have had no new event since this one was decided."""
        return ()

    @property
    def author(self) -> str | None:
        """The agent in whose name it is written. The store refuses it once that agent is retired."""
        return None

    @property
    def retires(self) -> tuple[str, ...]:
        return ()


class UnknownEvent(Event):
    """An event of a type that a newer Wakeline added. It matches no `case`, so every fold skips it."""

    STREAM = "{event.stored_in}"

    stored_in: str


class TaskEvent(Event):
    STREAM = "task/{event.task_id}"

    task_id: str


Reply = TypeVar("Reply", bound=Message)


class Request(Message, Generic[Reply]):
    """A `Request[X]` is a message that one responder answers with an X, or with a refusal. It is not stored."""

    SUBJECT: ClassVar[str]
    REPLY: ClassVar[type[Message]]
    """The type in the brackets of `Request[...]`."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if arguments := cls.__pydantic_generic_metadata__["args"]:
            cls.REPLY = arguments[0]

    @property
    def subject(self) -> str:
        """`SUBJECT`, with its `{field}` parts filled in."""
        return self.SUBJECT.format_map(self.__dict__)


class Done(Message):
    """The reply to a request that has nothing to report."""


class Refusal(Message):
    code: str
    detail: str


class Refused(Exception):
    """A request cannot be met. `detail` is one line, fit to show to a person."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail

    def __reduce__(self) -> tuple[Any, ...]:
        return Refused, (self.code, self.detail)


class UpgradeNeeded(Refused):
    """Code needs the fields of an event whose version is newer than it knows."""

    def __init__(self, wire: str, version: int) -> None:
        detail = f"{wire} version {version} was written by a newer Wakeline; upgrade to read it"
        super().__init__("upgrade_needed", detail)


class Unavailable(Exception):
    """Nobody answered a request."""
