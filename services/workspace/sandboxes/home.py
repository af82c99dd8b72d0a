"""The settings that tools need in a sandbox. They are files in its home folder, since tests react to variables."""

import json
from pathlib import Path

PNPM_STORE = ".local/share/pnpm/store"
UV_WRAPPER = """\
#!/bin/bash
# In the repository, `uv run` would ask the network whether what is installed is up to date.
at=1
while [[ ${{!at}} == -* ]]; do [[ ${{!at}} =~ ^--(directory|project)$ ]] && ((at++)); ((at++)); done
if [[ ${{!at}} == run && $PWD/ == {root}/* ]]; then set -- "${{@:1:at}}" --no-sync "${{@:at+1}}"; fi
mapfile -t programs < <(type -ap uv)
for program in "${{programs[@]}}"; do [[ $program -ef $0 ]] || exec "$program" "$@"; done
echo "uv: command not found" >&2
exit 127
"""


def tool_settings(home: Path, root: Path, git_config: str) -> dict[str, str]:
    """By their paths in the home folder."""
    trusted = json.dumps([str(root)], ensure_ascii=False)
    return {
        ".gitconfig": git_config,
        # An install that needs no registry would still be refused a host for these, and a person would be asked.
        ".npmrc": "update-notifier=false\naudit=false\n",
        ".config/pip/pip.conf": "[global]\ndisable-pip-version-check = true\n",
        # The cache and the virtualenv are different mounts, which no hard link can cross.
        ".config/uv/uv.toml": 'link-mode = "copy"\n',
        # Left to itself, pnpm would start a store on the repository's mount. Version 11 reads the second file.
        ".config/pnpm/rc": f"store-dir={home / PNPM_STORE}\n",
        ".config/pnpm/config.yaml": f"storeDir: {home / PNPM_STORE}\n",
        ".config/mise/config.toml": f"[settings]\ntrusted_config_paths = {trusted}\n",
        # Maven would refuse what came through a mirror, which only the user's settings.xml names.
        ".mavenrc": 'MAVEN_OPTS="$MAVEN_OPTS -Daether.enhancedLocalRepository.trackingFilename=_any.repositories"\n',
    }
