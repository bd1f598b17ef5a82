"""Assemble an image: the base, a layer for each large wheel, a few for small wheels, and one for the environment."""

import posixpath
import tarfile
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from rich.filesize import decimal

from envbuilder.core.download import file_sha256
from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.finding import Finding
from envbuilder.core.jinja import fill
from envbuilder.core.lock import LOCK_NAME, Lock, Package
from envbuilder.core.sources import Sources
from envbuilder.core.turns import taking_turns
from envbuilder.core.value import Progress
from envbuilder.image.built_wheels import as_wheels
from envbuilder.image.local import cached, package_files
from envbuilder.image.oci.base import Base, BaseContents, contents_of
from envbuilder.image.oci.bytecode import bytecode_layers
from envbuilder.image.oci.interpreter import NoInterpreter
from envbuilder.image.oci.layers import Layer, LayerWriter, add_wheel, write_layer
from envbuilder.image.oci.store import CONFIG, LAYER, MANIFEST, Descriptor, Store, canonical
from envbuilder.image.sbom import SBOM_NAME, sbom
from envbuilder.lock.lockfile import lock_file
from envbuilder.lock.render.image import HOME, LAYER_MOUNT, USER_ID, USER_NAME, VENV, WORKSPACE, describe
from envbuilder.lock.render.preload import preload_package, preload_wheel
from envbuilder.wheels.cache import digest, recall, remember

LARGE_BYTES = 4 * 2**20
MAX_OWN_LAYERS = 70  # container engines allow about 125 layers in all
SHARED_LAYERS = 8
_LAYOUT = 3  # part of the cache key: increase it when a layer's bytes or its cached record change
_EPOCH = "1970-01-01T00:00:00Z"
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Assembled(NamedTuple):
    manifest: Descriptor
    config: Descriptor
    layers: tuple[Descriptor, ...]
    unpacked: int
    sbom: bytes
    findings: tuple[Finding, ...]

    @property
    def blobs(self) -> tuple[Descriptor, ...]:
        return (self.config, *self.layers)


def assemble(
    lock: Lock,
    folder: Path,
    base: Base,
    store: Store,
    sources: Sources,
    progress: Progress,
    carried: Path | None = None,
) -> Assembled:
    """Assemble a lock's image in `store`. `carried` is a bundle's folder of wheels, to use in place of downloads."""
    image, contents = describe(lock), contents_of(base, store)
    settings = base.config.get("config") or {}
    env = {name: value for line in settings.get("Env") or () for name, _, value in [line.partition("=")]}
    env.setdefault("PATH", _USUAL_PATH)
    python = _python(lock, contents, env["PATH"])
    # Take a file lock: concurrent runs share partial downloads, and each deletes a large wheel after making its layer.
    with taking_turns(store.folder, progress):
        layers = _WheelLayers(lock, folder, store, sources, progress, carried).make()
    bill = sbom(lock, {name: text for layer in layers for name, text in layer.metadata.items()})
    findings = []
    try:
        layers += bytecode_layers(layers, lock, base, python, store, progress)
    except NoInterpreter as error:
        findings.append(
            Finding(
                code="no-bytecode",
                severity="warning",
                message=f"the image has no bytecode, since only the base image's Python can compile it, and {error}",
                remedy=f"Its imports are slower, and its digest differs from a build on Linux {lock.target.machine}. "
                "Build it there, with ENVBUILDER_CACHE on a disk that allows running programs.",
            )
        )
    layers.append(write_layer(store, partial(_environment, lock, python, contents, bill)))
    for name, value in image.variables.items():
        env[name] = value.replace(f"${name}", env.get(name, "")).rstrip(":")
    config = {
        "architecture": base.config["architecture"],
        "os": "linux",
        "created": _EPOCH,
        "config": {
            "User": str(USER_ID),
            "Env": [f"{name}={value}" for name, value in env.items()],
            "Cmd": ["python"],
            "WorkingDir": WORKSPACE,
            "Labels": image.labels | {"org.opencontainers.image.base.digest": base.manifest.digest},
        },
        "rootfs": {
            "type": "layers",
            "diff_ids": [*base.config["rootfs"]["diff_ids"], *(layer.diff_id for layer in layers)],
        },
        "history": [
            {"created": _EPOCH, "created_by": step}
            for step in ["the base"] * len(base.layers) + ["envbuilder"] * len(layers)
        ],
    }
    # An OCI manifest must not use Docker's media type for a layer. The bytes are the same, so only the type changes.
    below = [
        Descriptor(
            media_type=LAYER if "docker" in layer.media_type else layer.media_type,
            digest=layer.digest,
            size=layer.size,
        )
        for layer in base.layers
    ]
    every, stored = (*below, *(layer.descriptor for layer in layers)), store.put(canonical(config), CONFIG)
    manifest = store.put(
        canonical({"schemaVersion": 2, "mediaType": MANIFEST, "config": stored, "layers": every}), MANIFEST
    )
    names = {posixpath.basename(path) for path in contents.paths}
    if image.needs_compiler and not (names & {"gcc", "cc", "clang"} and "Python.h" in names):
        message = "the base image lacks gcc or Python.h, which Triton needs (and so does all training from torch 2.14 on)"
        findings.append(
            Finding(
                code="no-c-compiler",
                severity="warning",
                message=message,
                remedy=f"Use a base that has them, such as python:{lock.stack.python}-bookworm.",
            )
        )
    if lock.toolkit_at_run_time and "nvcc" not in names:
        findings.append(
            Finding(
                code="no-toolkit",
                severity="warning",
                message=f"the base image has no nvcc, which {', '.join(lock.compiled)} needs on a GPU",
                remedy=f"Give --base-image a base that has Python {lock.stack.python} and the CUDA {lock.stack.cuda} "
                "toolkit, or build with --engine docker or podman, which add the toolkit.",
            )
        )
    unpacked = contents.unpacked + sum(layer.unpacked for layer in layers)
    return Assembled(manifest, stored, every, unpacked, bill, tuple(findings))


