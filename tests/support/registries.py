"""Tiny packages, in folders that `web.serving` turns into a Python index or an npm registry."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile


def publish_wheel(index, name, source="", version="1.0", requires=(), script=None):
    """Its module has `VERSION`. `script` names a program that runs its `main`."""
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{name}.py": f"VERSION = {version!r}\n{source}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **({f"{info}/entry_points.txt": f"[console_scripts]\n{script} = {name}:main\n"} if script else {}),
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    (index / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := index / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for inside, text in files.items():
            wheel.writestr(inside, text)
    return path


def publish_to_npm(registry, host, name, version="1.0.0"):
    """It exports its name. Gives its entry for a `package-lock.json`."""
    manifest = {"name": name, "version": version}
    (registry / "-").mkdir(parents=True, exist_ok=True)
    with tarfile.open(tarball := registry / "-" / f"{name}-{version}.tgz", "w:gz") as archive:
        for path, text in {"package.json": json.dumps(manifest), "index.js": f"module.exports = {name!r};"}.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    address = f"http://{host}/-/{tarball.name}"
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()}"
    release = manifest | {"dist": {"tarball": address, "integrity": integrity}}
    about = {"name": name, "dist-tags": {"latest": version}, "versions": {version: release}}
    (registry / name).write_text(json.dumps(about))
    return {"version": version, "resolved": address, "integrity": integrity}


def npm_project(entries, **manifest):
    """The two files of a project that depends on these packages, each given with its entry."""
    own = {"name": "app", "version": "1.0.0", "dependencies": {name: each["version"] for name, each in entries.items()}}
    packages = {"": own, **{f"node_modules/{name}": each for name, each in entries.items()}}
    lock = {"name": "app", "lockfileVersion": 3, "packages": packages}
    return {"package.json": json.dumps(own | manifest), "package-lock.json": json.dumps(lock)}
