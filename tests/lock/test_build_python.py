"""An old source release may build only on the lock's Python, as pathtools does, which imports `imp`."""

import shutil
import subprocess
import sys

import pytest

from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted
from envbuilder.lock.uv import BuildFailed, open_uv
from tests.rig.index import sdist, serve

pytestmark = pytest.mark.usefixtures("bare_site")


def other_python():
    for minor in set(range(8, 20)) - {sys.version_info.minor}:
        path = shutil.which(f"python3.{minor}")
        if path and not subprocess.run([path, "-V"], capture_output=True, check=False).returncode:
            return Dotted(f"3.{minor}")
    return pytest.skip("it needs a second Python on PATH")


def resolve(python):
    script = f"import sys; assert sys.version_info.minor == {python.minor}"
    with serve() as index, open_uv(Sources(index_url=index.url)) as uv:
        index.add(sdist("old", "1.0", script=script))
        output = uv.folder / "resolved.txt"
        uv.run_for(python, "pip", "compile", uv.file("in.txt", ["old"]), "--output-file", output)
        return output.read_text()


def test_a_build_script_that_fails_on_our_python_runs_on_the_locks():
    assert "old==1.0" in resolve(other_python())


def test_without_the_locks_python_the_error_asks_for_it(monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    with pytest.raises(BuildFailed) as raised:
        resolve(Dotted("3.99"))
    assert "Put python3.99 on your PATH" in raised.value.remedy
