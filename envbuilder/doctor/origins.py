"""Find which package a module or a name in a traceback comes from."""

import ast
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import resolve_name

from envbuilder.core.value import Dotted
from envbuilder.doctor.tracebacks import TracebackFrame
from envbuilder.matrix.rows import ModuleOwner
from envbuilder.matrix.store import Matrix
from envbuilder.wheels.distribution import Distribution, Unreadable
from envbuilder.wheels.index import Index

# Python's messages name a class without its module. These export most of the classes that training scripts call.
_USUAL_EXPORTERS = ("transformers", "accelerate", "peft", "trl", "datasets", "diffusers", "huggingface_hub")


def known_packages(matrix: Matrix) -> set[str]:
    """Return the package names that are safe to recommend.

    A name that is only guessed from a module could belong to an unrelated package on the index.
    """
    listed = (package for row in matrix.table("modules", ModuleOwner) for package in row.modules.values())
    return {*matrix.tracked, *listed, *(row.package for row in matrix.needs), "huggingface-hub", "tokenizers"}


@dataclass
class Origins:
    matrix: Matrix
    versions: Mapping[str, str] = field(
        default_factory=dict
    )  # the packages of the environment that wrote the log
    installed: Sequence[Distribution] = ()
    index: Index | None = None
    python: Dotted | None = None  # that environment's Python, if known

    def label(self, package: str) -> str:
        return f"{package} {self.versions.get(package, '')}".strip()

    def is_known(self, package: str) -> bool:
        return package in self.versions or package in known_packages(self.matrix)

    def package_of(self, module: str) -> str:
        """Return the package that provides a module.

        Search the installed packages, and then the matrix. If neither has it, guess from the module's name.
        """
        top, *rest = module.split(".")
        guess = top.removesuffix("_2_cuda").removesuffix("_cuda").replace("_", "-").lower()
        # The second path finds a package inside a namespace, as google.protobuf.
        paths = {f"{top}/__init__.py", "/".join([top, *rest[:1], "__init__.py"]), f"{top}.py"}
        for distribution in sorted(self.installed, key=lambda distribution: distribution.name != guess):
            with suppress(Unreadable):
                if paths & distribution.files().keys():
                    return distribution.name
        # A package's name may have hyphens that its module lacks: llm-foundry has llmfoundry.
        alike = (name for name in self.versions if name.replace("-", "") == guess.replace("-", ""))
        return self._owners.get(top) or next(alike, guess)

    def imported_as(self, frame: TracebackFrame, name: str) -> str | None:
        """Return the full dotted name of what the frame's file imports as `name`, or None."""
        if not frame.file or self.package_of(frame.module) not in self.versions:
            return None
        parent = frame.file.rpartition("/")[0].replace("/", ".")
        for node in self._nodes(self.package_of(frame.module), frame.file):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    if name == (alias.asname or alias.name.partition(".")[0]):
                        return alias.name if alias.asname else name
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    if name == (alias.asname or alias.name):
                        with suppress(ImportError):
                            return (
                                f"{resolve_name('.' * node.level + (node.module or ''), parent)}.{alias.name}"
                            )
        return None

    def exported_as(self, name: str, modules: Sequence[str]) -> str | None:
        """Find the full dotted name of the class `name`, or return None.

        Search the common Hugging Face packages and `modules` first. Any other installed package counts only if it alone
        exports the name.
        """
        for module in dict.fromkeys((*_USUAL_EXPORTERS, *modules)):
            package = self.package_of(module) if module in modules else module.replace("_", "-")
            if (package in self.versions or not self.installed) and self._exports(package, module, name):
                return f"{module}.{name}"
        homes = [
            module
            for distribution in self.installed
            for module in _modules_that_mention(distribution, name)
            if self._exports(distribution.name, module, name)
        ]
        return f"{homes[0]}.{name}" if len(homes) == 1 else None

    def _exports(self, package: str, module: str, name: str) -> bool:
        """Return whether a package's `__init__.py` exports a name, directly or as a string in a lazy module's table."""
        return any(
            (isinstance(node, ast.Constant) and node.value == name)
            or (isinstance(node, ast.alias | ast.ClassDef) and node.name == name)
            for node in self._nodes(package, f"{module}/__init__.py")
        )

    def newest(self, package: str) -> str | None:
        releases = self.index.final_releases(package) if self.index else []
        return str(releases[-1]) if releases else None

    @cached_property
    def _owners(self) -> dict[str, str]:
        rows = self.matrix.table("modules", ModuleOwner)
        return {module: package for row in rows for module, package in row.modules.items()}

    def _nodes(self, package: str, file: str) -> Iterator[ast.AST]:
        """Yield the syntax nodes of a package's file, or nothing if the file cannot be read."""
        distribution = next((found for found in self.installed if found.name == package), None)
        if not distribution and self.index and (number := self.versions.get(package) or self.newest(package)):
            distribution = self.index.release(package, number)
        with suppress(Unreadable, SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # invalid escapes in other people's code
            if distribution and file in distribution.files():
                return ast.walk(ast.parse(distribution.read(file)))
        return iter(())


def _modules_that_mention(distribution: Distribution, name: str) -> Iterator[str]:
    with suppress(Unreadable):
        for path in distribution.files():
            module, _, file = path.partition("/")
            if file == "__init__.py" and name.encode() in distribution.read(path):
                yield module
