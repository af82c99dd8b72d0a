"""Containers through the Docker SDK. One lasts as long as the connection to its stdin, so a dead worker leaves none."""

import io
import os
import socket
import tarfile
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import LogConfig, Mount
from docker.utils.socket import SocketError, frames_iter

from wakeline.contracts.cuts import error_line, last_words
from wakeline.contracts.settings import Limits
from wakeline.services.workspace.containers.engine import (
    LAYER_DIR,
    NOBODY,
    ROOT,
    RUNTIME_DIR,
    ContainerImage,
    EngineFailed,
    Volume,
    runner_command,
)
from wakeline.services.workspace.network import proxy

LABEL = "wakeline"
BUILT = "wakeline-built"
CALL_SECONDS = 120
START_SECONDS = 300
"""A container that was made this long ago and has not started never will."""
_CPU_PERIOD = 100_000


class DockerEngine:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        connect = docker.DockerClient.from_env if os.environ.get("DOCKER_HOST") else docker.DockerClient.from_context
        try:
            self._api: Any = connect(timeout=CALL_SECONDS).api
        except (DockerException, OSError) as error:
            if "Permission denied" in str(error):
                raise EngineFailed("you may not use Docker's socket; join its group, or run Docker rootless") from error
            raise EngineFailed(
                "no Docker engine answers; start one (on macOS: brew install colima docker && colima start), "
                "or name one in DOCKER_HOST"
            ) from error

    def has_image(self, name: str) -> bool:
        with _reported(), suppress(NotFound):
            return bool(self._api.inspect_image(name))
        return False

    def image(self, name: str) -> ContainerImage:
        with _reported():
            if not self.has_image(name):
                for progress in self._api.pull(name, stream=True, decode=True):
                    if "error" in progress:
                        raise EngineFailed(f"Docker could not pull it: {progress['error']}")
            return ContainerImage(self._api.inspect_image(name)["Id"])

    def triggers(self, name: str) -> list[str]:
        with _reported():
            return self._api.inspect_image(name)["Config"].get("OnBuild") or []

    def find_built(self, tag: str) -> ContainerImage | None:
        """The repository takes the place of the copy that a Dockerfile usually puts in its WORKDIR."""
        with _reported(), suppress(NotFound):
            found = self._api.inspect_image(f"{BUILT}:{tag}")
            folder = Path(found["Config"].get("WorkingDir") or "/")
            return ContainerImage(found["Id"], ROOT if folder in (Path("/"), Path("/tmp"), RUNTIME_DIR) else folder)
        return None

    def build(self, context: Path, dockerfile: str, tag: str, network_of: str, seconds: int) -> ContainerImage:
        printed, deadline = "", time.monotonic() + seconds
        with _reported():
            steps = self._api.build(
                str(context),
                dockerfile=dockerfile,
                tag=f"{BUILT}:{tag}",
                network_mode=f"container:{network_of}",
                buildargs=dict(proxy.VARIABLES),
                use_config_proxy=False,
                container_limits={"memory": self._memory, "memswap": self._memory},
                forcerm=True,
                decode=True,
                timeout=seconds,
            )
            with closing(steps):
                for progress in steps:
                    printed = last_words(printed + progress.get("stream", ""), 300)
                    if "error" in progress:
                        raise EngineFailed(f"its build failed: {last_words(progress['error'], 250)}, after: {printed}")
                    if time.monotonic() > deadline:
                        raise EngineFailed(f"its build timed out after {seconds} s")
        if (built := self.find_built(tag)) is None:
            raise EngineFailed(f"its build made no image, after: {printed}")
        return built

    def start(self, image: ContainerImage, volume: Volume | None) -> "_Container":
        with _reported():
            made = self._api.create_container(
                image.name,
                entrypoint=runner_command(),
                user=f"{NOBODY}:{NOBODY}",
                working_dir="/",
                stdin_open=True,
                labels={LABEL: "sandbox"},
                healthcheck={"test": ["NONE"]},
                use_config_proxy=False,
                host_config=self._confinement(image, volume),
            )
            container = _Container(self._api, made["Id"], image.name)
            try:
                is_kept_ours = volume is None or volume.is_writable
                self._api.put_archive(
                    made["Id"], "/", _folders([RUNTIME_DIR, image.root, *([LAYER_DIR] if is_kept_ours else [])])
                )
                container.attach()
                self._api.start(made["Id"])
            except BaseException:
                container.remove()
                raise
            return container

    def has_volume(self, layer_id: str) -> bool:
        with _reported(), suppress(NotFound):
            return bool(self._api.inspect_volume(_volume_name(layer_id)))
        return False

    def prune_volumes(self, owner: str, keep: Collection[str]) -> None:
        with _reported():
            listed = self._api.volumes(filters={"label": f"{LABEL}={owner}"})["Volumes"] or ()
            for name in {volume["Name"] for volume in listed} - set(map(_volume_name, keep)):
                # Docker refuses while a set-up is filling it.
                with suppress(APIError):
                    self._api.remove_volume(name)

    def sweep(self) -> None:
        idle = {"label": f"{LABEL}=sandbox", "status": ["created", "exited", "dead"]}
        with _reported():
            for container in self._api.containers(all=True, filters=idle):
                if time.time() - container["Created"] > START_SECONDS:
                    with suppress(APIError):
                        self._api.remove_container(container["Id"], v=True)

    def close(self) -> None:
        self._api.close()

    @property
    def _memory(self) -> int:
        return self._limits.memory_mb * 2**20

    def _confinement(self, image: ContainerImage, volume: Volume | None) -> Any:
        mounts = [Mount(str(image.root), None, no_copy=True)]
        if volume:
            name, labels = _volume_name(volume.layer_id), {LABEL: volume.owner}
            mounts.append(Mount(str(LAYER_DIR), name, read_only=not volume.is_writable, no_copy=True, labels=labels))
        return self._api.create_host_config(
            network_mode="none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=self._memory,
            memswap_limit=self._memory,
            pids_limit=self._limits.processes,
            cpu_period=_CPU_PERIOD,
            cpu_quota=int(self._limits.cpus * _CPU_PERIOD),
            init=False,
            auto_remove=True,
            # Its output is the runner's replies, with the files in them.
            log_config=LogConfig(type="none"),
            mounts=mounts,
        )


