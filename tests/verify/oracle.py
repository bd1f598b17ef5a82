"""Python as the oracle: install tiny packages in a folder, import one for real, and link them too."""

import json
import subprocess
import sys
from pathlib import Path

from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted
from envbuilder.verify.entries import Entry
from envbuilder.verify.link import link
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.world import Setting
from envbuilder.wheels.installed import installed_in

PYTHON = Dotted(f"{sys.version_info.major}.{sys.version_info.minor}")
_RUNNER = """
import json, sys, traceback
results = []
for folder, statement in json.load(sys.stdin):
    path, modules, finders = list(sys.path), set(sys.modules), list(sys.meta_path)
    sys.path.insert(0, folder)
    try:
        exec(statement, {})
        results.append(None)
    except BaseException as error:
        places, kind = [], type(error).__name__
        while error:
            places += [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
            error = error.__cause__ or error.__context__
        results.append([kind, [place.removeprefix(folder + "/") for place in places]])
    sys.path[:], sys.meta_path[:] = path, finders
    for name in set(sys.modules) - modules:
        if name.partition(".")[0] in ("user", "lib", "other"):
            del sys.modules[name]
print("\\n" + json.dumps(results))
"""


def install(folder, files):
    """Each top-level name in `files` becomes a package: user at 1.0, and any other at 2.0."""
    packages = {}
    for path, text in files.items():
        packages.setdefault(path.partition("/")[0].removesuffix(".py"), []).append(path)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    for name, paths in packages.items():
        version = "1.0" if name == "user" else "2.0"
        info = Path(folder, f"{name}-{version}.dist-info")
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "RECORD").write_text("".join(f"{path},,\n" for path in (*paths, f"{info.name}/METADATA")))
    return folder


def really(*runs):
    """For each folder and statement: None, or the exception's class and the places in its traceback."""
    given = json.dumps([(str(folder), statement) for folder, statement in runs])
    command = [sys.executable, "-I", "-S", "-B", "-c", _RUNNER]
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def linked(folder, *, explore=True):
    packages = [PackageFiles(found) for found in installed_in([folder])]
    entries = [Entry(package="user", module="user")]
    return link(packages, Setting(PYTHON, Target()), entries, explored=["user"] if explore else [])
