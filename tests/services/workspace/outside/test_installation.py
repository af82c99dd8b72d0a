import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.services.workspace.outside.hosting import AGENT
from tests.support.dummies import github_token
from wakeline.contracts.base import Refused
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.outside.installation import AgentCommand, Installation, Word

PROGRAM = "\x7fELF"
NODE = "#!/usr/bin/env node\n"
BESIDE = ("diary.txt", ".env", "credentials.json", "auth.json", "api_keys.txt", "secrets.py", "server.pem")


def write(folder, files):
    for path, content in files.items():
        (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            file.symlink_to(content)
        else:
            file.write_text(content.replace("HOME", str(folder)))
            file.chmod(0o755 if content.startswith(("#!", PROGRAM)) else 0o644)


def seen(home, *words, reads=(), env=None):
    """The files under the home folder that the agent could read."""
    environ = {"HOME": str(home), "PATH": f"{home}/bin:{home}/node/bin", "CODEX_HOME": f"{home}/tools/work"}
    command = AgentCommand(words, reads, env or {}, environ, Secrets(), home / ".wakeline")
    installation = Installation(command, home / "project")
    words = [*command.launcher(), *command.arguments()]
    command.variables(lambda word: words.append(word) or "")
    for word in words:
        if isinstance(word, Word):
            installation.add(word.path)
    installation.add_others()
    hidden = {path for path, text in installation.hidden().items() if not text}
    files = [file for real in installation.paths.values() for file in (real, *real.rglob("*")) if file.is_file()]
    return {str(file.relative_to(home)) for file in files if hidden.isdisjoint((file, *file.parents))}


CASES = {
    "a script, with what it imports and names": (
        ["python3", "~/agent.py"],
        {
            "agent.py": f"import os, helper, secrets\nfrom parts.a import b\nopen('plan.json')\n{BESIDE[1:]}",
            "helper.py": "import deeper",
            **dict.fromkeys(["deeper.py", "plan.json", "parts/a.py", "parts/prompt.md"], "x"),
        },
        {"other.py": "x", "parts/.env": "x", "os/notes.txt": "x", **dict.fromkeys(BESIDE, "PRIVATE KEY")},
    ),
    "a script's data, if all of its path is named": (
        ["python3", "~/agent.py"],
        {
            "agent.py": "import code\nhere / 'prompts' / 'a.md', 'data/b.txt', me.with_suffix('.toml'), '/x/diary.txt'",
            **dict.fromkeys(["prompts/a.md", "data/b.txt", "agent.toml"], "x"),
        },
        dict.fromkeys(["prompts/c.md", "other/a.md", "code/work.py", "diary.txt", "agent.log"], "x"),
    ),
    "an agent that is installed beside a sign-in": (
        ["python3", "~/.gemini/agent.py", "~/.gemini/google_accounts.json.old", "~/dotfiles", "~/tools"],
        {
            ".gemini/agent.py": "'plan.json', 'oauth_creds.json', 'google_accounts.json', '../.codex/auth.json'",
            **dict.fromkeys([".gemini/plan.json", "dotfiles/vimrc", "tools/a.md"], "x"),
        },
        {
            **dict.fromkeys([f".gemini/google_accounts.json{end}" for end in ("", ".old")], "x"),
            **dict.fromkeys([".gemini/oauth_creds.json", "dotfiles/codex", "tools/work/history.jsonl"], "x"),
            ".codex/auth.json": Path("../dotfiles/codex"),
        },
    ),
    "a global npm package, and the Node of its prefix": (
        ["~/nvm/bin/agent"],
        {
            "nvm/bin/node": PROGRAM,
            "nvm/lib/libnode.so": PROGRAM,
            "nvm/lib/node_modules/@a/agent/cli.js": NODE,
            "nvm/lib/node_modules/@a/agent/node_modules/dep/index.js": "x",
        },
        {
            "nvm/bin/agent": Path("../lib/node_modules/@a/agent/cli.js"),
            **dict.fromkeys(["nvm/etc/npmrc", "nvm/bin/other", "nvm/lib/node_modules/@a/agent/.npmrc"], "x"),
            "node/bin/node": PROGRAM,
        },
    ),
    "a Node script, with its project's packages": (
        ["node", "~/mine/src/agent.mjs"],
        {
            "node/bin/node": PROGRAM,
            "mine/src/agent.mjs": "import a from '../lib/a.js'; read('../../diary.txt')",
            **dict.fromkeys(["mine/lib/a.js", "mine/package.json", "mine/node_modules/sdk/index.js"], "x"),
        },
        dict.fromkeys(["diary.txt", "mine/.npmrc", "mine/src/other.js", "mine/node_modules/.env"], "x"),
    ),
    "a wrapper on PATH": (
        ["agent"],
        {"bin/agent": '#!/bin/sh\n. HOME/env.sh\nexec HOME/opt/run HOME/diary.txt "$@"', "opt/run": PROGRAM},
        {"bin/other": PROGRAM, "env.sh": "x", "diary.txt": "x", "lib/a.so": PROGRAM},
    ),
    "a virtualenv, with a package that is installed from its sources": (
        ["~/venv/bin/python", "-m", "mine"],
        {
            "venv/pyvenv.cfg": "home = HOME/py/bin",
            "venv/lib/python3.11/site-packages/mine.pth": "HOME/work",
            **dict.fromkeys(["py/bin/python3", "py/lib/python3.11/os.py", "work/mine/__init__.py"], PROGRAM),
        },
        {
            "venv/bin/python": Path("../../py/bin/python3"),
            **dict.fromkeys(["venv/pip.conf", "venv/bin/activate", "work/notes.txt", "py/share/notes"], "x"),
        },
    ),
    "arguments, unless they are too wide or hold a sign-in": (
        ["/bin/true", "--rules=~/rules.md", "~/", "~/.codex", "~/.ssh/config", "~/.wakeline/config.toml", "~/project"],
        {"rules.md": "x"},
        dict.fromkeys([".codex/auth.json", ".codex/log", ".ssh/config", ".wakeline/config.toml", "project/a.py"], "x"),
    ),
}


@pytest.mark.parametrize(("words", "needed", "others"), CASES.values(), ids=CASES)
def test_only_what_the_command_needs_is_shown(tmp_path, words, needed, others):
    write(tmp_path, needed | others)
    assert seen(tmp_path, *words) == set(needed)


def test_more_can_be_named(tmp_path):
    write(tmp_path, {"skills/a.md": "x", "skills/.env": "x"})
    assert seen(tmp_path, "/bin/true", reads=["~/skills"]) == {"skills/a.md"}
    with pytest.raises(Refused, match="`reads` names skills"):
        seen(tmp_path, "/bin/true", reads=["skills"])
    write(tmp_path, dict.fromkeys(["plan.json", "lib/a.py", "cache/a", ".claude/history"], "x"))
    with pytest.raises(Refused, match="may hold a credential"):
        seen(tmp_path, "/bin/true", reads=["~/.claude"])
    env = {"PLAN": "~/plan.json", "PYTHONPATH": "src:~/lib", "XDG_CACHE_HOME": "~/cache", "CONFIG": "~/.claude"}
    assert seen(tmp_path, "/bin/true", env=env) == {"plan.json", "lib/a.py"}


async def test_a_virtualenv_runs_a_script_of_the_checkout_and_no_other_sandbox_sees_them(bench, coder, tmp_path):
    home = Path(os.environ["HOME"])
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    (packages,) = home.glob("venv/lib/*/site-packages")
    write(packages, {"sdk.py": ""})
    await bench.start({"tools/agent.py": "the committed one"}, test=f"ls {home}/venv")
    write(bench.repo, {"tools/agent.py": f"import sdk\nopen(__file__[:-8] + 'plan.txt')\n{AGENT}"})
    write(bench.repo, {"tools/plan.txt": f"use {github_token()}"})
    coder.configure(command=(f"{home}/venv/bin/python", str(bench.repo / "tools/agent.py")))
    await coder.start()

    looks = f'cat tools/*; echo; cut -c-11 /run/wakeline/agent"$PWD"/tools/plan.txt; touch {packages}/x 2>&1'
    own, plan, refusal = (await coder.run(looks)).splitlines()
    assert (own, plan) == ("the committed one", "use [secret") and "Read-only" in refusal
    assert (await bench.check(bench.base)).test.exit_code != 0
    await coder.close()
    assert (await bench.bash(f"ls {home}/venv")).is_error

    coder.configure(command=("no-such-agent",))
    with pytest.raises(Refused, match="is not installed") as refused:
        await coder.start()
    assert refused.value.code == "setup"


async def test_an_agent_keeps_its_conversation_in_the_folder_where_it_is_installed(bench, coder):
    write(home := Path(os.environ["HOME"]), {".codex/agent.py": AGENT, ".codex/auth.json": "{}", "plan.txt": "Go\n"})
    coder.configure(command=("python3", f"{home}/.codex/agent.py"), env={"PLAN": "~/plan.txt"})
    await bench.start({"a": ""})
    process = await coder.start()
    assert await coder.run("cat $PLAN | tee ~/.codex/talk.txt; ls ~/.codex") == "Go\nagent.py\ntalk.txt\n"
    await process.store_conversation()
    assert (await coder.start("w")).has_conversation
    assert await coder.run("cat ~/.codex/talk.txt") == "Go\n"

    write(home, {".codex/agent.py": "import missing"})
    assert "name that in `reads`" in await (await coder.start()).last_words()


async def test_a_link_that_the_set_up_left_does_not_redirect_the_installation(bench, coder, tmp_path):
    write(home := Path(os.environ["HOME"]), {"mine/agent.py": AGENT})
    (elsewhere := tmp_path / "elsewhere").mkdir()
    coder.configure(command=("python3", f"{home}/mine/agent.py"))
    await bench.start({"a": ""}, setup=f"ln -s {elsewhere} ~/mine")
    with pytest.raises(Refused, match="put a link") as refused:
        await coder.start()
    assert refused.value.code == "setup" and not any(elsewhere.iterdir())
