"""A tiny wheel that makes CUDA libraries loadable with no LD_LIBRARY_PATH, for whichever tool installs it."""

import base64
import hashlib
import io

from envbuilder.core.jinja import fill
from envbuilder.core.lock import Lock, Package

PRELOAD_WHEEL = "envbuilder_preload-1-py3-none-any.whl"
_INFO = "envbuilder_preload-1.dist-info"


def preload_module(lock: Lock) -> str:
    return fill("preload.py", libraries=list(lock.preload))


def preload_wheel(lock: Lock) -> bytes:
    files = {
        "envbuilder_preload.py": preload_module(lock).encode(),
        "envbuilder_preload.pth": b"import envbuilder_preload\n",
        f"{_INFO}/METADATA": b"Metadata-Version: 2.1\nName: envbuilder-preload\nVersion: 1\n",
    }
    return pure_wheel(_INFO, files)


def pure_wheel(info: str, members: dict[str, bytes]) -> bytes:
    """Pack files as a reproducible wheel, with fixed dates and no compression, since requirements.txt has its hash."""
    import zipfile  # slow to load, and only the legacy stacks need it

    files = members | {
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nGenerator: envbuilder\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    }
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            wheel.writestr(entry, data)
    return stream.getvalue()


def preload_package(lock: Lock) -> Package:
    sha256 = hashlib.sha256(preload_wheel(lock)).hexdigest()
    return Package(name="envbuilder-preload", version="1", file=PRELOAD_WHEEL, sha256=sha256)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
