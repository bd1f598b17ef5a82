"""Read the code that --code names, and the repository around it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.request import ImportedModule, LocalProject, Request, UserRequirement
from envbuilder.core.urls import path_of
from envbuilder.core.versions import parse_requirement
from envbuilder.matrix.store import Matrix
from envbuilder.repository.declared import Declarations, project_at, relative
from envbuilder.repository.history import still_since
from envbuilder.repository.known import KnownPackages
from envbuilder.repository.lines import RequestLines, module_of
from envbuilder.repository.readme import read_instructions
from envbuilder.requirements import Listed
from envbuilder.rules.demands import name_of
from envbuilder.wheels.code import Code, repository_of


@dataclass
class Repository:
    """The user's code at `paths`, and the packages that its repository declares.

    `take` says whether to install the declared packages. It is off if the user named files with -r. The repository's
    own files then only suggest packages for the code's imports.
    """

    paths: Sequence[str]
    matrix: Matrix
    take: bool = True
    declared: Declarations = field(default_factory=Declarations)
    projects: dict[str, LocalProject] = field(default_factory=dict)  # by name
    import_paths: dict[str, None] = field(default_factory=dict)
    roots: dict[Path, None] = field(default_factory=dict)  # the top folder of each checkout that a path is in

    def __post_init__(self) -> None:
        self.code, self.known = Code(self.paths), KnownPackages(self.matrix)
        self.topics = set(re.split(r"[^a-z]+", " ".join(map(os.path.relpath, self.paths)).lower()))
        for path in map(Path.absolute, map(Path, self.paths)):
            inside = path / "-" if path.is_dir() else path
            self.roots[root := repository_of(inside)] = None
            folders = [relative(folder) for folder in inside.parents if folder.is_relative_to(root)]
            self.declared.read_folders(folders, take=self.take, topics=self.topics)
        for name, notebook in self.code.notebooks.items():
            found = read_instructions(notebook.commands, Path(name))
            found.requirements = [replace(line, line=None) for line in found.requirements]
            self.declared.instructions.insert(0, found)
        self._find_own_packages()

    @property
    def files(self) -> dict[str, Listed]:
        return self.declared.taken

    def last_commit(self) -> str | None:
        """Return the day on which the code or its requirements files last changed, or None if that is recent or unknown."""
        included = (path for listed in self.files.values() for path in listed.files)
        files = [*map(Path, (*self.code.files(), *self.files)), *included]
        days = [still_since(root, files) for root in self.roots]
        return max(filter(None, days)) if all(days) else None

    def _find_own_packages(self) -> None:
        """Find the repository's packages that the code imports, and that Python would not find beside the script."""
        for listed in list(self.files.values()):
            for line in list(listed.requirements):
                if (folder := _local_folder(line)) and self._install(folder):
                    listed.requirements.remove(line)
        declared = {name_of(line) or "" for listed in self.files.values() for line in listed.requirements}
        for program in self.code.programs:
            for module, home in program.elsewhere.items():
                if self.known.supplier(module, declared - self.projects.keys()):
                    continue
                places = [home, home.parent] if home.name == "src" else [home]
                if not any(
                    Path(program.script).resolve().is_relative_to(place.resolve()) for place in places
                ):
                    # The code puts this folder on sys.path itself.
                    for place in places if self.take else ():
                        self.declared.take_project(place)
                elif not any(map(self._install, places)):
                    self.import_paths[str(home)] = None

    def _install(self, folder: Path) -> bool:
        """Add the project in `folder` to those to install, unless it needs compiling. Return whether it was added."""
        if not (found := project_at(folder)):
            return False
        project, compiled = found
        if self.take:
            self.declared.take_project(folder, self.topics)
        if not compiled:
            self.projects[project.name] = project
        return not compiled

    def complete(self, request: Request) -> Request:
        """Return the request with the packages and projects that the code needs, added to those of -r and --with."""
        readable = (path for path in self.code.files() if path not in self.code.unreadable)
        text = "\n".join(self.code.read(path).decode(errors="replace") for path in readable)
        lines = RequestLines(
            self.matrix, self.known, self.code.imports(), re.sub(r"#.*", "", text), request.as_of
        )
        lines.lines += request.requirements
        for listed in self.files.values():
            lines.add_file([line for line in listed.requirements if not _is_lost(line)])
        taken, offered = self._install_lines()
        lines.add_suggestions(taken)
        lines.offered += [*self.declared.offered, *offered]
        lines.add_imported()
        if python := self.declared.python or self.declared.python_hint:
            lines.preferred["python"] = python
        projects, modules = self._projects_beside(request.requirements), self._modules()
        installed = {project.name for project in projects}
        stated = f"=={self.declared.python}.*" if self.declared.python and self.take else None
        summary = self._summary([*self.files, *(line.file or "" for line in taken)], projects)
        return replace(
            request,
            requirements=tuple(line for line in dict.fromkeys(lines.lines) if name_of(line) not in installed),
            python_range=None if request.python else stated or request.python_range,
            projects=projects,
            import_paths=tuple(self.import_paths),
            imports=tuple(sorted(module.name for module in modules if module.certain)),
            modules=modules,
            offered=tuple(line for line in lines.offered if name_of(line) not in lines.names | installed),
            preferred=tuple((lines.preferred | dict(request.preferred)).items()),
            files=(*request.files, *self.code.files(), *map(str, dict.fromkeys(self.declared.files))),
            findings=(*request.findings, *summary, *self.declared.findings, *lines.findings),
        )

    def _install_lines(self) -> tuple[list[UserRequirement], list[UserRequirement]]:
        """Return two lists from the install commands in READMEs and notebooks: the packages to install, and all packages."""
        own = {*self.projects, *(found[0].name for found in map(project_at, self.roots) if found)}
        named = (line for each in self.declared.instructions for line in each.requirements)
        lines = [line for line in named if name_of(line) not in own]
        # A notebook's own install commands always count. A README's count only if no other file lists packages.
        certain = [line for line in lines if line.file in self.code.notebooks]
        return (certain if certain or self.files else lines) if self.take else [], lines

    def _modules(self) -> tuple[ImportedModule, ...]:
        found: dict[str, ImportedModule] = {}
        for item in self.code.imports():
            if not item.optional and (name := module_of(item, self.known)) not in found:
                found[name] = ImportedModule(
                    name=name, file=item.file, line=item.line, certain=not item.in_function
                )
        return tuple(found.values())

    def _projects_beside(self, given: Sequence[UserRequirement]) -> tuple[LocalProject, ...]:
        """Return the projects to install, except those that the user has given as a folder, a URL or a version."""
        folders = filter(None, map(_local_folder, given))
        names = {*map(name_of, given), *(found[0].name for found in map(project_at, folders) if found)}
        return tuple(project for name, project in self.projects.items() if name not in names)

    def _summary(self, sources: Sequence[str], projects: Sequence[LocalProject]) -> Iterator[Finding]:
        sources = [*dict.fromkeys(sources), *([".python-version"] if self.declared.python else [])]
        parts = [f"took the requirements in {', '.join(sources)}"] if sources and self.take else []
        parts += [
            f"installs {item.name} from {relative(Path(item.path))}/ in editable mode" for item in projects
        ]
        parts += [f"puts {relative(Path(path))}/ on the import path" for path in self.import_paths]
        if self.take and not sources:
            parts.insert(0, "the repository declares no packages, so the code's imports decide")
        if parts:
            yield Finding(code="discovered", severity="note", message="; ".join(parts))


def _path_in(line: UserRequirement) -> Path | None:
    parsed = parse_requirement(line.requirement)
    where = (parsed.url or "") if parsed else re.split(r"[\[;]", line.requirement)[0].strip()
    return path_of(where) if where.startswith("file:") else Path(where) if os.path.isabs(where) else None  # noqa: PTH117


def _local_folder(line: UserRequirement) -> Path | None:
    path = _path_in(line)
    return path if path and os.path.isdir(path) else None  # noqa: PTH112 (Path's raises for a long name)


def _is_lost(line: UserRequirement) -> bool:
    """Return whether a requirement points to a path that does not exist, such as one on its author's machine.

    Such a requirement is skipped. If the code imports its package, that import is reported as missing.
    """
    path = _path_in(line)
    return bool(path and not os.path.exists(path))  # noqa: PTH110
