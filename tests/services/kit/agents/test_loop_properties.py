"""The agent loop against a model that says anything, while a person keeps writing."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.services.kit.agents.turns import beginning, next_step, reply
from wakeline.contracts.agent import ContextCompacted, ToolCompleted
from wakeline.contracts.envelope import decode
from wakeline.contracts.session import MessageSent
from wakeline.services.kit.agents.conversation import Conversation
from wakeline.services.kit.agents.loop import Stuck

WINDOW = 4000
CALLS = st.sampled_from(
    [("Bash", '{"command": "ls"}')] * 6
    + [("Bash", '{"comm'), ("Bash", "[]"), ("No such", "{}"), ("TodoWrite", '{"todos": [{"content": "x"}]}')]
    + [("Bash", '{"command": "\\ud83d"}'), ("Bash", '{"command": NaN}')]
)
STEPS = st.tuples(st.lists(CALLS, max_size=3), st.booleans(), st.integers(0, 6000), st.booleans())


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(STEPS, min_size=1, max_size=25))
def test_every_request_is_a_conversation_that_a_provider_takes(steps):
    log = beginning(WINDOW)
    output_chars = 0
    for number, (calls, cut_off, size, interrupts) in enumerate(steps, 1):
        while not (agent := log.state.agents["a"]).request:
            step = [agent.open_call.result("x" * output_chars)] if agent.open_call else next_step(log)
            if isinstance(step, Stuck):
                assert agent.strikes == 4
                return
            assert step, "the agent is stuck, and nobody is told"
            log.add(*step)

        check_request(agent, [message.text for message in log.of(MessageSent)])

        log.add(reply(*calls, step=number, cut_off=cut_off))
        log.add(*[MessageSent(text=f"message {number}.", by="me")] * interrupts)
        output_chars = size

    # So `replay --check` finds that today's decisions are those that were stored without these fields.
    for event in log.of(ContextCompacted, ToolCompleted):
        assert decode(event.WIRE, 1, event.model_dump(mode="json", exclude={"summary", "output_kind"})) == event


def check_request(agent, instructions):
    messages = agent.conversation.messages
    unanswered = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == unanswered.pop(0)
        else:
            assert not unanswered
            assert message["content"] or message["tool_calls"]
            unanswered = [call["id"] for call in message.get("tool_calls", ())]
            for read in (json.loads(call["function"]["arguments"]) for call in message.get("tool_calls", ())):
                assert json.dumps(read, allow_nan=False, ensure_ascii=False).encode().startswith(b"{")
    assert not unanswered and messages[-1]["role"] != "assistant"
    assert all(json.dumps(messages).count(words) == 1 for words in ["THE TASK", *instructions])
    assert agent.tokens <= WINDOW
    assert agent.request.messages == Conversation.of(agent.conversation.entries).digest
