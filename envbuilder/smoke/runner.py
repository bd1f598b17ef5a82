"""Run a payload (a standalone Python program) in an interpreter or in a container."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from envbuilder.containers.engine import Engine, Vendor
from envbuilder.containers.process import stream
from envbuilder.core.errors import BadInput
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.value import Progress

_START = 600  # Apptainer may first unpack the whole image


class Runner(Protocol):
    def run(self, source: str, arguments: Sequence[str], on_line: Progress, silence: float) -> int | None:
        """Run Python source. Return its exit status, or None if it was stopped after `silence` seconds of no output."""


@dataclass(frozen=True)
class Interpreter:
    python: Path
    env: Mapping[str, str] = field(default_factory=dict)  # these override the user's environment variables

    def run(self, source: str, arguments: Sequence[str], on_line: Progress, silence: float) -> int | None:
        # A killed payload cannot clean up, so its TMPDIR is a scratch folder that this process deletes.
        with scratch_folder() as scratch:
            # Write the source to a file, since it is too long for a command line on Windows.
            script = scratch / "payload.py"
            script.write_text(source, encoding="utf-8")
            env = {**os.environ, "TMPDIR": str(scratch), **self.env}
            if paths := env.get("PYTHONPATH"):  # the checks run in another folder
                env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
            # Do not use `resolve()`: a venv's python links to the base interpreter, which lacks the venv's packages.
            try:
                return stream([self.python.absolute(), script, *arguments], on_line, silence=silence, env=env)
            except OSError as error:
                raise BadInput(
                    f"cannot run {self.python}: {error.strerror}", "Give a Python interpreter."
                ) from None


@dataclass(frozen=True)
class Container:
    engine: Engine
    image: str
    gpus: Vendor | None = None
    python: str = "python3"
    env: Mapping[str, str] = field(default_factory=dict)

    def run(self, source: str, arguments: Sequence[str], on_line: Progress, silence: float) -> int | None:
        setting = ["env", *(f"{name}={value}" for name, value in self.env.items())] if self.env else []
        # Pass the source on the command line: that needs no mount, so it also works with a remote engine.
        command = [*setting, self.python, "-c", source, *arguments]
        return self.engine.run(self.image, command, on_line, gpus=self.gpus, silence=silence + _START)
