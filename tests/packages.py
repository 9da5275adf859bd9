"""Tiny wheels, sources, repositories and conda channels, for the real solvers and installers."""

import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

# A build backend as PEP 517 has it. It lies in the sources, so that a build downloads nothing.
BACKEND = """
import subprocess, zipfile
{imports}

def build_wheel(folder, config_settings=None, metadata_directory=None):
    {action}
    with zipfile.ZipFile(folder + "/{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("{name}.py", "")
        wheel.write("PKG-INFO", "{stem}.dist-info/METADATA")
        wheel.writestr("{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("{stem}.dist-info/RECORD", "")
    return "{stem}-py3-none-any.whl"
"""
PYPROJECT = '[build-system]\nrequires = {requires}\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def metadata(name, version, needs=(), extra=None):
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    if extra:
        lines.append(f"Provides-Extra: {extra}")
    return "\n".join([*lines, *(f"Requires-Dist: {need}" for need in needs), ""])


def write_wheel(folder, name, version="1.0", needs=(), tag="py3-none-any", extra=None):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-{tag}.whl"
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", metadata(name, version, needs, extra))
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def sources(name, version, runs=None, imports=None, requires=()):
    """The files of a package whose build imports a module, or runs a program."""
    backend = BACKEND.format(
        name=name,
        stem=f"{name}-{version}",
        imports=f"import {imports}" if imports else "",
        action=f"subprocess.run([{runs!r}, '--version'], check=True)" if runs else "",
    )
    pyproject = PYPROJECT.format(requires=json.dumps(list(requires)))
    return {"backend.py": backend, "pyproject.toml": pyproject, "PKG-INFO": metadata(name, version)}


def write_archive(path, texts, mode):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for name, text in texts.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


def write_sdist(folder, name, version="1.0", **build):
    texts = {f"{name}-{version}/{file}": text for file, text in sources(name, version, **build).items()}
    return write_archive(folder / f"{name}-{version}.tar.gz", texts, "w:gz")


def commit(folder, texts):
    """Commit these files on the branch `main`, and give the commit."""
    git = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)
    for command in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Change"]):
        subprocess.run([*git, *command], check=True)
    return subprocess.run([*git, "rev-parse", "HEAD"], check=True, capture_output=True, text=True).stdout.strip()


def write_channel(folder, packages):
    """`packages` maps SUBDIR/NAME-VERSION-BUILD to its dependencies. Each installs the file share/NAME."""
    listed = {"noarch": {}, "linux-64": {}, "linux-aarch64": {}}
    for path, depends in packages.items():
        subdir, _, stem = path.partition("/")
        name, version, build = stem.rsplit("-", 2)
        index = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir}
        index["depends"] = depends
        paths = {"paths_version": 1, "paths": [{"_path": f"share/{name}", "path_type": "hardlink", "size_in_bytes": 1}]}
        texts = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths), f"share/{name}": "\n"}
        content = write_archive(folder / f"{path}.tar.bz2", texts, "w:bz2").read_bytes()
        listed[subdir][f"{stem}.tar.bz2"] = index | {"sha256": hashlib.sha256(content).hexdigest()}
    for subdir, records in listed.items():
        (folder / subdir).mkdir(parents=True, exist_ok=True)
        (folder / subdir / "repodata.json").write_text(json.dumps({"info": {"subdir": subdir}, "packages": records}))
