from dataclasses import replace

import pytest

from tests.services.kit.agents.turns import beginning, next_step
from wakeline.contracts.conductor import GateAnswered, GateOpened
from wakeline.contracts.session import MessageSent, NoticeIssued
from wakeline.services.kit.agents.loop import advance


def answered_host(**fields):
    log = beginning()
    log.add(GateOpened(gate_id="g", kind="host", task_id="T1", title="", text="", hosts=("a.example",), **fields))
    log.add(GateAnswered(gate_id="g", approved=False, by="ann"))
    return log


def test_the_answer_about_a_host_is_wakelines_notice_to_the_agent_that_asked():
    log = answered_host(asker="a")

    (told,) = next_step(log)
    log.add(told)

    assert (told.origin, told.text) == ("notice", "[Wakeline] Network access to a.example is refused. Do without it.")
    assert log.session.messages == ()
    assert next_step(log)[0].WIRE == "agent.model_requested"
    assert next_step(answered_host(asker="a.sub1"))[0].WIRE == "agent.model_requested"


def test_a_log_from_before_notices_keeps_its_count_of_messages():
    assert next_step(answered_host())[0].origin == "person"


@pytest.mark.parametrize("other", [{"role": "reviewer"}, {"parent_id": "p"}, {"task_id": "T2"}])
def test_a_notice_for_a_tasks_coder_reaches_no_other_agent(other):
    log = beginning()
    log.add(notice := NoticeIssued(task_id="T1", text="News."))
    coder = log.state.agents["a"].start

    assert log.session.notices_for(coder) == [notice]
    assert log.session.notices_for(coder.model_copy(update=other)) == []


def test_the_note_of_a_persons_edit_is_in_wakelines_name_and_for_the_coder_alone():
    log = beginning()
    log.add(MessageSent(task_id="T1", text="A person edited your task.", by="ann", is_edit_note=True))
    coder = log.state.agents["a"]
    reviewer = replace(coder, start=coder.start.model_copy(update={"role": "reviewer"}))

    (told,) = next_step(log)
    log.add(told)

    assert (told.origin, told.text) == ("edit", "[Wakeline] A person edited your task.")
    assert next_step(log)[0].WIRE == advance(reviewer, log.session, 9)[0].WIRE == "agent.model_requested"
