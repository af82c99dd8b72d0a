from tests.support.crew import finish, write
from tests.support.folding import Fold
from tests.support.stage import Stage, spec
from wakeline.contracts.pairing import completed, requested, with_requests


def test_each_result_finds_its_own_request_among_those_of_other_agents():
    played = Stage([spec("T1"), spec("T2")], lambda agent: finish() if agent.steps else write("f", "")).play()

    history = Fold(lambda seen, envelope, _: [*seen, envelope], [])
    history.add(*played.events)
    pairs = [(result, request) for result, request in with_requests(history.state) if completed(result.event)]

    assert {requested(request.event).kind for _, request in pairs} >= {"plan", "model", "tool"}
    assert len({request.seq for _, request in pairs}) == len(pairs)
    for result, request in pairs:
        assert request.seq < result.seq
        assert all(request.data.get(name) == result.data.get(name) for name in ("agent_id", "call_id", "step"))