def _python(lock: Lock, contents: BaseContents, search: str) -> str:
    name = f"python{lock.stack.python}"
    places = (f"{folder}/{name}" for folder in (*search.split(":"), *_USUAL_PATH.split(":")))
    if found := next((place for place in places if place in contents.paths), None):
        return found
    others = sorted({posixpath.basename(path) for path in contents.paths if "/python3." in path[-12:]})
    raise BadInput(
        f"the lock needs {name}, and the base image has {', '.join(others) or 'no Python'} on its PATH",
        "Name another base with --base-image, or lock for that Python with --python.",
        code="no-python",
    )


def _environment(lock: Lock, python: str, contents: BaseContents, bill: bytes, writer: LayerWriter) -> None:
    settings = f"home = {posixpath.dirname(python)}\ninclude-system-site-packages = false\nversion = {lock.stack.python}\n"
    writer.file(f"{VENV}/pyvenv.cfg", settings.encode())
    links = {f"{VENV}/bin/{name}": python for name in ("python", "python3", f"python{lock.stack.python}")}
    for path, target in (links | {f"{VENV}/lib64": "lib"} | describe(lock).links).items():
        writer.entry(path, tarfile.SYMTYPE, 0o777, link=target)
    if "pip" not in lock.pins:
        # The base's own pip would install into the base's Python, where the environment cannot import it.
        pip = fill("image-pip.py", venv=VENV, python=python).encode()
        writer.file(f"{VENV}/lib/python{lock.stack.python}/site-packages/pip.py", pip)
        for name in ("pip", "pip3"):
            writer.file(f"{VENV}/bin/{name}", pip, 0o755)
    writer.entry(LAYER_MOUNT, tarfile.DIRTYPE, 0o755)
    writer.file(f"{HOME}/{LOCK_NAME}", lock_file(lock))
    writer.file(f"{HOME}/{SBOM_NAME}", bill)
    # The user needs an entry in /etc/passwd, since torch looks up the user's name when it is imported.
    lines = {
        "/etc/passwd": f"{USER_NAME}:x:{USER_ID}:{USER_ID}::/home/{USER_NAME}:/bin/sh\n",
        "/etc/group": f"{USER_NAME}:x:{USER_ID}:\n",
    }
    for path, line in lines.items():
        writer.file(path, (contents.accounts.get(path, "") + line).encode())
    for path in (f"/home/{USER_NAME}", WORKSPACE):
        writer.entry(path, tarfile.DIRTYPE, 0o755, owner=USER_ID)


