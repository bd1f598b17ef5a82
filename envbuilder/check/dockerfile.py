"""Read a Dockerfile: its base images, and the installs in the last stage and in the stages that it depends on."""

import io
import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath

from dockerfile_parse import DockerfileParser
from msgspec.structs import replace

from envbuilder.check.commands import Locate, Script, expand, named_by
from envbuilder.check.contents import BaseImageLine, Contents
from envbuilder.check.environments import FIRST, Environments
from envbuilder.core.errors import BadInput
from envbuilder.core.value import Dotted
from envbuilder.core.wheels import cuda_variant
from envbuilder.requirements.listed import Listed, Place, shown

MAX_LINES = 20_000
MAX_VALUE = 8192  # ARG A=$A$A doubles at each line


class _Stage:
    def __init__(
        self, base: BaseImageLine, parent: "_Stage | None", folder: Path, environments: Environments
    ) -> None:
        self.base: BaseImageLine = parent.base if parent else base
        self.folder = folder
        self.needs: set[_Stage] = {self, *(parent.needs if parent else ())}
        self.environment: dict[str, tuple[str, Place]] = dict(parent.environment) if parent else {}
        self.arguments: dict[str, str] = {}
        self.copied: list[tuple[str, str]] = list(parent.copied) if parent else []
        self.script = Script(self._source_of, environments)
        environments.current = parent.active if parent else FIRST
        self.active: str = environments.current
        self.script.python = parent.script.python if parent else None

    @property
    def variables(self) -> dict[str, str]:
        return self.arguments | {name: value for name, (value, _) in self.environment.items()}

    def _source_of(self, name: str) -> Path | None:
        """Find the local file that was copied into the image as `name`, in the Dockerfile's folder or the one above."""
        inside = PurePosixPath(name)
        sources = [source for source, to in reversed(self.copied) if PurePosixPath(to).name == inside.name]
        tails = ["/".join(inside.parts[at:]) for at in range(len(inside.parts))]
        sources += [f"{source}/{tail}" for source, _ in reversed(self.copied) for tail in tails]
        sources += [source for source, _ in self.copied if PurePosixPath(source).name == inside.name]
        tried = (f"{root}/{source}" for source in sources for root in (self.folder, self.folder / ".."))
        return next((Path(os.path.normpath(path)) for path in tried if os.path.isfile(path)), None)  # noqa: PTH113


def read_dockerfile(text: str, path: Path) -> Contents:
    lines, file = text.split("\n"), str(path)
    if len(lines) > MAX_LINES:
        raise BadInput(f"{file} has over {MAX_LINES} lines", "Check that it is the right file.")
    arguments: dict[str, str] = {}
    stages: list[_Stage] = []
    named: dict[str, _Stage] = {}
    environments = Environments()  # shared by all stages, since a stage may copy another's environment
    for instruction, value, first, last in _instructions(lines):
        place = Place(file=file, line=first + 1)
        stage = stages[-1] if stages else None
        known = stage.variables if stage and instruction != "FROM" else arguments
        value = expand(value, known)
        tokens = [] if instruction == "RUN" else _split(value)
        plain = [word for word in tokens if not word.startswith("--")]
        if instruction == "FROM" and plain:
            stages.append(
                _Stage(
                    BaseImageLine(reference=plain[0], place=place),
                    named.get(plain[0].lower()),
                    path.parent,
                    environments,
                )
            )
            named |= dict.fromkeys([str(len(stages) - 1), *map(str.lower, plain[2:3])], stages[-1])
        elif instruction == "ARG":
            for name, equals, default in (word.partition("=") for word in tokens):
                (stage.arguments if stage else arguments)[name] = (
                    default[:MAX_VALUE] if equals else arguments.get(name, "")
                )
        elif stage and instruction == "ENV" and tokens:
            pairs = (
                [word.split("=", 1) for word in tokens]
                if "=" in tokens[0]
                else [[tokens[0], " ".join(tokens[1:])]]
            )
            stage.environment |= {pair[0]: (pair[1][:MAX_VALUE], place) for pair in pairs if len(pair) == 2}
        elif stage and instruction in ("COPY", "ADD"):
            sources = (
                named.get(word.removeprefix("--from=").lower()) for word in tokens if "--from=" in word
            )
            stage.needs.update(*(source.needs for source in sources if source))
            stage.copied += [(source, plain[-1]) for source in plain[:-1]]
        elif stage and instruction == "RUN":
            _run(stage, value, _locator(lines, first, last, file))
            stage.active = environments.current
        elif stage and instruction == "SHELL" and (active := named_by(tokens)):
            environments.activate(active)
            stage.active = environments.current
    if not stages:
        raise BadInput(f"{file}:1: the file has no FROM line", "Check that it is a Dockerfile.")
    return _contents(stages)


