"""Make layers of bytecode for an assembled image, which is read-only and would otherwise compile at every start.

The base's own Python compiles each layer in a new process, in a fixed order and with a fixed hash seed. The same
wheels and base therefore give the same bytes.
"""

import gzip
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from envbuilder.core.errors import Unavailable
from envbuilder.core.lock import Lock
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.value import Dotted, Progress
from envbuilder.image.oci.base import Base
from envbuilder.image.oci.interpreter import (
    BaseFile,
    BasePython,
    NoInterpreter,
    bytecode_path,
    unpack_python,
)
from envbuilder.image.oci.layers import Layer, LayerWriter, write_layer
from envbuilder.image.oci.store import Store
from envbuilder.wheels.cache import digest, recall, remember

MAX_OWN_LAYERS = 16
_OWN_LAYER_MODULES = 200  # a layer of wheels with this many modules gets its own layer of bytecode
_LAYOUT = 1  # part of the cache key: increase it when a layer's bytes change
_PROGRAM = Path(__file__).parents[2] / "payloads" / "compile_bytecode.py"

_Group = list[tuple[Layer, list[str]]]
"""Layers of wheels, each with the paths of its modules that are to be compiled."""


def bytecode_layers(
    wheels: Sequence[Layer], lock: Lock, base: Base, python: str, store: Store, progress: Progress
) -> list[Layer]:
    """Return layers with the bytecode of the standard library and of the `wheels`.

    `python` is the interpreter's path in the base image. Raises `NoInterpreter` if it cannot run on this machine.
    """
    version, groups = lock.stack.python, _groups(wheels)
    contents = [None, *([(layer.digest, paths) for layer, paths in group] for group in groups)]
    keys = [
        f"layers/{digest(_LAYOUT, [layer.digest for layer in base.layers], python, part)}"
        for part in contents
    ]
    kept = [recall(key, "bytecode", Layer) for key in keys]
    kept = [layer if layer and store.has(layer.digest) else None for layer in kept]
    if all(kept):
        return [layer for layer in kept if layer]
    if sys.platform != "linux":
        raise NoInterpreter("this machine does not run Linux")
    progress(f"Compiling bytecode with the base's Python {version}")
    # Unpack the interpreter in the cache, since many sites forbid running programs from /tmp.
    with scratch_folder(store.folder) as scratch, ThreadPoolExecutor(4) as pool:
        interpreter = unpack_python(base, store, python, version, lock.target.machine, scratch.absolute())
        if reason := _run(interpreter, subprocess.DEVNULL, subprocess.DEVNULL):
            raise NoInterpreter(reason)
        readers: list[Callable[[], Iterable[tuple[str, BaseFile]]]] = [interpreter.uncompiled.items]
        readers += [partial(_modules, group, store) for group in groups]

        def made(number: int) -> Layer:
            layer = write_layer(store, partial(_compile, readers[number](), interpreter, version))
            remember(keys[number], "bytecode", layer)
            return layer

        return list(pool.map(lambda number: kept[number] or made(number), range(len(keys))))


def _groups(wheels: Sequence[Layer]) -> list[_Group]:
    # If two wheels contain the same path, the image has the file from the later layer.
    owners = {path: layer.digest for layer in wheels for path in layer.modules}
    parts = [
        (layer, [path for path in layer.modules if owners[path] == layer.digest and "/tests/" not in path])
        for layer in wheels
    ]
    large = [part for part in parts if len(part[1]) >= _OWN_LAYER_MODULES][:MAX_OWN_LAYERS]
    rest = [part for part in parts if part[1] and part not in large]
    return [*([part] for part in large), *([rest] if rest else [])]


def _modules(group: _Group, store: Store) -> Iterator[tuple[str, BaseFile]]:
    for layer, paths in group:
        with store.path(layer.digest).open("rb") as blob:
            for path in paths:
                start, end = layer.modules[path]
                blob.seek(start)
                yield path, BaseFile(gzip.decompress(blob.read(end - start)), mtime=0)


def _compile(
    modules: Iterable[tuple[str, BaseFile]], interpreter: BasePython, version: Dotted, writer: LayerWriter
) -> None:
    with (
        scratch_folder(interpreter.home) as scratch,
        (scratch / "sources").open("w+b") as sources,
        (scratch / "results").open("w+b") as results,
    ):
        paths = []
        for path, (content, mtime) in modules:
            if path.isprintable():
                paths.append(path)
                sources.write(f"{len(content)} {mtime} {path}\n".encode() + content)
        sources.seek(0)
        if reason := _run(interpreter, sources.fileno(), results.fileno()):
            raise Unavailable(
                f"the image's Python files could not be compiled to bytecode: {reason}",
                "Fix that error, and run the command again.",
            )
        results.seek(0)
        for path in paths:
            if bytecode := results.read(int(results.readline())):
                writer.file(bytecode_path(path, version), bytecode)


def _run(interpreter: BasePython, stdin: int, stdout: int) -> str | None:
    """Run the bytecode compiler without the user's variables or packages. Return why it failed, or None on success."""
    env = {"PYTHONHOME": str(interpreter.home), "PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "LC_ALL": "C"}
    command = [*interpreter.command, "-S", "-B", "-W", "ignore", "-c", _PROGRAM.read_text(encoding="utf-8")]
    try:
        done = subprocess.run(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=env,
            cwd=interpreter.home,
            check=False,
        )
    except OSError as error:
        return f"its Python does not start here ({error.strerror})"
    last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return f"its Python ended with status {done.returncode}: {last}" if done.returncode else None
