"""What the manifests of npm, pnpm, Yarn and Bun declare, and the commands that install it."""

import json
import posixpath
import re
from typing import Any

import yaml

from wakeline.services.kit.manifests import NODE_LOCK_FILES, load_json
from wakeline.services.workspace.environments.manifests.ecosystem import (
    Ecosystem,
    Installer,
    PackageChange,
    failing_command,
    lines_matching,
    picked,
    significant_lines,
    strings_at,
    text_of,
    workspace_of,
)
from wakeline.services.workspace.git.tree_files import TreeReader

_DECLARING = (
    "dependencies devDependencies optionalDependencies peerDependencies overrides resolutions workspaces "
    "pnpm.overrides pnpm.patchedDependencies scripts.preinstall scripts.install scripts.postinstall scripts.prepare"
)
_LOCKS = NODE_LOCK_FILES | {"npm-shrinkwrap.json": "npm"}
_NPM = "npm install --no-save --no-fund"
_PNPM = "pnpm install --config.confirmModulesPurge=false"
_INSTALL_COMMANDS = {
    # `npm ci` itself would throw away what is installed.
    "npm": (f"npm ci --dry-run --ignore-scripts >/dev/null && {_NPM}", _NPM),
    "pnpm": (f"{_PNPM} --frozen-lockfile", f"{_PNPM} --no-frozen-lockfile"),
    "yarn": ("yarn install --non-interactive --frozen-lockfile", "yarn install --non-interactive"),
    "berry": ("yarn install --immutable", "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install"),
    "bun": ("bun install --frozen-lockfile", "bun install"),
}
_COPIED_FOLDER = re.compile(r'"file:(?![^"]*\.(tgz|tar\.gz)")')


def _npm_lock(text: str) -> Any:
    """The locked packages, without the project's own entries, which only repeat its manifests and versions."""
    lock = json.loads(text)
    installed = {path: entry for path, entry in lock.get("packages", {}).items() if "node_modules/" in path}
    return installed or lock.get("dependencies")


def _install_root(path: str, tree: TreeReader) -> str:
    def members(folder: str) -> list[str]:
        manifest, of_pnpm = (text_of(tree, posixpath.join(folder, n)) for n in ("package.json", "pnpm-workspace.yaml"))
        listed = strings_at(load_json, manifest, "workspaces", "workspaces.packages")
        return listed + strings_at(yaml.safe_load, of_pnpm, "packages")

    own = posixpath.dirname(path)
    return own if any(posixpath.join(own, lock) in tree.paths for lock in _LOCKS) else workspace_of(path, members)


def _installer(package: PackageChange) -> Installer | None:
    if not package.has("package.json") and not package.has("pnpm-workspace.yaml"):
        return None
    named = re.search(r'"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@(\d+)', package.text("package.json"))
    locked = [tool for lock, tool in _LOCKS.items() if package.has(lock)]
    tool = named[1] if named else next(iter(locked), "pnpm" if package.has("pnpm-workspace.yaml") else "npm")
    is_berry = tool == "yarn" and ((named and named[2] != "1") or "__metadata:" in package.text("yarn.lock"))
    strict, lenient = _INSTALL_COMMANDS["berry" if is_berry else tool]
    if not locked and package.changed and (deleted := package.before.keys() & _LOCKS.keys()):
        why = f"{min(deleted)} was deleted, not updated. Run `{tool} install` and keep it."
        return Installer(failing_command(why), lenient)
    manifests = [declared for name, declared in package.after.items() if name.endswith("package.json")]
    copies = tool != "npm" and bool(_COPIED_FOLDER.search(json.dumps(manifests, default=str)))
    return Installer(strict if tool in locked else lenient, lenient, copies_sources=copies)


NODE = Ecosystem(
    {
        r"package\.json": lambda text: picked(load_json(text), _DECLARING),
        r"package-lock\.json|npm-shrinkwrap\.json": _npm_lock,
        r"pnpm-workspace\.yaml": lambda text: picked(yaml.safe_load(text), "packages catalog catalogs overrides"),
        r"pnpm-lock\.yaml|yarn\.lock|bun\.lockb": significant_lines,
        r"bun\.lock": lines_matching('^(?!"version":)'),
    },
    _install_root,
    _installer,
    {"package.json": lambda text: picked(load_json(text), f"name {_DECLARING}")},
)
