from tests.support.crew import Crew, bash, edit, finish, write
from tests.support.scripted_model import call
from tests.support.web import serving

NOISE = "seq -f 'test_error_%.0f ... ok' 9000"


def test_a_coder_keeps_its_folder_reads_a_page_and_is_shown_the_failures_first(world, tmp_path):
    (tmp_path / "guide.html").write_text("<h1>Adding</h1><p>See <a href=sums>sums</a>.")
    world.project({"docs/index.md": ""})
    with serving(tmp_path) as site:
        config = world.home / "config.toml"
        config.write_text(f'allowed_hosts = ["{site.host}"]\n{config.read_text()}')
        steps = [
            bash(f"cd docs; {NOISE}; echo 'KeyError: total'; {NOISE}"),
            call("WebFetch", url=f"http://{site.host}/guide.html"),
            edit("calc.py", "a + b", "a * b"),
            finish(),
            bash("ls"),
            edit("calc.py", "a * b", "a + b"),
            write("NOTES.md", "It adds.\n"),
            finish(),
        ]
        result = world.run(Crew({"T1": steps}))

    told = [asked.last for asked in world.asked("T1")]
    assert result.ending == (0, "verified")
    assert "\nKeyError: total\n" in told[1] and "/tmp/wakeline-output/" in told[1] and len(told[1]) < 17_000
    assert f"# Adding\n\nSee [sums](http://{site.host}/sums)." in told[2]
    assert "FAILED test_calc.py::test_add\n    assert 6 == 5 (test_calc.py:5)" in told[4].partition("Output of")[0]
    assert told[5].startswith("index.md\n")
    assert world.git("diff", "--name-only", "main", result.final["branch"]) == "NOTES.md"
    assert world.cli("replay", result.session, "--check").code == 0
