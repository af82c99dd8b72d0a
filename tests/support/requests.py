"""Compares what `replay --request` prints with what the scripted endpoint received."""


def assert_was_sent(request, asked):
    def without_nulls(messages):
        return [{key: value for key, value in message.items() if value is not None} for message in messages]

    system = {"role": "system", "content": request["system"]}
    assert without_nulls([system, *request["messages"]]) == without_nulls(asked.messages)
    assert request["tools"] == asked.body["tools"]
    assert request["model"] == f"openai/{asked.model}"
