import json
import os
import threading
from contextlib import suppress
from dataclasses import replace

from websockets.sync.client import connect

from tests.support.crew import Crew, finish, write
from tests.support.waiting import until
from tests.support.world import API_KEY
from wakeline.contracts.gateway import API, FEED


def drain(terminal, shown):
    with suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as screen:  # Until its other end closes.
        while chunk := screen.read(65536):
            shown.extend(chunk)


def test_a_reply_is_on_the_feed_and_the_terminal_before_it_ends_masked_and_is_not_stored_in_pieces(world, monkeypatch):
    hold = threading.Event()
    # The stream is held in the middle of the text, which is the middle of the key.
    said = {"thinking": f"Pondering {API_KEY}.", "text": f"Before {API_KEY} after."}
    world.project()
    world.script(Crew({"T1": [replace(write("a.md", "a\n"), **said, hold=hold), finish()]}))
    up = world.spawn("up", "--port", 0)
    exported = dict(word.split("=") for word in up.stdout.readline().split()[1:])
    for name, value in {**exported, "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    url = f"{exported['WAKELINE_URL'].replace('http', 'ws')}{API}{FEED}?live=true"
    (terminal, device), shown, frames = os.openpty(), bytearray(), []
    threading.Thread(target=drain, args=(terminal, shown), daemon=True).start()

    with connect(url, additional_headers={"Authorization": f"Bearer {exported['WAKELINE_TOKEN']}"}, proxy=None) as feed:

        def read_until(condition):
            while not (frames and condition(frames[-1])):
                frames.append(json.loads(feed.recv(120)))
            return frames[-1]

        run = world.spawn("run", "Go", "--repo", world.repo, "--test", "true", "--yes", "--json", stderr=device)
        os.close(device)
        midway = read_until(lambda frame: frame["type"] == "live" and frame["text"])
        until(lambda: b"writing" in shown and b"Before" in shown)
        hold.set()
        printed = [json.loads(line) for line in run.stdout]
        read_until(lambda frame: frame["type"] == "SESSION_ENDED")

    assert (midway["task_id"], midway["thinking"], midway["text"]) == ("T1", "Pondering [secret].", "Before ")
    assert printed[-1]["outcome"] == "verified"
    assert API_KEY[:8] not in json.dumps(frames) + shown.decode(errors="replace")
    stored = world.events(printed[-1]["session_id"])
    assert [frame for frame in frames if frame["type"] != "live" and frame["session_id"] != "system"] == stored
    assert all("seq" in line for line in printed[:-1])
    assert [each["data"]["text"] for each in stored if each["type"] == "agent.message"] == ["Before [secret] after."]
