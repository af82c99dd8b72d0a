"""The AsyncAPI document."""

from functools import cache

from wakeline.contracts.base import Event
from wakeline.contracts.catalogue import EVENTS
from wakeline.contracts.envelope import JETSTREAM, Envelope, event_subject
from wakeline.contracts.gateway import API, FEED, FeedQuery, Heartbeat
from wakeline.contracts.live import LiveFrame
from wakeline.gateway.documents.schemas import BEARER, VERSION, Json, Schemas, summary

SERVERS = {
    "gateway": {"host": "127.0.0.1:8420", "protocol": "ws", "security": [BEARER]},
    "nats": {
        "host": "127.0.0.1:{port}",
        "protocol": "nats",
        "variables": {"port": {"description": "`wakeline consumer NAME` prints it."}},
        "security": [{"type": "userPassword"}],
    },
}
SUBJECT_PARTS = {
    "session_id": {"description": "The event's session."},
    "worker": {"description": "The worker that held the session's lease, or `_`."},
    "type": {"description": "The event's type. One that has a dot in it spans two tokens."},
}


@cache
def asyncapi() -> Json:
    schemas = Schemas([Envelope, FeedQuery, Heartbeat, LiveFrame, *EVENTS.values()])
    messages = {wire: _message(kind, schemas) for wire, kind in EVENTS.items()}
    heartbeat = {"summary": "Sent only when the query asks for it.", "payload": schemas.reference(Heartbeat)}
    live = {"summary": "Sent only with `live=true`, and never stored.", "payload": schemas.reference(LiveFrame)}
    events = {wire: {"$ref": f"#/components/messages/{wire}"} for wire in messages}
    channels = {
        "feed": {
            "address": API + FEED,
            "description": "One envelope a frame, in order, with no gap or repeat.",
            "servers": [{"$ref": "#/servers/gateway"}],
            "bindings": {"ws": {"method": "GET", "query": schemas.reference(FeedQuery)}},
            "messages": {**events, "heartbeat": heartbeat, "live": live},
        },
        "stream": {
            "address": event_subject("{session_id}", "{worker}", "{type}"),
            "description": f"The JetStream stream {JETSTREAM}: in order, and at least once.",
            "servers": [{"$ref": "#/servers/nats"}],
            "parameters": SUBJECT_PARTS,
            "messages": events,
        },
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Wakeline events", "version": VERSION},
        "defaultContentType": "application/json",
        "servers": SERVERS,
        "channels": channels,
        "operations": {name: {"action": "send", "channel": {"$ref": f"#/channels/{name}"}} for name in channels},
        "components": {"messages": messages, "schemas": schemas.components},
    }


def _message(kind: type[Event], schemas: Schemas) -> Json:
    own = {"type": {"const": kind.WIRE}, "version": {"const": kind.VERSION}, "data": schemas.reference(kind)}
    payload = {"allOf": [schemas.reference(Envelope), {"properties": own}]}
    return {"name": kind.WIRE, "summary": summary(kind), "payload": payload}
