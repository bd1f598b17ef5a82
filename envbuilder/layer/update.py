"""Change a layer's request, or make the layer fit the image that is loaded now."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import click
from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.folder import write_folder
from envbuilder.core.lock import Lock
from envbuilder.core.output import print_findings, progress
from envbuilder.core.turns import taking_turns
from envbuilder.core.value import Value
from envbuilder.layer.image import image_key, loaded_image_lock
from envbuilder.layer.install import install_layer
from envbuilder.layer.place import LAYER_FOLDER, LAYER_VARIABLE, REQUEST_NAME
from envbuilder.layer.resolve import own_packages, resolve_layer
from envbuilder.lock.lockfile import lock_file, read_as_written
from envbuilder.lock.pin import with_overlays
from envbuilder.lock.proof import asked_names
from envbuilder.lock.settings import Settings, read_settings, site_sources
from envbuilder.lock.settings_edit import edited_settings
from envbuilder.lock.sources import complete, with_request
from envbuilder.matrix.store import Matrix


class UpdatedLayer(Value, frozen=True, kw_only=True):
    folder: Path
    stack: str  # the name of the image's stack
    pins: dict[str, str | None]  # of the layer's own packages
    in_image: dict[str, str | None]  # the requested packages that the image already has
    installed: bool
    findings: tuple[Finding, ...] = ()

    def as_json(self) -> dict[str, object]:
        return {
            "layer": str(self.folder),
            "stack": self.stack,
            "pins": self.pins,
            "in_image": self.in_image,
            "findings": [finding.as_json() for finding in self.findings],
        }


def update_layer(
    folder: Path,
    flags: Settings,
    matrix: Matrix,
    change: Callable[[Settings, Path], Sequence[str]] | None = None,
    *,
    dry_run: bool = False,
    install: bool = True,
) -> UpdatedLayer:
    """Resolve, check and install the layer for the loaded image. If the request is refused, no file changes.

    `change` is called with the stored settings and their path, and returns the new list of requirements.
    """
    if set(str(folder)) & set(',:"'):
        raise BadInput(
            f"Apptainer cannot mount {folder}, since the path has a comma, a colon or a quotation mark",
            f"Set {LAYER_VARIABLE} to another folder.",
        )
    image, path = loaded_image_lock(), folder / REQUEST_NAME
    place, matrix = folder / image_key(image), with_overlays(matrix, image, folder)
    lock_name = f"{place.name}.lock"
    with nullcontext() if dry_run else taking_turns(folder, progress):
        stored = read_settings(path) if path.is_file() else Settings()
        if change:
            stored = replace(stored, request=replace(stored.request, packages=tuple(change(stored, path))))
        settings = flags.over(stored)
        sources = site_sources(settings, matrix)
        asked = settings.request.resolve(matrix, folder, sources, progress)
        lock, findings = image, list[Finding]()
        if asked.requirements:
            previous = _last_lock(folder, lock_name)
            lock, findings = resolve_layer(
                asked, image, previous, folder, matrix=matrix, sources=sources, progress=progress
            )
        packages = own_packages(lock, image)
        if not dry_run and not asked.requirements:
            _remove(folder, place)
        elif not dry_run:
            request = edited_settings(path, stored)
            if install:
                install_layer(
                    packages, lock, folder, place, with_request(complete(sources), lock.request), progress
                )
            files = {REQUEST_NAME: request, lock_name: lock_file(lock)}
            write_folder(files, folder, owned=files)
            if install:  # an exact copy: the module's scripts compare the two files
                shutil.copyfile(path, place / REQUEST_NAME)
    return UpdatedLayer(
        folder=folder,
        stack=image.stack.name,
        pins={package.name: package.version for package in packages},
        in_image={name: image.pins[name] for name in asked_names(asked) if name in image.pins},
        installed=install and not dry_run,
        findings=tuple(findings),
    )


def _last_lock(folder: Path, name: str) -> Lock | None:
    """Return the layer's lock for this image, or else its newest lock for another image."""
    locks = folder.glob("on-*.lock")
    path = max(locks, key=lambda path: (path.name == name, path.stat().st_mtime), default=None)
    return read_as_written(path) if path else None


def _remove(folder: Path, place: Path) -> None:
    """Delete a layer that has no requirements left. Otherwise it would be out of date on a new image, and stop jobs."""
    (folder / REQUEST_NAME).unlink(missing_ok=True)
    (folder / f"{place.name}.lock").unlink(missing_ok=True)
    shutil.rmtree(place, ignore_errors=True)


def print_layer(layer: UpdatedLayer, *, dry_run: bool = False, err: bool = False) -> None:
    def listed(pins: dict[str, str | None]) -> str:
        return ", ".join(f"{name} {number or ''}".strip() for name, number in pins.items())

    if layer.in_image:
        click.echo(f"The image already has {listed(layer.in_image)}.", err=err)
    print_findings(layer.findings, err=err)
    verb = "would have" if dry_run else "has"
    click.echo(f"Your layer over {layer.stack} {verb} {listed(layer.pins) or 'no packages'}.", err=err)
    if layer.installed and layer.pins and layer.folder.name == LAYER_FOLDER:
        click.echo(
            f"python, torchrun and accelerate see them when started in or below {layer.folder.parent}.",
            err=err,
        )
