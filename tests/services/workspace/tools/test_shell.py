import re

from wakeline.contracts.agent import ToolCompleted
from wakeline.services.kit.failures import clip_check_output


async def test_bash_keeps_its_folder_however_a_command_ends_and_each_agent_has_its_own(bench):
    await bench.start({"a b/c/d/e/f/g": "g", "top": "top", ".gitignore": "*.local\n"})
    steps = [
        ("cd 'a b'; false", {}, "a b"),
        ("set -eux; trap : EXIT; cd c; exit 3", {}, "a b/c"),
        ("cd d; exec sleep 600", {"timeout": 0.5}, "a b/c/d"),
        ("(cd e); cd e | cat; bash -c 'cd e'; cd nowhere", {}, "a b/c/d"),
        ("pwd; cd e", {"run_in_background": True}, None),
        ("mkdir -p x/y; pushd x/y; rm -r ../../x", {}, "a b/c/d"),
        ("builtin cd e", {}, "a b/c/d/e"),
        ("echo 'command cd f' >/tmp/go; source /tmp/go", {}, "a b/c/d/e/f"),
        ("cd ../..; cd e", {}, "a b/c/d/e"),
        ("cd -", {}, "a b/c/d"),
        ("cat > b.local <<EOF\nb\nEOF", {}, "a b/c/d"),
    ]
    results = [await bench.bash(command, **options) for command, options, _ in steps]
    helper = bench.use("Bash", command="pwd; cd /tmp").model_copy(update={"agent_id": "helper"})
    here = f"{bench.repo}/a b/c/d"

    assert [each.folder for each in results] == [folder for *_, folder in steps]
    assert f"[Bash is now in {bench.repo}/a b. The other" in results[0].output
    assert "_wakeline" not in results[1].output
    assert results[3].output == f"bash: cd: nowhere: No such file or directory\n[Exit code 1]\n[Bash is in {here}.]"
    assert "a b/c/d/b.local" in results[-1].output, "a write that git ignores is known by its real path"
    assert (await bench.call("Monitor", id=1, wait_seconds=60)).output.endswith(f"{here}\n")
    assert (await bench.request(helper, ToolCompleted)).output.startswith(f"{bench.repo}\n")
    assert f"taken as {bench.repo}/new" in (await bench.call("Write", file_path="new", content="")).output
    assert (await bench.call("Read", file_path="top")).output == "     1\ttop"

    await bench.resume()
    assert (await bench.bash("pwd; mkdir /tmp/x; cd /tmp/x")).output.startswith(f"{here}\n")
    await bench.resume()
    refused = await bench.bash("touch made")
    assert (refused.folder, refused.exit_code) == ("/tmp", None) and "/tmp/x is gone" in refused.output


async def test_long_output_keeps_its_failures_and_names_a_masked_file_that_holds_the_rest(bench):
    key = bench.log.secrets.values[0]
    passes = "seq -f 'tests/test_errors.py::test_error_%.0f PASSED' "
    script = (
        f"{passes} 3000; printf 'key {key[:9]}\\033[0m{key[9:]}\\0\\n'; {passes} 150000\n"
        f"echo before; echo 'FAIL: test_sum (t.Sum)'; echo 'got 3, with {key}'; {passes} 150000"
    )
    await bench.start({"run.sh": script})
    result = await bench.bash("bash run.sh")
    await bench.bash("bash run.sh", run_in_background=True)
    watched = await bench.call("Monitor", id=1, wait_seconds=60)
    path = re.search(r"output is in (\S+)", result.output)[1]

    for output in (result.output, watched.output):
        assert "before\nFAIL: test_sum (t.Sum)\ngot 3, with [secret" in output and len(output) < 16_100
    assert result.snapshot is None and "/job1.log" in watched.output
    assert "3001\tkey [secret" in (await bench.call("Read", file_path=path, offset=3001, limit=1)).output
    assert "got 3, with [secret" in (await bench.call("Grep", pattern="^got", path=path)).output
    assert (await bench.bash(f"grep -c test_sum {path}; find {path} -size +9M")).output == "1\n[Exit code 0]"
    assert key[:9] not in (await bench.bash(f"grep ^key {path} | cut -c-13")).output

    await bench.resume()
    assert f"[{path} is gone" in (await bench.call("Read", file_path=path)).output


async def test_a_checks_long_output_is_a_masked_file_for_any_agent_that_names_it_even_after_a_resume(bench):
    await bench.start({"key": ""}, lint=f"seq 40000; echo {bench.log.secrets.values[0]}; seq 40000; false")
    lint = (await bench.check(bench.base)).lint
    path = re.search(r"output is in (\S+)", clip_check_output(lint.output, 2000, lint.whole_output))[1]
    await bench.resume()

    assert (await bench.bash(f"sed -n 40000,40001p {path} | cut -c-7")).output == "40000\n[secret\n[Exit code 0]"
