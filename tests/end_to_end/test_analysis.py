from tests.support.crew import Crew, bash, finish, write

ANALYSERS = """
[analysers.ruff]
command = "ruff check --isolated --no-cache --select F --output-format sarif ."
format = "sarif"
[analysers.chatty]
command = "echo all is well"
format = "sarif"
[analysers.todo]
command = "! grep -n TODO *.py"
"""


def test_only_the_findings_that_a_task_introduced_reach_its_coder_and_reviewer(world):
    world.configure(ANALYSERS)
    world.project({"old.py": "import os  # TODO one\n"})
    moved = "git mv old.py 'new name.py' || mv old.py 'new name.py'; sed -i '1i # Moved.' 'new name.py'"
    steps = [bash(moved), write("fresh.py", "import json\n"), finish(), write("fresh.py", "# TODO two\n"), finish()]

    result = world.run(Crew({"tidy": steps}))

    assert result.ending == (4, "unverified") and result.final["reasons"][0].startswith("Not Connected")
    assert "`echo all is well` is broken" in result.stderr
    feedback = world.asked("tidy")[3].last
    assert "fresh.py:1: error F401: `json` imported but unused" in feedback and "`os`" not in feedback
    review = world.asked("review")[0].text
    assert "Analyser ruff finds nothing new." in review and "F401" not in review
    assert "Analyser chatty is broken, as it was before, so nothing is known: its stdout is not JSON." in review
    assert "so it decides nothing" in review and "fresh.py:1:# TODO two" in review
    assert world.cli("replay", result.session, "--check").code == 0
