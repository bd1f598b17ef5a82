"""Gather a lock's wheels, and a model's files, into a folder that needs no network."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from envbuilder.bundle import weights as model_files
from envbuilder.bundle.texts import base_image, install_commands, texts
from envbuilder.bundle.tools import carry_base, carry_self
from envbuilder.bundle.wheels import gather, notes, require_portable
from envbuilder.core.download import PART, Fetched, fetch_all, file_sha256
from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.folder import write_folder
from envbuilder.core.lock import Lock
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress, Value, silent
from envbuilder.fleet.outputs import MAP_NAME, REPORT_NAME, node_map, report_html
from envbuilder.fleet.planfile import PLAN_NAME, dump_plan, holds_plan, plan_path, read_locks, read_plan
from envbuilder.hub.client import hub_session
from envbuilder.hub.models import look_up, model_name, require_floor
from envbuilder.hub.names import is_repo
from envbuilder.hub.weights import WeightsFile, list_files
from envbuilder.image.bundle_manifest import (
    BUNDLE_VERSION,
    MODELS,
    SOURCES,
    WHEELS,
    Manifest,
    claim,
    is_bundle,
    read_manifest,
    write_manifest,
)
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.sources import complete, with_request
from envbuilder.matrix.store import Matrix

_SUMS = "SHA256SUMS"


class Bundle(Value, frozen=True, kw_only=True):
    folder: Path
    stack: str
    packages: int
    size: int  # bytes in the folder
    received: int  # bytes that this run downloaded
    base_image: str | None  # what its Dockerfile starts from; a Windows lock has none
    models: dict[str, Path]
    install: tuple[str, ...]  # commands, to run in the folder that holds the bundle
    findings: tuple[Finding, ...]

    def as_json(self) -> dict[str, object]:
        return {
            "folder": str(self.folder),
            "stack": self.stack,
            "packages": self.packages,
            "bytes": self.size,
            "downloaded_bytes": self.received,
            "base_image": self.base_image,
            "models": {name: str(path) for name, path in self.models.items()},
            "install": self.install,
            "findings": [finding.as_json() for finding in self.findings],
        }


def bundle(
    folder: Path,
    out: Path,
    sources: Sources,
    matrix: Matrix | None = None,
    *,
    weights: bool = False,
    model: str | None = None,
    base: bool = False,
    itself: bool = False,
    siblings: Sequence[Path] = (),
    progress: Progress = silent,
) -> Bundle:
    """Bundle the lock in `folder` into `out`, keeping the undamaged files that an earlier run left there.

    `weights` adds the files of the lock's model, and `model` names another model to add instead. `base` adds the base
    image, and `itself` adds envbuilder. A wheel that is in one of the bundles `siblings` is hard-linked, not
    downloaded.
    """
    lock, matrix = read_lock(folder), matrix or Matrix()
    sources = with_request(complete(sources), lock.request)
    folder = folder if folder.is_dir() else folder.parent
    require_portable(lock, folder)
    listed = _listed(model_name(model, lock), lock, sources, matrix, progress) if weights or model else {}
    before = claim(out)
    carried: dict[Path, str] = {}
    if base:
        lock, carried = carry_base(lock, folder, out, sources, progress)
    carried |= carry_self(lock, out, sources, matrix, progress) if itself else {}
    _link(lock, out, siblings)
    packages, fetched = gather(lock, folder, out, sources, progress)
    findings = [*notes(lock), *fetched.findings]
    runs = [fetched]
    # A run without --weights leaves the models of an earlier one as they are.
    kept = [name for name in before.models if name not in listed and (out / MODELS / name).is_dir()]
    prefixes = tuple(f"{MODELS}/{name}/" for name in kept)
    files = {name: sha256 for name, sha256 in before.files.items() if name.startswith(prefixes)}
    models = {name: before.models[name] for name in kept}
    for repo, remote in listed.items():
        runs.append(_fetch_model(repo, remote, out, before, sources, progress))
        findings += [*runs[-1].findings, *model_files.unverified(repo, remote)]
        models[repo] = remote[0].revision
    files |= {path.relative_to(out).as_posix(): sha256 for run in runs for path, sha256 in run.sha256.items()}
    files |= {path.relative_to(out).as_posix(): sha256 for path, sha256 in carried.items()}

    image, name = base_image(lock, matrix), out.resolve().name
    written = {
        file: text.encode()
        for file, text in texts(lock, packages, image, name, sorted(models), itself).items()
    }
    write_folder(written, out, force=True)
    files = dict(sorted((files | {file: file_sha256(out / file) for file in written}).items()))
    sums = "".join(f"{sha256}  {file}\n" for file, sha256 in files.items())
    write_folder({_SUMS: sums.encode()}, out, force=True)
    _prune(out, before, files)
    write_manifest(Manifest(bundle_version=BUNDLE_VERSION, base_image=image, models=models, files=files), out)
    return Bundle(
        folder=out,
        stack=lock.stack.name,
        packages=len(packages),
        size=sum((out / file).stat().st_size for file in files if (out / file).exists()),
        received=sum(run.received for run in runs),
        base_image=image,
        models={repo: out / MODELS / repo for repo in sorted(models)},
        install=tuple(install_commands(lock, name)),
        findings=tuple(findings),
    )


def bundle_plan(place: Path, out: Path, sources: Sources, matrix: Matrix, **options: Any) -> list[Bundle]:
    """Copy a fleet plan into `out` with each image's folder as a bundle, so that `fleet build` works offline."""
    plan, root = read_plan(place), plan_path(place).parent
    if (
        out.exists()
        and not (out.is_dir() and all(map(is_bundle, filter(Path.is_dir, out.iterdir()))))
        and not holds_plan(out)
    ):
        raise BadInput(f"{out} exists, and is not a bundle", "Give -o a new or empty folder.")
    bundles: list[Bundle] = []
    for name in read_locks(plan, place):
        siblings = [made.folder for made in bundles]
        bundles.append(bundle(root / name, out / name, sources, matrix, siblings=siblings, **options))
        options |= {"weights": False, "model": None, "itself": False}  # only the first bundle has these
    files = {PLAN_NAME: dump_plan(plan), MAP_NAME: node_map(plan), REPORT_NAME: report_html(plan).encode()}
    write_folder(files, out, owned=(PLAN_NAME, MAP_NAME) if holds_plan(out) else ())
    return bundles


