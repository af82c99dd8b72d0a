from pathlib import Path

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.gateway.batch_story import added, begun
from tests.gateway.story import created, envelopes, gate, replied, started
from wakeline.contracts.batches import BatchOpened
from wakeline.contracts.envelope import EVENTS
from wakeline.contracts.evaluation import EvalOpened, NewEval, Setup
from wakeline.contracts.gateway import API
from wakeline.gateway import documents
from wakeline.gateway.rest import history

DOCS = Path(__file__).parents[2] / "docs"


def conforms(document, schema, value):
    return jsonschema.Draft202012Validator({**schema, "components": document["components"]}).is_valid(value)


@pytest.mark.parametrize("name", ["openapi.json", "asyncapi.json", "events.md"])
def test_the_committed_documents_are_current(name):
    is_current = (DOCS / name).read_text(encoding="utf-8") == documents.files()[name]

    assert is_current, f"docs/{name} is stale: run `make docs`"


async def test_the_served_openapi_is_valid_and_describes_real_replies(log, http):
    await log.append("s1", "test", [started(), created("T1"), gate("g"), replied(None)])
    await log.append("queue-1", "test", [BatchOpened(kind="queue", by="test"), added("Q1"), begun("Q1", "s1")])
    evaluation = EvalOpened(request=NewEval(repo="/project", last=1, setups=[Setup()]), commits=())
    await log.append("eval-1", "test", [BatchOpened(kind="eval", by="test"), evaluation])
    document = (await http.get(f"{API}/openapi.json")).json()

    validate(document)
    for path, operations in document["paths"].items():
        # These need a service, so tests/services/memory and test_time_travel check them.
        needs_service = "/memory/" in path or path in {API + each.path for each in history.ENDPOINTS}
        is_json = "{digest}" not in path and not path.endswith(".md")
        if "get" in operations and path.startswith(API) and is_json and not needs_service:
            reply = await http.get(
                path.format(session_id="s1", task="s1.T1", sandbox="s1.T1", batch_id="queue", eval_id="eval-1")
            )
            schema = operations["get"]["responses"][str(reply.status_code)]["content"]["application/json"]["schema"]
            assert conforms(document, schema, reply.json()), path
            assert not conforms(document, schema, {}), path


async def test_the_served_asyncapi_has_one_message_for_each_event(http):
    document = (await http.get(f"{API}/asyncapi.json")).json()
    messages = document["components"]["messages"]

    assert messages.keys() == EVENTS.keys() == document["channels"]["stream"]["messages"].keys()
    for envelope in envelopes(started(), created("T1"), replied(0.1)):
        frame = envelope.model_dump(mode="json")
        assert [wire for wire in messages if conforms(document, messages[wire]["payload"], frame)] == [envelope.type]
        assert not conforms(document, messages[envelope.type]["payload"], frame | {"data": {}})
