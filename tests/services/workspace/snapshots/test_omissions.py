import re

from tests.services.workspace.episodes import lose_the_cache
from wakeline.contracts.conductor import TaskCreated
from wakeline.contracts.planner import TaskSpec


async def lost_at_the_end(bench):
    left_out = (await bench.call("finish", summary="")).left_out
    return {path for each in left_out if each.is_loss for path in each.paths}


async def test_what_the_coder_wrote_is_missed_and_by_products_are_not(bench):
    await bench.start({".gitignore": "*.local\n/lib\n/build\n/made\n*.txt\n", "src/a.py": "a\n"})
    await bench.bash("mkdir lib build; seq 3 > made; seq 3 > lib/old; echo x > build/a; truncate -s 11M run.log")
    await bench.call("Edit", file_path="lib/old", old_string="2", new_string="debug")
    await bench.call("Edit", file_path="lib/old", old_string="debug", new_string="2")
    assert not await lost_at_the_end(bench)

    told = await bench.bash("mv src/a.py lib/; mkfifo pipe; truncate -s 11M data; cat > a.local <<EOF\nx\nEOF")
    await bench.call("Write", file_path="build/by-hand.js", content="x")
    everything = {"lib/a.py", "pipe", "data", "a.local", "build/by-hand.js"}
    assert all(path in told.output for path in everything - {"build/by-hand.js"})
    assert await lost_at_the_end(bench) == everything

    await lose_the_cache(bench)
    assert await lost_at_the_end(bench) == everything, "a new sandbox has none of them, and they are still missed"

    await bench.bash("rm -f pipe a.local build/by-hand.js lib/a.py; seq 3 > data")
    assert not await lost_at_the_end(bench)


async def test_scratch_that_git_ignores_is_missed_only_if_it_was_asked_for(bench):
    await bench.start({".gitignore": ".env*\n/tmp\n/dist\n", "src/a.py": "a\n"})
    spec = TaskSpec(id="T1", title="Do it", description="Read process.env, and set the port in .env.test.")
    await bench.say(TaskCreated(task_id="T1", spec=spec, round=1))
    await bench.call("Write", file_path="tmp/try.py", content="x")
    await bench.bash("echo A=1 | tee .env .env.test .env.example tmp/forced; cp -r src dist; git add -f tmp/forced")
    assert await lost_at_the_end(bench) == {".env.test", ".env.example", "tmp/forced"}


async def test_a_mark_reaches_no_tree_and_broken_syntax_is_pointed_out(bench):
    await bench.start({"a.js": f"a\n{'x' * 50_000}\n", "b.json": "{}\n"})
    read = re.sub(r"(?m)^ *\d+\t", "", (await bench.call("Read", file_path="a.js")).output)

    written = await bench.call("Write", file_path="a.js", content=read)
    assert written.is_error and "Nothing was written. [... 48,000 more characters]" in written.output
    copied = await bench.bash(f"cat > copy.js <<'EOF'\n{read}\nEOF")
    assert copied.tree == bench.base and await lost_at_the_end(bench) == {"copy.js"}

    broken = await bench.call("Edit", file_path="b.json", old_string="}", new_string='"a"}')
    assert "b.json is now not valid JSON: Expecting ':'" in broken.output and broken.unsettled.broken
    await bench.resume()
    assert not (await bench.bash("echo {} > b.json; cp a.js copy.js")).unsettled.lines
