"""A session's containers: which image they come from, and whether that image can serve."""

import asyncio
import json
import posixpath
import re
import socket
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from string import Template

from wakeline.contracts.base import digest_of
from wakeline.contracts.cuts import error_line
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.settings import Containers, Limits
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.containers.backend import ContainerBackend, SessionContainers
from wakeline.services.workspace.containers.engine import LACKS, Builder, ContainerImage, Engine, EngineFailed, Volumes
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.extras import GitExtras
from wakeline.services.workspace.git.listings import LINK
from wakeline.services.workspace.network import hosts, proxy
from wakeline.services.workspace.sandboxes.protocols import Allowed, Provider
from wakeline.services.workspace.sandboxes.sandbox import Sandbox, SandboxLost

DOCKERFILE = "Dockerfile"
_NEEDS = "A sandbox needs sh, bash, git and python3: add them in a Dockerfile, or set `image` to one that has them."
_IMPORT_PATH = r"""exec 2>/dev/null
python3 -c 'import sys; print(*filter(None, sys.path), sep="\n")'
node -p '[...module.paths, ...require("module").globalPaths, path.join(process.execPath, "../../lib/node_modules")]
  .join("\n")'
ruby -e 'puts $LOAD_PATH, Gem.path.map { |home| home + "/gems" }'
"""
_AMBIGUOUS = re.compile(r"(?im)^\s*#\s*escape\s*=|\\\\[ \t\r]*$")
"""With these, Docker could end a line where this module does not."""
_IMAGE = re.compile(r"[\w][\w.:/@-]*")


class ContainerProvider(Provider):
    confined = True

    def __init__(self, engine: Engine, clone: Clone, containers: Containers, limits: Limits) -> None:
        self._cache = clone.cache
        owner = digest_of(f"{socket.gethostname()} {self._cache}".encode())[:16]
        self._shared = SessionContainers(engine, clone, limits, GitExtras.find(clone), owner)
        self._engine = engine
        self._clone = clone
        self._containers = containers
        self._preparing = asyncio.Lock()
        self._chosen: ContainerImage | None = None
        self._machine = ""

    async def prepare(self, commands: Commands, allowed: Allowed, count: proxy.Count) -> None:
        async with self._preparing:
            if self._chosen:
                return
            name = commands.image or await asyncio.to_thread(self._default)
            build_proxy = proxy.Proxy(allowed, count)
            try:
                await asyncio.to_thread(self._engine.sweep)
                is_built = name.startswith("./")
                image = await (self._build(name, build_proxy) if is_built else asyncio.to_thread(self._pull, name))
                await self._try(image, may_hold_project=name != self._containers.default_image)
            except (SandboxLost, Forbidden) as error:
                refused = build_proxy.take_refusals()
                cause = error_line(" ".join(refused.values()) or str(error), 600)
                advice = f". {_NEEDS}" if LACKS in cause or '"sh"' in cause else ""
                raise NotReady(
                    f"the image {one_line(name, 200)} cannot be used: {cause}{advice}", "", refused
                ) from error
            finally:
                build_proxy.close()
            self._chosen = image

    def backend(self, path: Path) -> ContainerBackend:
        return ContainerBackend(path, self._shared, self._image)

    def fingerprint(self) -> str:
        return f"{type(self._engine).__name__} {self._image()} {self._machine} {self._shared.git.config}"

    def circumstances(self) -> str:
        return self._shared.git.fingerprint()

    def has(self, layer: Layer) -> bool:
        return self._engine.has_volume(layer.id) if isinstance(self._engine, Volumes) else True

    def close(self) -> None:
        # What cannot be tidied now is tidied by a later session.
        with suppress(EngineFailed):
            self._engine.sweep()
            if isinstance(self._engine, Volumes):
                kept = filter(None, (Layer.load(path.parent) for path in self._cache.glob(f"*/*/*/{layers.MANIFEST}")))
                self._engine.prune_volumes(self._shared.owner, {layer.id for layer in kept})
        self._engine.close()

    def _image(self) -> ContainerImage:
        assert self._chosen is not None, "prepare comes first"
        return self._chosen

    def _default(self) -> str:
        can_build = isinstance(self._engine, Builder)
        if can_build and DOCKERFILE in self._clone.entries(self._clone.repository.base_tree):
            return f"./{DOCKERFILE}"
        return self._containers.default_image

    def _pull(self, name: str) -> ContainerImage:
        if name != self._containers.default_image and not self._engine.has_image(name):
            require_known_registry(name, self._containers.registries)
        return self._engine.image(name)

    async def _build(self, name: str, build_proxy: proxy.Proxy) -> ContainerImage:
        """Builds the Dockerfile of the base commit, so that no agent has a say in the image."""
        if not isinstance(builder := self._engine, Builder):
            raise Forbidden("a cluster builds no Dockerfile; push the image, and set `image` to its name")
        tree, dockerfile = self._clone.repository.base_tree, posixpath.normpath(name)
        tag = digest_of(f"{tree} {dockerfile}".encode())[:32]
        if built := await asyncio.to_thread(builder.find_built, tag):
            return built
        async with AsyncExitStack() as stack:
            context = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self._cache)))
            await asyncio.to_thread(self._write_context, builder, context, dockerfile)
            build, seconds = partial(builder.build, context, dockerfile, tag), self._shared.limits.check_seconds
            # The build joins the network of a container that has nothing but the proxy.
            transport = await self._shared.start(await asyncio.to_thread(self._pull, self._containers.default_image))
            sandbox = await Sandbox.open(transport)
            stack.push_async_callback(sandbox.close)
            await build_proxy.attach(sandbox, hosts.loopback_hosts(build_proxy.allowed()))
            return await asyncio.to_thread(build, transport.container, seconds)

    def _write_context(self, builder: Builder, context: Path, dockerfile: str) -> None:
        entries = self._clone.entries_with_submodules(self._clone.repository.base_tree)
        if dockerfile not in entries or entries[dockerfile].mode not in ("100644", "100755"):
            raise Forbidden("the base commit has no such file")
        content = self._clone.read(entries[dockerfile].id)
        for base in base_images(content.decode("utf-8-sig", errors="replace")):
            try:
                self._pull(base)
                for further in base_images("\n".join(builder.triggers(base))):
                    self._pull(further)
            except (EngineFailed, Forbidden) as error:
                raise Forbidden(f"it needs {base}, and {error}") from error
        # The client opens .dockerignore on the host.
        plain = {path: each for path, each in entries.items() if path.lower() != ".dockerignore" or each.mode != LINK}
        self._clone.check_out(plain, context)
        checked = context / dockerfile
        if checked.is_symlink() or checked.read_bytes() != content:
            raise Forbidden("another file of the repository has the same name, in another case")

    async def _try(self, image: ContainerImage, *, may_hold_project: bool) -> None:
        transport = await self._shared.start(image)
        sandbox = await Sandbox.open(transport)
        try:
            self._machine = transport.version
            if may_hold_project and (copy := await self._installed_copy(sandbox)):
                raise Forbidden(
                    f"it holds a copy of the project at {copy}, which the tests would import in place of a task's "
                    "work; install only the dependencies there, or set `image` to another"
                )
        finally:
            await sandbox.close()

    async def _installed_copy(self, sandbox: Sandbox) -> str:
        environ = json.loads(await sandbox.ask("describe"))["environ"]
        printed = (await sandbox.run("path", _IMPORT_PATH, environ, 60)).output.head
        folders = printed.decode(errors="replace").splitlines()
        entries = await asyncio.to_thread(self._clone.entries, self._clone.repository.base_tree)
        copy = await sandbox.ask("find_copy", folders=folders, blobs=layers.blob_ids(entries))
        return copy.decode(errors="replace")