def _instructions(lines: list[str]) -> Iterator[tuple[str, str, int, int]]:
    """Yield each instruction with its first and last line. The lines of a here-document are yielded as RUNs."""
    parser = DockerfileParser(fileobj=io.BytesIO("\n".join([*lines, ""]).encode()))
    end = -1
    for parsed in parser.structure:
        name, value, first, last = (parsed[key] for key in ("instruction", "value", "startline", "endline"))
        if first <= end:
            continue
        yield name, value, first, last
        if name in ("RUN", "COPY") and (mark := re.search(r"""<<-?["']?(\w+)""", value)):
            body = list(takewhile(lambda line, mark=mark: line.strip() != mark[1], lines[last + 1 :]))  # type: ignore[misc]
            end = last + 1 + len(body)
            for command in "\n".join(body).replace("\\\n", "").split("\n") if name == "RUN" else ():
                yield "RUN", command, first, end


def _split(value: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        listed = json.loads(value) if value.startswith("[") else shlex.split(value)
        return [word for word in listed if isinstance(word, str)]
    return value.split()


def _run(stage: _Stage, value: str, locate: Locate) -> None:
    while option := re.match(r"--(mount|network|security)=(\S*)\s*", value):
        keys = dict(pair.partition("=")[::2] for pair in option[2].split(","))
        stage.copied.append((keys.get("source") or keys.get("src") or ".", keys.get("target", ".")))
        value = value[option.end() :]
    tokens = _split(value) if value.startswith('["') else []
    stage.script.run(shlex.join(tokens) if tokens else value, locate, stage.variables)


def _locator(lines: list[str], first: int, last: int, file: str) -> Locate:
    def locate(word: str) -> Place:
        alone = re.compile(
            rf"(?<![\w/.-]){re.escape(word)}(?![\w-])" if word[:1].isalnum() else re.escape(word)
        )
        near = range(first, min(last + 1, len(lines), first + 2000))
        return Place(file=file, line=next((at for at in near if alone.search(lines[at])), first) + 1)

    return locate


def _contents(stages: list[_Stage]) -> Contents:
    last = stages[-1]
    scripts = [stage.script for stage in stages if stage in last.needs]
    bases = [replace(base, final=base == last.base) for base in dict.fromkeys(stage.base for stage in stages)]
    unknown = [
        base.place.not_judged(
            f"the image {shown(base.reference)} has a variable with no value",
            "Give that variable a value in the file, as in ARG NAME=value.",
        )
        for base in bases
        if "$" in base.reference
    ]
    python = re.match(r"3\.\d{1,2}\b", last.base.tag) if last.base.is_of("python") else None
    return Contents(
        kind="Dockerfile",
        steps=(*_preinstalled(last.base), *(step for script in scripts for step in script.steps)),
        python=last.script.python or (f"=={python[0]}.*" if python else None),
        bases=tuple(base for base in bases if "$" not in base.reference),
        variables=last.environment,
        findings=(*unknown, *(finding for script in scripts for finding in script.findings)),
    )


def _preinstalled(base: BaseImageLine) -> Iterator[Listed]:
    """Yield an install step for the torch that a base image already contains.

    Its version is known only for tags such as 2.1.0-cuda12.1-cudnn8-runtime.
    """
    if "torch" in base.name:
        listed = Listed(no_deps=True, preinstalled=True)
        stated = re.match(r"(\d{1,2}\.\d{1,2}\.\d{1,2})-cuda(\d{1,2}\.\d)\b", base.tag)
        exact = f"=={stated[1]}+{cuda_variant(Dotted(stated[2]))}" if stated else ""
        listed.add(f"torch{exact}", base.place)
        yield listed
