"""Runs a planner's or a reviewer's calls in its throwaway sandbox, which starts with the first of them."""

from wakeline.contracts.agent import ToolCompleted
from wakeline.services.kit.service import Context
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.effects import Call
from wakeline.services.workspace.environments import setup_commands
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.session_resources import SessionResources
from wakeline.services.workspace.throwaways import Throwaway
from wakeline.services.workspace.tools import calls
from wakeline.services.workspace.workspace import Workspace

INTERRUPTED = "This command was interrupted: Wakeline stopped while it ran, and your sandbox's files and jobs are gone."
STARTED_AGAIN = (
    "[Your sandbox was lost, and you have a new one. The files that you wrote or changed, also in /tmp, "
    "and your background jobs are gone.]"
)
NO_NETWORK = "Do without it, and say what you could not try."


class ThrowawayCalls:
    def __init__(self, context: Context[State], resources: SessionResources) -> None:
        self._context = context
        self._resources = resources
        self._begun: set[int] = set()

    async def run(self, call: Call) -> ToolCompleted:
        """No host gate opens here: what a throwaway sandbox installs is of no use to the work."""
        workspace, clone = await self._resources.workspace(call.sandbox), self._resources.clone
        async with workspace.lock:
            state = self._context.state()
            own = state.throwaways[call.use.agent_id]
            if objection := calls.CLOSED if own.is_over else calls.fault_in_arguments(call.use):
                return call.use.result(objection, is_error=True)
            if call.cut_off or (call.seq in self._begun and call.use.tool == "Bash"):
                await workspace.stop()
                return call.use.result(INTERRUPTED, is_error=True, interrupted=True)
            notes = [] if workspace.is_live else await self._start(workspace, own, call)
            self._begun.add(call.seq)
            environ = workspace.environ(setup_commands.variables(state.session.commands))
            use = calls.with_current_root(call.use, state.former_roots, clone.repository.root)
            result, _ = await calls.run_call(use, state, workspace, clone, self._resources.settings.limits, environ)
            notes += calls.notes_on_former_roots(use, state.former_roots, clone.repository.root)
            if refused := workspace.take_refusals():
                notes.append(calls.note_on_network(refused.values(), NO_NETWORK))
            return result.model_copy(update={"output": "\n".join([result.output, *notes])})

    async def _start(self, workspace: Workspace, own: Throwaway, call: Call) -> list[str]:
        """Starts from nothing, so that a lost sandbox is lost whole. Gives what its agent should know."""
        environments = await self._resources.restore(own.tree, *filter(None, [own.before]))
        commands, notes = self._context.state().session.commands, [STARTED_AGAIN] * (call.seq != own.first_call)
        await workspace.remove()
        workspace.before = own.before
        await environments.prepare(commands)
        try:
            await environments.open(workspace, own.tree, commands, for_agent=True)
        except NotReady as failure:
            notes.append(calls.note_on_start(failure))
        return notes