class Forbidden(Exception):
    """The image may not be used. The message is one line for a person."""


def require_known_registry(image: str, registries: Collection[str]) -> None:
    first, slash, _ = image.partition("/")
    names_a_host = slash and (re.search(r"[.:A-Z]", first) or first == "localhost")
    if names_a_host and first not in registries:
        raise Forbidden(f"it would be pulled from {first}; add that to containers.registries in your config.toml")


def base_images(dockerfile: str) -> list[str]:
    """The images that it starts or copies from. Raises `Forbidden` if the build could fetch anything else."""
    if _AMBIGUOUS.search(dockerfile):
        raise Forbidden("an `escape` directive, or a line that ends with two backslashes, is not supported")
    arguments: dict[str, str] = {}
    stages, images, has_begun = {"scratch"}, [], False
    for keyword, words in _instructions(dockerfile):
        plain = [word for word in words if not word.startswith("--")]
        if keyword == "ARG" and not has_begun:
            arguments |= _arguments(" ".join(words), arguments)
        elif keyword == "ADD" and _may_be_remote(plain):
            raise Forbidden("its ADD could fetch past the proxy; use COPY for a file, or RUN for a download")
        elif keyword == "FROM" and plain:
            images += _unless_stage(Template(plain[0]).safe_substitute(arguments), stages)
            stages, has_begun = stages | {name.lower() for name in plain[2:]}, True
        elif keyword == "COPY":
            flags = [re.sub(r"[\"'\\]", "", word) for word in words]
            for source in (flag.removeprefix("--from=") for flag in flags if flag.startswith("--from=")):
                images += [] if source.isdigit() else _unless_stage(source, stages)
    return list(dict.fromkeys(images))


def _arguments(text: str, earlier: Collection[str]) -> dict[str, str]:
    """A value that is not plain becomes one that no image's name can hold."""
    name, _, value = text.partition("=")
    plain = re.fullmatch(r"""(["']?)([\w.:/@-]*)\1""", value)
    if name in earlier or " " in name or (not plain and "=" in value):
        raise Forbidden("before its first FROM, set each ARG once and on a line of its own")
    return {name: plain[2] if plain else "$"}


def _may_be_remote(words: Sequence[str]) -> bool:
    is_list = bool(words) and words[0].startswith("[")
    return re.search(r"[:$\\@]", " ".join(words if is_list else words[:-1])) is not None


def _unless_stage(name: str, stages: Collection[str]) -> list[str]:
    if not _IMAGE.fullmatch(name):
        raise Forbidden(f"it is not plain which image {name[:100]!r} is; spell the name out")
    return [] if name.lower() in stages and "/" not in name else [name]


def _instructions(dockerfile: str) -> Iterator[tuple[str, list[str]]]:
    lines = [line.rstrip("\r") for line in dockerfile.split("\n") if line.strip() and line.lstrip()[0] != "#"]
    for line in re.sub(r"\\[ \t]*\n", "", "\n".join(lines)).split("\n"):
        words = line.split()
        words = words[1:] if words and words[0].upper() == "ONBUILD" else words
        if words:
            yield words[0].upper(), words[1:]
