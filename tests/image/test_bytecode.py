"""An assembled image's bytecode, compiled by a base that holds this machine's own Python."""

import marshal
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from msgspec.structs import replace

from envbuilder.core.folder import write_folder
from envbuilder.core.value import Dotted
from envbuilder.lock.render.outputs import render
from tests.image.test_assemble import BIG, build  # noqa: F401
from tests.rig.index import wheel
from tests.rig.layout import paper_base, read_files
from tests.rig.locks import THIS_PYTHON

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the base's Python runs only on Linux")

SITE = f"opt/venv/lib/python{THIS_PYTHON}/site-packages"
TAG = sys.implementation.cache_tag
SOURCES = {
    "sample/__init__.py": "def known(value):\n    return value in {'a', 'b', 'c', 'd', 1.5}\n",
    "sample/unset.py": "def unset(value):\n    return value in {None, '', 'none', 'null', ()}\n",
    "sample/python2.py": "print 'old'\n",
    "sample/raises.py": "raise SystemExit('a module was run')\n",
    "shared.py": "WHO = 1\n",
}


def this_python():
    """The files of a base that has this interpreter, the modules that it starts with, and its libraries."""
    program, standard = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    files = {f"usr/bin/python{THIS_PYTHON}": program.read_bytes()}
    for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True)):
        files[f"usr/lib/{Path(library).name}"] = Path(library).read_bytes()
    for pattern in ("*.py", "encodings/*.py", "importlib/*.py", "collections/*.py", "re/*.py"):
        for path in standard.glob(pattern):
            files[f"usr/lib/python{THIS_PYTHON}/{path.relative_to(standard)}"] = path.read_bytes()
    return files


def test_bytecode_is_valid_and_the_same_whatever_the_cache(build, tiny_lock, monkeypatch, tmp_path):  # noqa: F811
    large = wheel("large", "1.0", files={"shared.py": "WHO = 2\n", "big.bin": BIG.content})
    lock = tiny_lock(build.index, wheel("sample", "1.0", files=SOURCES, deflate=True), large)
    lock = replace(lock, stack=replace(lock.stack, python=Dotted(THIS_PYTHON)))
    write_folder(render(lock), Path("gpu-env"))
    paper_base(Path("base"), files=this_python())
    first = build("--oci-dir", "out")
    assert "no-bytecode" not in [finding["code"] for finding in first["findings"]]
    files = read_files(Path("out"))
    assert f"usr/lib/python{THIS_PYTHON}/__pycache__/argparse.{TAG}.pyc" in files
    assert f"{SITE}/sample/__pycache__/raises.{TAG}.pyc" in files
    assert f"{SITE}/sample/__pycache__/python2.{TAG}.pyc" not in files
    exec(marshal.loads(files[f"{SITE}/__pycache__/shared.{TAG}.pyc"][16:]), names := {})
    assert f"WHO = {names['WHO']}\n".encode() == files[f"{SITE}/shared.py"]

    for name, content in files.items():
        if name.startswith(f"{SITE}/sample/"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)
            os.utime(name, (0, 0))
    said = subprocess.run([sys.executable, "-Bvc", "import sample"], cwd=SITE, capture_output=True, text=True)
    assert re.search(r"code object from '\S*sample/__pycache__/__init__", said.stderr)

    monkeypatch.setenv("ENVBUILDER_CACHE", str(tmp_path / "a much longer path é"))
    monkeypatch.setenv("PYTHONOPTIMIZE", "2")
    assert build("--oci-dir", "again")["digest"] == first["digest"]


def test_a_base_whose_python_cannot_run_here_gives_a_warning(build, tiny_lock):  # noqa: F811
    tiny_lock(build.index)
    assert "no-bytecode" in [finding["code"] for finding in build()["findings"]]
