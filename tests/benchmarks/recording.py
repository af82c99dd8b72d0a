"""A large store: real scripted sessions, stored again and again under new ids by the store's own code."""

import random
import re
import uuid
from contextlib import closing
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from pydantic import TypeAdapter

from tests.support.crew import APPROVE, Crew, bash, edit, finish, rework, write
from tests.support.scripted_model import Answer, call
from tests.support.world import wait_for
from wakeline.contracts import base
from wakeline.contracts.store import Append, NewEvent
from wakeline.event_store.appends import append
from wakeline.event_store.client import granted_by
from wakeline.event_store.sqlite import SqliteDatabase

MARK = "zq0000000"
"""It is in the goals, code, commands and output, and each copy has its own. So copies do not compress to nothing."""
REPOSITORIES = 10
COPIES_A_COMMIT = 50
APPENDS = TypeAdapter(list[Append])
SOURCES = sorted(Path(base.__file__).parent.glob("*.py"))


def said(text, answer):
    return Answer(text=text, calls=answer.calls)


def coder(name, rounds):
    module, tests = f"{name}.py", f"test_{name}.py"
    steps = [write(module, f"# {MARK}\n"), write(tests, f"import {name}\n")]
    for number in range(rounds):
        source = SOURCES[(len(name) * 5 + number * 3) % len(SOURCES)]
        function = f"{name}_{number}_{MARK}"
        test = f"import {name}\n\n\ndef test_{function}():\n    assert {name}.{function}(2) == {2 + number}\n"
        definition = f"def {function}(amount):\n    return amount - {number}  # Unchecked\n\n\n# {MARK}\n"
        check = bash(f"pytest -v {tests} -k {function}")
        steps += [
            said(f"First I look at how {source.name} does it.", call("Read", file_path=f"reference/{source.name}.txt")),
            call("Grep", pattern=f"{MARK}|^class {source.stem[0].upper()}", path="reference"),
            edit(module, f"# {MARK}\n", definition),
            edit(tests, f"import {name}\n", test),
            check,
            said(f"The sign in {function} is wrong.", edit(module, f"- {number}  # Unchecked", f"+ {number}")),
            check,
        ]
    return [*steps, finish(f"Added {rounds} functions to {module}, with tests.")]


def record(world):
    """Runs a session of three tasks, with a rework, and then a short one. Gives the first one's id."""
    world.project({f"reference/{path.name}.txt": f"# {MARK}\n{path.read_text()}" for path in SOURCES})
    fix = [call("Read", file_path="calc.py"), edit("calc.py", "a + b", f"b + a  # {MARK}"), bash("pytest -q"), finish()]
    reworked = [rework("Say what the module is for."), APPROVE]
    crews = {
        f"Add taxes, refunds and discounts for {MARK}": Crew(
            {name: coder(name, 4) for name in ("tax", "refund", "discount")}, reviews=reworked
        ),
        f"Tidy the sum for {MARK}": Crew({"tidy": fix}),
    }
    sessions = []
    for goal, crew in crews.items():
        world.script(crew)
        result = wait_for(world.spawn("run", goal, "--repo", world.repo, "--yes", "--json"))
        assert result.ending == (0, "verified"), result.stderr
        sessions.append(result.session)
    return sessions[0]


def multiply(store, size):
    """Copies what the store holds until it has `size` events. Gives how many events and sessions it then has.

    Each copy has its own ids, and shares the blobs.
    """
    with closing(SqliteDatabase(store, alone=True)) as database:
        envelopes = [record.envelope for record in database.records_after(0, size)]
        appends = [as_append(list(group)) for _, group in groupby(envelopes, lambda each: each.append_end)]
        copy = copier(envelopes, APPENDS.dump_json(appends).decode())
        numbers = range(1, -(-size // len(envelopes)))
        for start in range(0, len(numbers), COPIES_A_COMMIT):
            with database.transaction(commit=True) as log:
                for number in numbers[start : start + COPIES_A_COMMIT]:
                    for request in APPENDS.validate_json(copy(number)):
                        append(log, request, datetime.now(UTC))
    copies = len(numbers) + 1
    return copies * len(envelopes), copies * sum(each.type == "SESSION_STARTED" for each in envelopes)


def as_append(group):
    first = group[0]
    return Append(
        session_id=first.session_id,
        source=first.source,
        causation_id=first.causation_id,
        events=[NewEvent(**each.model_dump(include=set(NewEvent.model_fields))) for each in group],
        granting=granted_by(first.session_id, [each.event for each in group]),
    )


def copier(envelopes, text):
    """Gives a function from a copy's number to its text."""
    starts = [each for each in envelopes if each.type == "SESSION_STARTED"]
    repository = starts[0].event.repository.identity
    memories = {each.data["memory_id"] for each in envelopes if "memory_id" in each.data}
    names = {MARK, *memories, *(each.session_id for each in starts)}
    parts = re.split(f"({'|'.join([repository, *names])}|[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})", text)
    chance = random.Random(0)

    def copy(number):
        new = {old: str(uuid.UUID(int=chance.getrandbits(128))) for old in dict.fromkeys(parts[1::2])}
        new |= {name: name[0] + chance.randbytes(16).hex()[: len(name) - 1] for name in names}
        new[repository] = f"{number % REPOSITORIES:032}" if number % REPOSITORIES else repository
        return "".join(new[part] if index % 2 else part for index, part in enumerate(parts))

    return copy
