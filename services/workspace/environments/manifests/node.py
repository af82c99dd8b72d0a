"""npm, pnpm, Yarn and Bun."""

import json
import posixpath
import re
from typing import Any

import yaml

from wakeline.services.workspace.environments.manifests.ecosystem import (
    Ecosystem,
    Package,
    Recipe,
    picked,
    refusal,
    significant_lines,
    strings_at,
    text_of,
    workspace_of,
)
from wakeline.services.workspace.git.tree_files import Version
from wakeline.services.workspace.split.mixed_files import JSON

_DECLARING = (
    "dependencies devDependencies optionalDependencies peerDependencies overrides resolutions workspaces "
    "pnpm.overrides pnpm.patchedDependencies scripts.preinstall scripts.install scripts.postinstall scripts.prepare"
)
_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_NPM = "npm install --no-save --no-fund"
_PNPM = "pnpm install --config.confirmModulesPurge=false"
_RECIPES = {
    # `npm ci` itself would throw away what is installed.
    "npm": (f"npm ci --dry-run --ignore-scripts >/dev/null && {_NPM}", _NPM),
    "pnpm": (f"{_PNPM} --frozen-lockfile", f"{_PNPM} --no-frozen-lockfile"),
    "yarn": ("yarn install --non-interactive --frozen-lockfile", "yarn install --non-interactive"),
    "berry": ("yarn install --immutable", "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install"),
    "bun": ("bun install --frozen-lockfile", "bun install"),
}
_COPIED_FOLDER = re.compile(r'"file:(?![^"]*\.(tgz|tar\.gz)")')


def _load_yaml(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def _npm_lock(text: str) -> Any:
    """Without the project's own entries, which repeat its manifests and their version numbers."""
    lock = json.loads(text)
    installed = {path: entry for path, entry in lock.get("packages", {}).items() if "node_modules/" in path}
    return installed or lock.get("dependencies")


def _bun_lock(text: str) -> list[str]:
    return [line for line in significant_lines(text) if not line.startswith('"version":')]


def _home(path: str, tree: Version) -> str:
    def members(folder: str) -> list[str]:
        manifest, of_pnpm = (text_of(tree, posixpath.join(folder, n)) for n in ("package.json", "pnpm-workspace.yaml"))
        listed = strings_at(JSON.load, manifest, "workspaces", "workspaces.packages")
        return listed + strings_at(_load_yaml, of_pnpm, "packages")

    own = posixpath.dirname(path)
    return own if any(posixpath.join(own, lock) in tree.paths for lock in _LOCKS) else workspace_of(path, members)


def _recipe(package: Package) -> Recipe | None:
    if not package.has("package.json") and not package.has("pnpm-workspace.yaml"):
        return None
    named = re.search(r'"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@(\d+)', package.text("package.json"))
    locked = [tool for lock, tool in _LOCKS.items() if package.has(lock)]
    tool = named[1] if named else next(iter(locked), "pnpm" if package.has("pnpm-workspace.yaml") else "npm")
    is_berry = tool == "yarn" and ((named and named[2] != "1") or "__metadata:" in package.text("yarn.lock"))
    strict, lenient = _RECIPES["berry" if is_berry else tool]
    if not locked and package.changed and (deleted := package.before.keys() & _LOCKS.keys()):
        return Recipe(refusal(f"{min(deleted)} was deleted, not updated. Run `{tool} install` and keep it."), lenient)
    manifests = [declared for name, declared in package.after.items() if name.endswith("package.json")]
    copies = tool != "npm" and bool(_COPIED_FOLDER.search(json.dumps(manifests, default=str)))
    return Recipe(strict if tool in locked else lenient, lenient, copies_sources=copies)


NODE = Ecosystem(
    {
        r"package\.json": lambda text: picked(JSON.load(text), _DECLARING),
        r"package-lock\.json|npm-shrinkwrap\.json": _npm_lock,
        r"pnpm-workspace\.yaml": lambda text: picked(_load_yaml(text), "packages catalog catalogs overrides"),
        r"pnpm-lock\.yaml|yarn\.lock|bun\.lockb": significant_lines,
        r"bun\.lock": _bun_lock,
    },
    _home,
    _recipe,
    {"package.json": lambda text: picked(JSON.load(text), f"name {_DECLARING}")},
)
