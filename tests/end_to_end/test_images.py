import pytest

from tests.support.crew import Crew, edit, finish, plan, task
from tests.support.pictures import halves, phone_photo, saved
from tests.support.scripted_model import call
from tests.support.world import BROKEN_CALC

LOOK = call("Read", file_path="chart")


def test_images_of_the_goal_and_of_read_are_recorded_and_move_with_a_fork(world, monkeypatch):
    world.project({"calc.py": BROKEN_CALC, "chart": saved(halves((30, 20)), "GIF")})
    (photo := world.folder / "photo.jpg").write_bytes(phone_photo(size=(3000, 1500)))
    steps = [LOOK, edit("calc.py", "a * b", "a + b"), finish()]

    result = world.run(Crew({"T1": steps}, plans=[LOOK, plan(task("T1"))]), "--image", photo)

    assert result.ending == (0, "verified")
    assert "photo.jpg: 3000x1500 pixels, scaled down to 2000x1000" in result.stderr
    (attached,) = world.data(result.session, "SESSION_STARTED")[0]["images"]
    assert (attached["name"], attached["media_type"], attached["width"]) == ("photo.jpg", "image/jpeg", 2000)
    planners, coders = (each for each in world.data(result.session, "agent.tool_completed") if each["tool"] == "Read")
    (read,) = coders["images"]
    assert planners["images"] == [read] and (read["media_type"], read["width"]) == ("image/png", 30)

    at = world.events(result.session, "agent.file_edited")[0]["seq"]
    fork = world.cli("fork", result.session, "--at", at, "--yes", "--json").session
    (archive := world.folder / "fork.jsonl").write_text(world.cli("export", fork).stdout)
    world.home = world.folder / "second-home"
    monkeypatch.setenv("WAKELINE_HOME", str(world.home))

    assert world.cli("import", archive).code == 0
    assert {attached["digest"], read["digest"]} <= {line.get("blob") for line in world.cli("export", fork).lines}
    assert world.cli("verify").code == 0
    assert world.cli("status", fork, "--json").final["images"] == [attached]
    assert "[image: photo.jpg]" in world.cli("replay", result.session).stdout
    goal = world.cli("export", fork, "--format", "atif").final["steps"][0]
    assert goal["extra"] == {"images": [attached]} and goal["message"].endswith("[image: photo.jpg]")


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["gone.png"], "gone.png: the image cannot be read: No such file"),
        (["."], "the image cannot be read: Is a directory"),
        (["good.jpg", "notes.png"], "notes.png: it is not a PNG, JPEG"),
        (["good.jpg"] * 11, "--image was given 11 times, and the limit is 10"),
    ],
)
def test_a_bad_image_is_refused_before_anything_starts(world, names, words):
    (world.folder / "good.jpg").write_bytes(phone_photo())
    (world.folder / "notes.png").write_text("Not a picture.")

    result = world.run(Crew({"T1": [finish()]}), *(f"--image={world.folder / name}" for name in names))

    assert (result.code, len(result.stderr.splitlines())) == (2, 1) and words in result.stderr
    assert not world.model.requests and not (world.home / "store").exists()
