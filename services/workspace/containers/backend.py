"""A workspace in a container. Its files go in as archives, and end with the container."""

import asyncio
import io
import json
import os
import shlex
import tarfile
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.contracts.settings import Limits
from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.containers.engine import (
    HOME,
    LAYER_DIR,
    LISTING,
    RUNTIME_DIR,
    AttachedTransport,
    ContainerImage,
    Engine,
    Volume,
    Volumes,
)
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.folders import remove_folder, require_room, run_uncancelled
from wakeline.services.workspace.git.clone import ONLY_LINE_ENDINGS, RAW_BYTES, Clone, index_info
from wakeline.services.workspace.git.extras import GitExtras, recent_history
from wakeline.services.workspace.git.listings import SUBMODULE, Entry
from wakeline.services.workspace.network import proxy
from wakeline.services.workspace.sandboxes import activation, defaults
from wakeline.services.workspace.sandboxes.activation import Activation
from wakeline.services.workspace.sandboxes.protocols import Backend, Contents, Launch, PlacedAgent, SandboxOptions
from wakeline.services.workspace.sandboxes.sandbox import Sandbox, SandboxLost

if TYPE_CHECKING:
    from wakeline.services.workspace.outside.installation import AgentCommand
ARCHIVE = "layer.tar"
CHUNK_BYTES = 4 * 2**20
CHECKOUT_SECONDS = 600
_WRAPPERS = ".wakeline/bin"
_AGENT_HOME = RUNTIME_DIR / "agent-home"
_UPLOAD = str(RUNTIME_DIR / "arrival.tar")
_CHECK_OUT = """set -e; cd "$ROOT"; export GIT_INDEX_FILE=.git/all
git update-index -z --index-info <.git/entries; git checkout-index --all; rm .git/all .git/entries"""
_REFRESH = 'cd "$ROOT" && git update-index -q --ignore-submodules --refresh'
# Images point these at folders of their own, which a set-up's result would lack.
_HOMES = {
    "HOME": str(HOME),
    "USER": "nobody",
    "CARGO_HOME": str(HOME / ".cargo"),
    "GOPATH": str(HOME / "go"),
    "MAVEN_OPTS": f"-Duser.home={HOME}",
}


@dataclass(frozen=True)
class SessionContainers:
    """What the containers of one session share."""

    engine: Engine
    clone: Clone
    limits: Limits
    git: GitExtras
    owner: str
    """The label of the Docker volumes that belong to this Wakeline home."""

    async def start(self, image: ContainerImage, volume: Volume | None = None) -> AttachedTransport:
        options = defaults.runner_options(self.clone, image.root, LISTING, self.limits)
        return await AttachedTransport.start(self.engine, image, volume, options)


