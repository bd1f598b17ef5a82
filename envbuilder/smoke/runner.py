"""Run a payload's source in an interpreter or in a container."""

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
        """Run Python source.

        Return its exit status, or None if it was stopped after `silence` seconds with no output.
        """


@dataclass(frozen=True)
class Interpreter:
    python: Path
    env: Mapping[str, str] = field(default_factory=dict)  # laid over the user's variables

    def run(self, source: str, arguments: Sequence[str], on_line: Progress, silence: float) -> int | None:
        # A payload that is killed cannot clean up, so its temporary files go where ours do.
        with scratch_folder() as scratch:
            # A file, since Windows allows a command line too few characters for the source.
            script = scratch / "payload.py"
            script.write_text(source, encoding="utf-8")
            env = {**os.environ, "TMPDIR": str(scratch), **self.env}
            if paths := env.get("PYTHONPATH"):  # the checks run in another folder
                env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
            # Not `resolve()`: a virtual environment's interpreter is a link to one that lacks its packages.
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
        # On the command line, the payload needs no mount, and so also reaches a remote engine.
        command = [*setting, self.python, "-c", source, *arguments]
        return self.engine.run(self.image, command, on_line, gpus=self.gpus, silence=silence + _START)
