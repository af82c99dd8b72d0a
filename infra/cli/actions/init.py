"""Writes the commented config.toml."""

from importlib import resources

from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.launcher.home import Home


async def init() -> None:
    home = Home.from_environment()
    home.prepare()
    template = resources.files("wakeline.launcher").joinpath("config.template.toml").read_text(encoding="utf-8")
    try:
        with home.config.open("x", encoding="utf-8") as file:
            file.write(template)
    except FileExistsError:
        Screen().result(f"{home.config} already exists, and was left as it is.")
    except OSError as error:
        raise Refused("setup", f"cannot write {home.config}: {error.strerror}") from error
    else:
        Screen().result(f"Wrote {home.config}\nName a model there, set its key, and check with `wakeline doctor`.")
