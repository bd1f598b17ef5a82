"""Add the optional parts of a bundle: the base image, and envbuilder itself."""

from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuilder.core.download import Download, fetch_all, file_sha256
from envbuilder.core.errors import Refused
from envbuilder.core.files import data_folder
from envbuilder.core.lock import Lock
from envbuilder.core.network import open_session
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted, Progress
from envbuilder.image.bundle_manifest import BASE, SELF
from envbuilder.image.daemonless import settle_inputs
from envbuilder.image.oci.store import Store
from envbuilder.image.source import build_wheel
from envbuilder.lock.addresses import locate
from envbuilder.lock.render.preload import pure_wheel
from envbuilder.lock.resolve import Resolver, ResolverInput
from envbuilder.lock.uv import open_uv
from envbuilder.matrix.store import Matrix
from envbuilder.rules.select import Selector

DISTRIBUTION = "gpu-envbuilder"


def carry_base(
    lock: Lock, folder: Path, out: Path, sources: Sources, progress: Progress
) -> tuple[Lock, dict[Path, str]]:
    """Copy the base image into the bundle. Return the lock with the base's digest, and the copied files' hashes."""
    lock, base, _ = settle_inputs(lock, folder, None, sources, progress)
    layout = Store(out / BASE)
    for digest in base.blobs:
        layout.copy(Store(), digest)
    layout.name(base.manifest, "base")
    listings = {
        path: file_sha256(path) for path in (layout.folder / "index.json", layout.folder / "oci-layout")
    }
    return lock, {layout.path(digest): digest.partition(":")[2] for digest in base.blobs} | listings


def carry_self(
    lock: Lock, out: Path, sources: Sources, matrix: Matrix, progress: Progress
) -> dict[Path, str]:
    """Add envbuilder's own wheel to the bundle, with its dependencies for the lock's Python and platform."""
    own, place = metadata.distribution(DISTRIBUTION), out / SELF
    place.mkdir(exist_ok=True)
    judged = Selector(lock.target, lock.request, matrix).locked(lock)
    if judged is None or lock.stack.python < Dotted("3.10"):
        raise Refused(
            "--self needs a lock with Python 3.10 or later, and with a torch build that envbuilder knows",
            "Leave out --self.",
        )
    progress("Resolving what envbuilder itself needs")
    with open_uv(sources) as uv, open_session(sources=sources) as session:
        resolver = Resolver(
            lock.stack.python,
            None,
            lock.target,
            uv=uv,
            matrix=matrix,
            torch_root="",
            find_links=(),
            lock_folder=out,
            progress=progress,
        )
        here = {str(canonicalize_name(one.name)): one.version for one in metadata.distributions() if one.name}
        lines = [line for line in own.requires or () if "extra ==" not in line]
        packages = resolver.finish(resolver.solve(ResolverInput(lines, preferences=here)))
        downloads = [
            Download(
                path=place / str(package.file),
                locate=partial(locate, package, lock, sources, session),
                sha256=package.sha256,
                remedy="Check the index, or name a mirror with --index-url.",
            )
            for package in packages
        ]
        files = dict(fetch_all(downloads, session, progress).sha256)
    built = [
        build_wheel(package, place / str(package.file), place, lock.stack.python, sources, progress)
        for package in packages
        if package.source_only
    ]
    return files | {path: file_sha256(path) for path in (*built, _own_wheel(own, place))}


def _own_wheel(own: metadata.Distribution, folder: Path) -> Path:
    """Build envbuilder's wheel from the files that are running, since the index may not have this release."""
    stem, package = f"{DISTRIBUTION.replace('-', '_')}-{own.version}", Path(__file__).parents[1]
    roots = {
        "envbuilder": package,
        **{f"envbuilder/{name}": data_folder(name) for name in ("templates", "matrices")},
    }
    files = {
        f"{name}/{path.relative_to(root).as_posix()}": path.read_bytes()
        for name, root in roots.items()
        for path in sorted(root.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    files |= {
        f"{stem}.dist-info/{name}": (own.read_text(name) or "").encode()
        for name in ("METADATA", "entry_points.txt")
    }
    (wheel := folder / f"{stem}-py3-none-any.whl").write_bytes(pure_wheel(f"{stem}.dist-info", files))
    return wheel
