"""What a session's sandboxes get from the user's git besides commits. It is read once, so all of them agree."""

import json
from dataclasses import dataclass

from wakeline.contracts.base import digest_of
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.landmarks import find_landmarks
from wakeline.services.workspace.git.lfs import LargeFiles

_HARMLESS_SETTINGS = {
    "init.defaultbranch": "[init]\ndefaultBranch",
    "protocol.file.allow": '[protocol "file"]\nallow',
    "pull.rebase": "[pull]\nrebase",
}


@dataclass(frozen=True)
class GitExtras:
    landmarks: dict[str, str]
    large_files: LargeFiles
    config: str
    """Takes the place of the user's global config."""

    @classmethod
    def find(cls, clone: Clone) -> "GitExtras":
        """Blocks."""
        return cls(find_landmarks(clone), LargeFiles(clone), _config(clone))

    def fingerprint(self) -> str:
        return digest_of(json.dumps([self.landmarks, self.large_files.sizes, self.config], sort_keys=True).encode())


def _config(clone: Clone) -> str:
    """Of the user's own settings, it has only the few words that the repositories which tests make depend on."""
    lines = ["[user]", "name = Wakeline", "email = wakeline@localhost"]
    asked = ("config", "--global", "--includes", "--get-regexp", f"^({'|'.join(_HARMLESS_SETTINGS)})$")
    for line in () if clone.repository.pack else clone.user.text(*asked, ok=(0, 1, 128)).splitlines():
        key, _, value = line.partition(" ")
        if key in _HARMLESS_SETTINGS and value.replace("-", "").isalnum():
            lines.append(f"{_HARMLESS_SETTINGS[key]} = {value}")
    return "\n".join([*lines, ""])
