"""What a session's sandboxes get from the user's git besides commits. It is read once, so all of them agree."""

import json
from dataclasses import astuple, dataclass

from wakeline.contracts.base import digest_of
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.landmarks import find_landmarks
from wakeline.services.workspace.git.lfs import LargeFiles
from wakeline.services.workspace.git.remotes import Remotes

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
    remotes: Remotes

    @classmethod
    def find(cls, clone: Clone) -> "GitExtras":
        """Blocks."""
        remotes = Remotes.find(clone)
        landmarks = find_landmarks(clone, remotes.followed_by(clone.repository.base_name))
        return cls(landmarks, LargeFiles(clone), _config(clone), remotes.of(landmarks))

    def fingerprint(self) -> str:
        found = [self.landmarks, self.large_files.sizes, self.config, astuple(self.remotes)]
        return digest_of(json.dumps(found, sort_keys=True).encode())


def _config(clone: Clone) -> str:
    """Of the user's own settings, it has only the few words that the repositories which tests make depend on."""
    lines = ["[user]", "name = Wakeline", "email = wakeline@localhost"]
    asked = ("config", "--global", "--includes", "--get-regexp", f"^({'|'.join(_HARMLESS_SETTINGS)})$")
    for line in () if clone.repository.pack else clone.user.text(*asked, ok=(0, 1, 128)).splitlines():
        key, _, value = line.partition(" ")
        if key in _HARMLESS_SETTINGS and value.replace("-", "").isalnum():
            lines.append(f"{_HARMLESS_SETTINGS[key]} = {value}")
    return "\n".join([*lines, ""])