class _WheelLayers(NamedTuple):
    lock: Lock
    folder: Path
    store: Store
    sources: Sources
    progress: Progress
    carried: Path | None

    def make(self) -> list[Layer]:
        packages = sorted(
            [*as_wheels(self.lock), *([preload_package(self.lock)] if self.lock.preload else [])],
            key=lambda package: package.name,
        )
        with ThreadPoolExecutor(4) as pool:
            # A large wheel whose layer is already in the cache need not be downloaded again.
            kept = dict(zip(packages, pool.map(lambda package: self._kept([package]), packages), strict=True))
            sizes = {package: recall(package.sha256, "size", int) or 0 for package in packages}
            self.progress(
                f"Fetching the wheels of {len(packages)} packages, unless the cache has their layers"
            )
            files = self._files(
                [package for package in packages if not (kept[package] and sizes[package] >= LARGE_BYTES)]
            )
            for package, path in files.items():
                sizes[package] = path.stat().st_size
                remember(package.sha256, "size", sizes[package])
            large = sorted(
                (package for package in packages if sizes[package] >= LARGE_BYTES),
                key=lambda package: (-sizes[package], package.name),
            )
            files |= self._files([package for package in large[MAX_OWN_LAYERS:] if package not in files])
            shared: list[list[Package]] = [[] for _ in range(SHARED_LAYERS)]
            for package in packages:
                if package not in large[:MAX_OWN_LAYERS]:
                    shared[zlib.crc32(package.name.encode()) % SHARED_LAYERS].append(package)
            groups = [*([package] for package in large[:MAX_OWN_LAYERS]), *filter(None, shared)]
            self.progress(f"Making {len(groups)} layers of wheels")
            layers = list(
                pool.map(
                    lambda group: (
                        (len(group) == 1 and kept[group[0]]) or self._kept(group) or self._made(group, files)
                    ),
                    groups,
                )
            )
        for package in large:
            if files.get(package) == cached(package):
                files[package].unlink(missing_ok=True)  # save space: the cached layer has the same bytes
        return layers

    def _key(self, group: Sequence[Package]) -> str | None:
        hashes = [package.sha256 for package in group]
        return f"layers/{digest(_LAYOUT, str(self.lock.stack.python), hashes)}" if all(hashes) else None

    def _kept(self, group: Sequence[Package]) -> Layer | None:
        layer = recall(self._key(group), "layer", Layer)
        return layer if layer and self.store.has(layer.digest) else None

    def _made(self, group: Sequence[Package], files: Mapping[Package, Path]) -> Layer:
        metadata = {}

        def add_wheels(writer: LayerWriter) -> None:
            for package in group:
                metadata[package.name] = add_wheel(writer, files[package], self.lock.stack.python)

        layer = replace(write_layer(self.store, add_wheels), metadata=metadata)
        remember(self._key(group), "layer", layer)
        others = f" and {len(group) - 1} more" if len(group) > 1 else ""
        self.progress(f"Made a layer of {group[0].name}{others} ({decimal(layer.size)})")
        return layer

    def _files(self, packages: Sequence[Package]) -> dict[Package, Path]:
        """Return each package's wheel, checked against the lock."""
        files = {}
        for package in packages:
            if package.name == "envbuilder-preload":
                path = files[package] = cached(package)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(preload_wheel(self.lock))
            elif self.carried:
                path = files[package] = self.carried / str(package.file)
                if not path.is_file() or file_sha256(path) != package.sha256:
                    raise Refused(
                        f"{path} is missing, or is not the file that was locked",
                        "Copy the bundle again.",
                        code="hash-mismatch",
                    )
        rest = [package for package in packages if package not in files]
        return files | package_files(rest, self.lock, self.folder, self.sources, self.progress)