class _Container:
    beat_seconds: float | None = None

    def __init__(self, api: Any, container: str, version: str) -> None:
        self.container, self.version = container, version
        self._api = api
        self._socket: Any = None

    def attach(self) -> None:
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self._attached = self._api.attach_socket(self.container, streams)
        # For a local engine, the SDK gives a file that can only be read.
        self._socket = getattr(self._attached, "_sock", self._attached)
        self._socket.settimeout(None)

    def read(self) -> Iterator[tuple[int, bytes]]:
        with suppress(OSError, ValueError, SocketError):
            yield from frames_iter(self._socket, tty=False)

    def write(self, content: bytes) -> None:
        self._socket.sendall(content)

    def remove(self) -> None:
        """An engine that cannot be reached ends the container by itself, when its stdin closes."""
        with suppress(DockerException, OSError):
            try:
                self._api.remove_container(self.container, force=True, v=True)
            except APIError:
                self._api.wait(self.container, timeout=CALL_SECONDS, condition="removed")
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        raise EngineFailed(f"Docker says: {error_line(getattr(error, 'explanation', '') or error, 400)}") from error


def _volume_name(layer_id: str) -> str:
    return f"wakeline-setup-{layer_id}"


def _folders(paths: Collection[Path]) -> bytes:
    """An archive that gives these folders to the container's user, who could not make or take them."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for path in paths:
            entry = tarfile.TarInfo(str(path.relative_to("/")))
            entry.type, entry.mode, entry.uid, entry.gid = tarfile.DIRTYPE, 0o755, NOBODY, NOBODY
            archive.addfile(entry)
    return content.getvalue()
