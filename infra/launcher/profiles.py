"""The profiles that are built in, and the choice of one by name."""

from collections.abc import Mapping

from wakeline.contracts.base import Refused
from wakeline.contracts.settings import DEFAULT_PROFILE, Profile
from wakeline.contracts.tools import tool_spec, tools_for

DOCUMENTING = """\
The documentation is part of each change. A change is user-facing when it alters what users type, call, configure or \
see. Such a change also updates the pages that describe it, and adds an entry to the changelog in that file's own \
style; if there is no changelog, it starts CHANGELOG.md. A plan names these files in the task that makes the change, \
and a review asks for rework when they are missing or untrue. A change that is not user-facing leaves them alone."""

BUILT_IN = {DEFAULT_PROFILE: Profile(), "coding": Profile(solo=True), "documenter": Profile(prompt=DOCUMENTING)}


def find(name: str, configured: Mapping[str, Profile]) -> Profile:
    """A table with a built-in profile's name changes only the keys that it sets."""
    if name not in configured and name not in BUILT_IN:
        raise Refused("invalid", f"there is no profile {name!r}; there are {', '.join({**BUILT_IN, **configured})}")
    own = configured[name].model_dump(exclude_none=True) if name in configured else {}
    profile = BUILT_IN.get(name, Profile()).model_copy(update=own)
    if unknown := [tool for tool in profile.tools or () if "coder" not in tool_spec(tool).offered_to]:
        offered = ", ".join(tools_for("coder"))
        raise Refused("setup", f"profile {name}: coders have no tool {unknown[0]!r}, only {offered}")
    return profile
