"""Pack a build's files: as a tar stream for Docker, and as a folder for Podman."""

import shutil
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

_CHUNK = 2**20


def _mode(path: Path) -> int:
    """Return a file mode that the image's user can read, whatever umask the file was written under."""
    return 0o755 if path.stat().st_mode & 0o100 else 0o644


def tar_stream(files: Mapping[str, Path]) -> Iterator[bytes]:
    """Yield the files as a tar archive in chunks, since a bundle's wheels are too large to hold in memory."""
    for name, path in sorted(files.items()):
        entry = tarfile.TarInfo(name)
        entry.size, entry.mode, entry.mtime = path.stat().st_size, _mode(path), int(path.stat().st_mtime)
        yield entry.tobuf()
        with path.open("rb") as stream:
            while chunk := stream.read(_CHUNK):
                yield chunk
        if padding := -entry.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


def stage(files: Mapping[str, Path], folder: Path) -> None:
    for name, path in files.items():
        copy = folder / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        copy.chmod(_mode(path))
    for inner in folder.rglob("*"):
        if inner.is_dir():
            inner.chmod(0o755)
