"""Fills an outside agent's home folder, and starts it in a sandbox that shows its installation."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from wakeline.contracts.agent_process import AgentLaunched, LaunchAgent
from wakeline.contracts.outside import MODEL_PATH, PLACEHOLDERS, TOOLS_PATH, OutsideAgent
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace import inside
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.environments import setup_commands
from wakeline.services.workspace.outside.conversation import Conversation
from wakeline.services.workspace.outside.process import JOB, Process
from wakeline.services.workspace.workspace import Workspace

DUMMY_KEY = "wakeline-adds-the-key"
_BRIDGE = ".wakeline-tools.py"
_OWN_FOLDERS = {"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state"}
"""It does not inherit these variables, which could lead to the user's sign-in."""
_PLACEHOLDER = re.compile("|".join(map(re.escape, PLACEHOLDERS)))
_PORT, _STDIO = "agent-port", "agent-stdio"


async def launch(
    request: LaunchAgent, agent: OutsideAgent, workspace: Workspace, state: State
) -> tuple[Process, AgentLaunched]:
    """The workspace has just been reset for this agent."""
    sandbox, placed = workspace.sandbox, workspace.launch.agent
    assert placed is not None
    home, stores = str(placed.home), state.conversations.get(request.conversation_of or "", ())
    conversation = Conversation(workspace.log, sandbox, home, agent.conversation, {*agent.files, _BRIDGE})
    process = Process(request, workspace, conversation, state.coders)
    given = Secrets.from_environment(agent.env)
    workspace.passed.mask_in(given)
    workspace.log.secrets.hide(given.hidden)
    sandbox.accept(_PORT, process.streams.on_connection)
    sandbox.accept(_STDIO, process.streams.stdio.set_result)
    url = f"http://127.0.0.1:{int(await sandbox.ask('listen_for_agent', purpose=_PORT))}/{request.url_prefix}"
    coder = state.session.settings.agents.get(request.name)
    model = (coder.model or "").partition("/")[2] if coder else ""
    values = dict(zip(PLACEHOLDERS, (model, url + MODEL_PATH, DUMMY_KEY, url + TOOLS_PATH, home), strict=True))

    def filled(text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: values[found[0]], text)

    await sandbox.ask("empty_folder", path=home)
    has_conversation = await conversation.restore(request.conversation_of or "", stores)
    files = {path: filled(text) for path, text in agent.files.items()}
    files[_BRIDGE] = Path(inside.__file__).with_name("tools_bridge.py").read_text(encoding="utf-8")
    for path, text in files.items():
        await sandbox.ask("create", text.encode(), path=f"{home}/{path}")
    usual = workspace.environ(setup_commands.variables(state.session.commands))
    environ = {name: value for name, value in usual.items() if name not in _OWN_FOLDERS}
    own = [*_own_folders(agent), *placed.installed_in]
    await sandbox.ask("link_home", home=home, own=own, usual=environ["HOME"], only=placed.linked)
    # Its children find its interpreter, and the project's commands still find their own first.
    path = os.pathsep.join(filter(None, [environ["PATH"], placed.argv[0].rpartition("/")[0]]))
    environ |= {"PATH": path, **{name: filled(value) for name, value in placed.env.items()}, "HOME": home}
    argv = list(map(filled, placed.argv))
    await sandbox.ask("start_agent", job=JOB, argv=argv, environ=environ, purpose=_STDIO, helpers=list(agent.helpers))
    await process.streams.open_stdio()
    return process, AgentLaunched(
        folder=str(workspace.working_folder),
        tools_url=url + TOOLS_PATH,
        tools_command=(workspace.launch.python, "-I", "-S", f"{home}/{_BRIDGE}", url + TOOLS_PATH),
        has_conversation=has_conversation,
        masks=dict(given.hidden),
    )


def _own_folders(agent: OutsideAgent) -> Iterator[str]:
    """Those that must be real folders in its home, since no conversation is looked for behind a link."""
    yield from _OWN_FOLDERS.values()
    yield from (re.split(r"[*?[]", pattern)[0].rpartition("/")[0] for pattern in agent.conversation)
