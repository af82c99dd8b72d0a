"""How `--test` and today's config files correct the commands of a session that goes on."""

from wakeline.contracts import record
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.model.session import Session
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import CommandsCorrected
from wakeline.contracts.settings import Commands, RepositoryFile
from wakeline.contracts.worker import Continuation
from wakeline.event_store.secrets import Secrets
from wakeline.launcher.config import load_config_and_commands, read_users_file
from wakeline.launcher.home import Home
from wakeline.services.conductor.corrections import with_withdrawals
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.workspace.sandboxes.config_secrets import check_test_flag


def correction(
    home: Home, history: record.History, choices: Continuation, secrets: Secrets, root: str | None = None
) -> list[Event]:
    """Nothing, if all is as it was. `root` is where the checkout is now. Blocks."""
    board = DECIDER.fold(history)
    session = board.session
    configured, changes = session.configured, {}
    if file := _todays_file(record.repository(history).at(root), choices):
        config, of_files = load_config_and_commands(home, file)
        # The record is masked, so a secret would otherwise differ every time.
        configured = Commands(**secrets.mask_data(of_files.model_dump(mode="json")))
        today = config.commands(None)
        changes = {name: getattr(today, name) for name in edited_settings(session, configured)}
    if choices.test is not None:
        check_test_flag(choices.test)
        changes |= {"test": choices.test, "test_fast": {}}
    changed = tuple(name for name, value in changes.items() if value != getattr(session.given, name))
    if not changed and choices.test is None and record.stop_cause(history) != "checks":
        return []
    commands = session.given.model_copy(update=changes)
    corrected = CommandsCorrected(commands=commands, configured=configured, changed=changed)
    return with_withdrawals(board, corrected)


def edited_settings(session: Session, configured: Commands) -> list[str]:
    """Only an edit counts, so that what a flag, a variable or an approved plan gave outlasts a resume."""
    earlier = session.configured or _as_if_configured(session.start.commands, configured)
    names = [name for name in Commands.model_fields if getattr(configured, name) != getattr(earlier, name)]
    return list(dict.fromkeys([*names, "test_fast"] if "test" in names else names))


def _as_if_configured(recorded: Commands, configured: Commands) -> Commands:
    """0.1.0 did not record where a command came from. What a flag or a variable may have given counts as not edited."""
    unset = configured.model_dump(exclude_defaults=True).keys() ^ Commands.model_fields.keys()
    unsure = unset | ({"test", "test_fast"} if recorded.test is not None else set())
    return recorded.model_copy(update={name: getattr(configured, name) for name in unsure})


def _todays_file(repository: Repository, choices: Continuation) -> RepositoryFile | None:
    if repository.pack:
        return None if choices.config is None else RepositoryFile("wakeline.toml", choices.config)
    if choices.config is not None:
        raise Refused("invalid", "`config` is for a repository that was sent; this one's checkout is read")
    return read_users_file(repository)
