"""The agent loop against a model that says anything, while a person keeps writing."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.folding import DIGEST, Fold, started
from wakeline.contracts.agent import AgentStarted, ModelReplied, ToolCall, Usage, UserMessage
from wakeline.contracts.session import MessageSent
from wakeline.services.kit.conversation import Conversation
from wakeline.services.kit.crew import Crew, evolve_crew
from wakeline.services.kit.loop import Stuck, advance, completed

WHO = {"agent_id": "a", "task_id": "T1"}
WINDOW = 4000
CALLS = st.sampled_from(
    [("Bash", '{"command": "ls"}')] * 4
    + [("Bash", '{"comm'), ("Bash", "[]"), ("No such", "{}"), ("TodoWrite", '{"todos": [{"content": "x"}]}')]
)
STEPS = st.tuples(st.lists(CALLS, max_size=3), st.booleans(), st.integers(0, 6000), st.booleans())


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(STEPS, min_size=1, max_size=25))
def test_every_request_is_a_conversation_that_a_provider_takes(steps):
    log = Fold(evolve_crew, Crew("coder"))
    start = AgentStarted(
        **WHO,
        role="coder",
        model="m",
        workspace_id="w",
        system=DIGEST,
        tools=DIGEST,
        tool_names=("Bash", "TodoWrite", "finish"),
        context_window=WINDOW,
        prefix_tokens=100,
    )
    log.add(started(), start, UserMessage(**WHO, origin="task", text="THE TASK"), source="coder")
    output_chars = 0
    for number, (calls, cut_off, size, interrupts) in enumerate(steps, 1):
        while not (agent := log.state.agents["a"]).request:
            step = (
                [completed(agent.open_call, "x" * output_chars)]
                if agent.open_call
                else advance(agent, log.state.session, 99)
            )
            if isinstance(step, Stuck):
                assert agent.strikes == 4
                return
            assert step, "the agent is stuck, and nobody is told"
            log.add(*step)

        check_request(agent, [message.text for message in log.of(MessageSent)])

        made = [ToolCall(id=f"{number}-{n}", name=name, arguments=given) for n, (name, given) in enumerate(calls)]
        spent = {"usage": Usage(), "cost_usd": 0, "seconds": 0}
        log.add(
            ModelReplied(
                **WHO, step=number, role="coder", model="m", text="", tool_calls=made, cut_off=cut_off, **spent
            )
        )
        log.add(*[MessageSent(text=f"message {number}.", by="me")] * interrupts)
        output_chars = size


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
            assert all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in message.get("tool_calls", ()))
    assert not unanswered and messages[-1]["role"] != "assistant"
    assert all(json.dumps(messages).count(words) == 1 for words in ["THE TASK", *instructions])
    assert agent.tokens <= WINDOW
    assert agent.request.messages == Conversation.of(agent.conversation.entries).digest