def _link(lock: Lock, out: Path, siblings: Sequence[Path]) -> None:
    (out / WHEELS).mkdir(exist_ok=True)
    locked = {(f"{WHEELS}/{package.file}", package.sha256) for package in lock.packages}
    for sibling in siblings:
        for name, _ in locked.intersection(read_manifest(sibling).files.items()):
            with suppress(OSError):  # it is here already, or the file system has no links
                os.link(sibling / name, out / name)


def _listed(
    name: str, lock: Lock, sources: Sources, matrix: Matrix, progress: Progress
) -> dict[str, list[WeightsFile]]:
    found = look_up(name, matrix, endpoint=sources.hf_endpoint, progress=progress)
    require_floor(found.model, lock.pins.get("transformers"))
    repo = found.location
    if not repo or not is_repo(repo) or Path(repo).is_dir():
        raise BadInput(
            f"{found.model.name} does not name one model on the Hub",
            "Give --model an id such as Qwen/Qwen3-8B. If the model is on this disk, copy its folder yourself.",
            code="model-unknown",
        )
    progress(f"Listing the files of {repo}")
    return {repo: list_files(repo, endpoint=sources.hf_endpoint)}


def _fetch_model(
    repo: str, remote: list[WeightsFile], out: Path, before: Manifest, sources: Sources, progress: Progress
) -> Fetched:
    with hub_session(sources.hf_endpoint) as session:
        return fetch_all(model_files.downloads(repo, remote, out, before), session, progress)


def _prune(out: Path, before: Manifest, files: dict[str, str]) -> None:
    """Delete unfinished downloads, and the files that an earlier lock needed and this one does not."""
    unfinished = [path for folder in (WHEELS, SOURCES) for path in (out / folder).glob(f"*{PART}")]
    for path in [*(out / name for name in before.files if name not in files), *unfinished]:
        with suppress(FileNotFoundError):
            path.unlink()
