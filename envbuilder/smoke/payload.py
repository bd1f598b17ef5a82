"""Pack the smoke test into one Python file, and build the arguments to run it with."""

import base64
import io
import json
import zipfile
from dataclasses import asdict
from pathlib import Path

from envbuilder.core.lock import Lock
from envbuilder.core.value import Value
from envbuilder.core.versions import requirement_name
from envbuilder.payloads import smoke
from envbuilder.payloads.smoke.check import Expected

_PACKAGE = "envbuilder_smoke"
_ENTRY = f"import sys\nfrom {_PACKAGE}.main import main\nsys.exit(main(sys.argv[0]))\n"

# Any Python can parse this loader, so an old one prints a clear message. The loader removes the working
# folder from the path, where a user's own `random.py` would shadow the standard library's.
_LOADER = '''\
"""envbuilder's smoke test. The text below is envbuilder/payloads/smoke as a zip file."""
import sys
if sys.version_info < (3, 8):
    sys.exit("The smoke test needs Python 3.8 or later, and this is " + sys.version.split()[0])
if not getattr(sys.flags, "safe_path", sys.flags.isolated):
    del sys.path[0]
import base64, os, shutil, tempfile
ARCHIVE = """
{archive}"""
folder = tempfile.mkdtemp(prefix="envbuilder-smoke-")
try:
    archive = os.path.join(folder, "smoke.pyz")
    with open(archive, "wb") as stream:
        stream.write(base64.b64decode(ARCHIVE))
    sys.path.insert(0, archive)
    from {package}.main import main
    sys.exit(main(archive))
except KeyboardInterrupt:
    sys.exit(130)
finally:
    shutil.rmtree(folder, ignore_errors=True)
'''


class SmokeOptions(Value, frozen=True, kw_only=True):
    quick: bool = False  # only launch a kernel on each GPU, and fail if there is no GPU
    require_gpu: bool = False
    cpu_only: bool = False  # a container gets no GPU
    only: str | None = None  # "imports" for the user's own packages, or "nodes" for one rank of a collective
    timeout: float | None = None  # seconds for each check

    @property
    def needs_gpu(self) -> bool:
        return self.quick or self.require_gpu

    @property
    def check_limit(self) -> float:
        return self.timeout or (60 if self.quick else 300)


def payload_source() -> str:
    """Return the smoke test as one ASCII script. Run it as `python FILE`, `python -c SOURCE` or `python - < FILE`."""
    root = Path(smoke.__file__).parent
    members = {
        f"{_PACKAGE}/{path.relative_to(root).as_posix()}": path.read_bytes() for path in root.rglob("*.py")
    }
    members["__main__.py"] = _ENTRY.encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in sorted(members):
            archive.writestr(zipfile.ZipInfo(name), members[name], zipfile.ZIP_DEFLATED)
    return _LOADER.format(archive=base64.encodebytes(packed.getvalue()).decode(), package=_PACKAGE)


def payload_arguments(lock: Lock | None, options: SmokeOptions) -> list[str]:
    arguments = ["--timeout", str(options.check_limit)]
    arguments += (["--quick"] if options.quick else []) + (["--require-gpu"] if options.require_gpu else [])
    arguments += ["--only", options.only] if options.only else []
    if lock is not None:
        expected = Expected(
            python=str(lock.stack.python),
            pins=lock.pins,
            variant=lock.stack.variant,
            architectures=sorted({gpu.architecture for gpu in lock.target.gpus if gpu.architecture}),
            cpu=lock.target.cpu,
            native_conda=lock.request.conda == "native",
            checks=list(lock.checks),
            own=[] if lock.request.code else own_packages(lock),
            modules=list(lock.request.imports),
        )
        arguments += ["--expected", json.dumps(asdict(expected), separators=(",", ":"))]
    return arguments


def own_packages(lock: Lock) -> list[str]:
    """List the locked packages that the user asked for, by name, URL or path."""
    named = {requirement_name(line.requirement) for line in lock.request.requirements if not line.constraint}
    return [
        package.name
        for package in lock.packages
        if package.name in named
        or package.path
        or (package.url and None in named and not package.from_torch_index)
    ]