class ContainerBackend(Backend):
    def __init__(self, path: Path, shared: SessionContainers, image: Callable[[], ContainerImage]) -> None:
        self.path = path
        self._shared = shared
        self._clone = shared.clone
        self.git = shared.git
        self._image = image
        self._has_volumes = isinstance(shared.engine, Volumes)
        self._layer_id = ""
        self._products: tuple[str, ...] = ()

    async def open(self, contents: Contents, options: SandboxOptions) -> Launch:
        layer, image = options.layer, self._image()
        self._layer_id = layer.id if layer else uuid.uuid4().hex
        self._products = layer.products if layer else ()
        bundle = await run_uncancelled(lambda: self._pack(contents, layer))
        mounts = self._has_volumes and (layer or options.for_setup)
        volume = Volume(self._layer_id, self._shared.owner, is_writable=layer is None) if mounts else None
        sandbox = await Sandbox.open(await self._shared.start(image, volume))
        try:
            inside = json.loads(await sandbox.ask("describe"))
            common, activations = self._environ(inside["environ"], options), self._activations(contents, options)
            here = self._clone.repository.folder
            script = activation.script(activations, common, image.root, here)
            await sandbox.ask("append", os.fsencode(script), path=str(RUNTIME_DIR / activation.SCRIPT))
            environ = activations[here].applied_to(common, RUNTIME_DIR / activation.SCRIPT)
            await self._check_out(sandbox, bundle, contents, environ)
            if layer:
                await self._attach(sandbox, layer, contents.entries)
            agent = await self._bring(options.agent, sandbox, inside, environ["PATH"]) if options.agent else None
            places = map(str, ("/tmp", "/var/tmp", HOME, image.root, *([agent.home] if agent else [])))
            await sandbox.ask("cap_files", places={each: each for each in places}, disk_mb=self._shared.limits.disk_mb)
        except BaseException:
            await sandbox.close()
            raise
        notes = ["The image has the tools, and the set-up installs the packages: nothing comes from your machine."]
        return Launch(sandbox, environ, image.root, inside["python"], is_fresh=True, notes=notes, agent=agent)

    async def _bring(
        self, command: "AgentCommand", sandbox: Sandbox, inside: Mapping[str, str], path: str
    ) -> PlacedAgent:
        from wakeline.services.workspace.containers import agent_copy

        wanted, archive = await asyncio.to_thread(agent_copy.wanted_programs, command), self.path / "agent.tar"
        programs = json.loads(await sandbox.ask("find_programs", names=wanted, path=path))
        checkout, python = Path(self._clone.repository.root), (inside["python"], inside["version"])
        copy = await asyncio.to_thread(agent_copy.AgentCopy, command, checkout, programs, python)
        try:
            await run_uncancelled(lambda: copy.pack(archive))
            await _send(sandbox, archive)
        finally:
            archive.unlink(missing_ok=True)
        await sandbox.ask("unpack", archive=_UPLOAD, places={"agent": str(agent_copy.PLACE)}, leave_out=[], keep=False)
        await sandbox.ask("empty_folder", path=str(_AGENT_HOME))
        return PlacedAgent(copy.argv, copy.env, _AGENT_HOME)

    def is_generated(self, path: str) -> bool:
        return defaults.is_within(path, self._products)

    async def seal(self, sandbox: Sandbox, entries: Mapping[str, Entry]) -> Layer:
        await sandbox.ask("stop_all")
        found = await sandbox.ask("survey", home=str(HOME), blobs=layers.blob_ids(entries))
        installed, products, copied = json.loads(found)
        names = ["home", *(f"files/{path}" for path in (*installed, *products))]
        await sandbox.ask("pack", archive=str(LAYER_DIR / ARCHIVE), places=self._places, names=names)
        if not self._has_volumes:
            await self._fetch_archive(sandbox)
        # The manifest comes first, because a volume that no container holds and no manifest names is pruned.
        layer = layers.seal(self.path, self._layer_id, installed, products, copied)
        await sandbox.close()
        return layer

    @property
    def _places(self) -> dict[str, str]:
        return {"files": str(self._image().root), "home": str(HOME), "listing": str(LISTING)}

    def _pack(self, contents: Contents, layer: Layer | None) -> Path:
        """Packs a container's starting files. The tree goes as git objects, as the host may confuse `a` and `A`."""
        remove_folder(self.path)
        not_tracked = [*layer.dependencies, *layer.products] if layer else []
        refs, ends = recent_history(self._clone, self.git.refs)
        head = defaults.make_git_folders(self._clone, self.path, contents, not_tracked, refs, self.git.remotes)
        own = self.path / "files/.git"
        files = {path: entry for path, entry in contents.entries.items() if entry.mode != SUBMODULE}
        (own / "entries").write_bytes(index_info(files))
        (own / "info/attributes").write_text(RAW_BYTES)
        wanted = [*(f"--shallow {commit}" for commit in ends), *filter(None, [head]), *refs.values()]
        wanted += [entry.id for entry in files.values()]
        if ends:
            (own / "shallow").write_text("".join(f"{commit}\n" for commit in ends))
        (own / "objects/pack").mkdir()
        revisions = "".join(f"{line}\n" for line in wanted).encode()
        self._clone.git.run("pack-objects", "--revs", "-q", str(own / "objects/pack/pack"), stdin=revisions)
        with tarfile.open(bundle := self.path / "parcel.tar", "w") as archive:
            for name in ("listing", "files/.git"):
                archive.add(self.path / name, name)
                remove_folder(self.path / name)
            for name, text in self._home_files(contents).items():
                member = tarfile.TarInfo(f"home/{name}")
                member.size, member.mode = len(text.encode()), 0o755 if text.startswith("#!") else 0o644
                archive.addfile(member, io.BytesIO(text.encode()))
        return bundle

    def _home_files(self, contents: Contents) -> dict[str, str]:
        files = defaults.tool_settings(HOME, self._image().root, self.git.config)
        if any(path.endswith("uv.lock") for path in contents.entries):
            files[f"{_WRAPPERS}/uv"] = defaults.UV_WRAPPER.format(root=shlex.quote(str(self._image().root)))
        return files

    async def _check_out(self, sandbox: Sandbox, bundle: Path, contents: Contents, environ: Mapping[str, str]) -> None:
        root = self._image().root
        await _send(sandbox, bundle)
        bundle.unlink()
        await sandbox.ask("unpack", archive=_UPLOAD, places=self._places, leave_out=[], keep=False)
        status = await sandbox.run("checkout", _CHECK_OUT, {**environ, "ROOT": str(root)}, CHECKOUT_SECONDS)
        if status.exit_code != 0:
            raise SandboxLost(f"git could not check the tree out: {status.output.head[:300]!r}")
        await sandbox.ask("write", ONLY_LINE_ENDINGS.encode(), path=str(root / ".git/info/attributes"))
        for file in contents.converted:
            await sandbox.ask("put", file.content, path=file.path, mode=file.mode)
        for path, large in contents.large.items():
            await sandbox.ask("put", path=path, mode=contents.entries[path].mode)
            await _send(sandbox, large.source, str(root / path))
        # Last, because git takes a file for changed when its size is not that in the index.
        await sandbox.run("checkout", _REFRESH, {**environ, "ROOT": str(root)}, CHECKOUT_SECONDS)

    async def _attach(self, sandbox: Sandbox, layer: Layer, entries: Mapping[str, Entry]) -> None:
        """Unpacks a set-up's layer, except where the tree now has a file or a folder in the same place."""
        folders = {str(parent) for path in entries for parent in Path(path).parents} | {"."}
        taken = [
            f"files/{path}"
            for path in (*layer.dependencies, *layer.products)
            if path in entries or path in folders or str(Path(path).parent) not in folders
        ]
        if not self._has_volumes:
            await _send(sandbox, layer.path / ARCHIVE)
        archive = str(LAYER_DIR / ARCHIVE) if self._has_volumes else _UPLOAD
        await sandbox.ask("unpack", archive=archive, places=self._places, leave_out=taken, keep=self._has_volumes)

    async def _fetch_archive(self, sandbox: Sandbox) -> None:
        """Downloads a set-up's archive. It is untrusted, so it is never opened on the host."""
        with (self.path / ARCHIVE).open("wb") as file:
            while chunk := await sandbox.ask(
                "excerpt", path=str(LAYER_DIR / ARCHIVE), offset=file.tell(), size=CHUNK_BYTES
            ):
                require_room(self.path)
                await asyncio.to_thread(file.write, chunk)

    def _environ(self, of_image: Mapping[str, str], options: SandboxOptions) -> dict[str, str]:
        path = f"{HOME / _WRAPPERS}:{HOME / '.local/bin'}:{of_image.get('PATH', os.defpath)}"
        # The user's own locale may not be installed in the image.
        environ = {"LANG": "C.UTF-8", **of_image, **defaults.unattended(options), **_HOMES, "PATH": path}
        return environ | (proxy.VARIABLES if options.online else {})

    def _activations(self, contents: Contents, options: SandboxOptions) -> dict[str, Activation]:
        root, installed = self._image().root, options.layer.dependencies if options.layer else ()
        projects = activation.project_folders(contents.entries) if options.for_setup else set()
        found = {}
        for folder in {"", self._clone.repository.folder, *projects, *map(parent, installed)}:
            above = [path for each in upwards(folder) for path in installed if parent(path) == each]
            virtualenvs = [path for path in above if "env" in Path(path).name]
            programs = [*(f"{path}/bin" for path in virtualenvs), *activation.package_programs(installed, folder)]
            programs += activation.to_be_installed(folder, projects) if options.for_setup else []
            variables = {"VIRTUAL_ENV": str(root / virtualenvs[0])} if virtualenvs else {}
            found[folder] = Activation(tuple(root / path for path in programs), variables)
        return found


async def _send(sandbox: Sandbox, archive: Path, place: str = _UPLOAD) -> None:
    with archive.open("rb") as file:
        while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
            await sandbox.ask("append", chunk, path=place)
