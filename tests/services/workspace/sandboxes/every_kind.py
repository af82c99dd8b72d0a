"""What holds for every kind of sandbox. A subclass names its kind; those that need an engine are in tests/engines."""

import re

import pytest

from tests.services.workspace.network.browsing import contacts, fetch, send
from tests.services.workspace.network.previewing import SERVER, ports
from tests.services.workspace.network.previewing import fetch as preview
from tests.support.pictures import opened, phone_photo
from tests.support.waiting import eventually
from tests.support.web import serving
from wakeline.contracts.settings import Limits
from wakeline.contracts.workspace import SandboxSpawned

SETUP = "mkdir -p node_modules/.bin && (cd node_modules/.bin; echo 'echo from the set-up' >tool; chmod +x tool)"


class EveryKind:
    kind: str

    @pytest.fixture
    def start(self, bench):
        return lambda files, **more: bench.start(files, sandbox=self.kind, **more)

    async def test_work_is_recorded_and_comes_back_in_a_new_sandbox(self, bench, start):
        files = {"a": "a\n", "gone": "", "w.bat": "w\n", ".gitattributes": "*.bat eol=crlf\n", ".gitignore": "junk\n"}
        await start(files)
        assert (await bench.first(SandboxSpawned)).kind == self.kind
        untouched = await bench.bash("git status --short; git log --oneline | wc -l; wc -c <w.bat")
        assert (untouched.output, untouched.tree) == ("1\n3\n[Exit code 0]", bench.base)

        await bench.call("Edit", file_path=str(bench.repo / "a"), old_string="a", new_string="é")
        done = await bench.bash("rm gone; echo 'echo ran' >run; chmod +x run; ln -s a link; touch junk")
        await bench.resume()
        again = await bench.bash("./run; cat link; test ! -e gone")

        assert (again.output, again.tree) == ("ran\né\n[Exit code 0]", done.tree)
        assert await bench.texts(done.tree, "a", "gone", "junk", "w.bat") == {"a": "é\n", "w.bat": "w\n"}
        assert (await bench.call("Grep", pattern="ran")).output == "run:1:echo ran"

        long = await bench.bash(r"cd /tmp; printf '%s\n' {1..50000} 'FAIL: test_a' {1..50000}")
        saved = re.search(r"output is in /tmp/(\S+)", long.output)[1]
        assert "\nFAIL: test_a\n" in long.output
        assert (await bench.bash(f"wc -l <{saved}")).output.startswith("100001\n")

    async def test_read_shows_an_image_by_its_content(self, bench, start):
        await start({"photo": phone_photo(), "cut.jpg": phone_photo()[:300], "logo.svg": "<svg/>\n"})

        photo, cut, logo = [await bench.call("Read", file_path=path) for path in ("photo", "cut.jpg", "logo.svg")]

        (image,) = photo.images
        assert photo.output == f"photo is an image of 80x40 pixels (id {image.digest[:8]})."
        assert opened(await bench.log.get(image.digest)).size == (80, 40)
        assert cut.is_error and cut.output == "cut.jpg: it is a JPEG file that is damaged or cut short"
        assert (logo.output, logo.images) == ("     1\t<svg/>", ())

    async def test_only_allowed_hosts_are_reached_and_nothing_of_the_user_is_seen(self, bench, start, tmp_path):
        (tmp_path / "page").write_text("the page")
        (tmp_path / "large").write_bytes(bytes(5_000_000))
        with serving(tmp_path, "127.0.0.2") as allowed, serving(tmp_path) as other:
            await start({"a": ""}, allowed=(allowed.host,))
            download = f"import urllib.request as u; print(len(u.urlopen('http://{allowed.host}/large').read()))"
            assert (await bench.bash(f'python3 -c "{download}"')).output.startswith("5000000\n")
            assert "403 Forbidden" in (await bench.bash(fetch(other.host))).output
            assert "refused" in (await bench.bash(send(r"GET /page HTTP/1.0\r\n\r\n", other.server_port))).output
        assert other.asked == []
        assert await contacts(bench) == {("coder", allowed.host, "reached"): 1, ("coder", other.host, "refused"): 1}

        seen = await bench.bash(f"echo key=$OPENAI_API_KEY; grep CapEff /proc/self/status; cat {tmp_path}/page")
        assert seen.output.startswith("key=\nCapEff:\t0000000000000000\n") and "No such file" in seen.output
        assert (await bench.bash("touch /usr/bin/planted")).exit_code == 1

    async def test_one_set_up_serves_the_agent_and_the_checks_beside_their_services(self, bench, start):
        service = {"start": "python3 server.py 5432", "ready": ": </dev/tcp/127.0.0.1/5432"}
        test = "tool; cat ~/stamp; : </dev/tcp/127.0.0.1/5432 && test ! -e junk"
        files = {"server.py": SERVER, ".gitignore": "junk\n"}
        await start(files, setup=f"{SETUP} && echo $RANDOM$RANDOM >~/stamp", services={"db": service}, test=test)

        first = await bench.bash(f"{test}; touch junk new; rm node_modules/.bin/tool ~/stamp")
        checked = (await bench.check(first.tree)).test
        assert checked.passed and checked.output.startswith("from the set-up\n")
        assert first.output == f"{checked.output}[Exit code 0]"

        await bench.bash("python3 server.py 8000", run_in_background=True)
        assert await eventually(lambda: ports(bench)) == (8000,)
        assert (await preview(bench, 8000, target="/2", body=b"ho")).body == b"hoho"

    async def test_a_command_that_takes_too_much_is_stopped_and_the_sandbox_goes_on(self, bench, start):
        await start({"a": "", ".gitignore": "junk\n"}, limits=Limits(memory_mb=100, disk_mb=16, processes=32))
        await bench.bash("head -c 6M /dev/zero >/tmp/earlier; sleep 0.02")
        for place in ("/tmp/big", "~/big", "junk"):
            # Bit by bit, since space that another test frees can hide one write.
            growing = f"for n in {{1..40}}; do head -c 4M /dev/zero; sleep 0.02; done >{place}"
            filled = await bench.bash(f"echo work >{len(place)}.txt; {growing}; sleep 600")
            assert filled.exit_code == 137 and "over 16 MB of files (limits.disk_mb)" in filled.output
            left = await bench.bash(f"test ! -e {place} && test -s {len(place)}.txt && test -s /tmp/earlier")
            assert left.exit_code == 0

        greedy = await bench.bash("""python3 -c 'import time; held = b"x" * 200_000_000; time.sleep(600)'""")
        assert (greedy.exit_code, "Timed out" in greedy.output) == (137, False)

        # A kernel's limit makes the fork fail. Otherwise the runner stops them.
        many = "import subprocess as s; [p.wait() for p in [s.Popen(['sleep', '600']) for _ in range(40)]]"
        crowded = await bench.bash(f'(python3 -c "{many}" || kill -9 0)')
        assert "limits.processes" in crowded.output or "Resource temporarily unavailable" in crowded.output
        assert (await bench.bash("echo fine")).output == "fine\n[Exit code 0]"
