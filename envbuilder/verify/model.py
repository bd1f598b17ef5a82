"""Check that a set of packages can load a model: its config, its tokenizer and its own code."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.value import Dotted
from envbuilder.core.versions import version
from envbuilder.hub.config import has_own_config_class, is_listed_type, is_model_type, saved_by
from envbuilder.hub.files import TOKENIZER, TOKENIZER_CONFIG, ModelFiles
from envbuilder.hub.rows import ModelTypes
from envbuilder.matrix.store import Matrix
from envbuilder.verify.entries import Entry
from envbuilder.verify.model_code import ConditionalImport, code_entries, conditional_imports, insists_on
from envbuilder.verify.model_config import config_classes, config_mismatches
from envbuilder.verify.model_tokenizer import (
    may_skip_tokenizer_file,
    tokenizer_class_mismatches,
    tokenizer_file_mismatches,
)
from envbuilder.verify.model_wheel import Mismatch, WheelSources
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.summaries import analyser_digest
from envbuilder.verify.wording import Problem
from envbuilder.verify.world import Setting, World
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.code import YOUR_CODE
from envbuilder.wheels.distribution import FilesUnreachable, Unreadable

# Lists what one release of a package does not support in the model.
Test = Callable[[PackageFiles], Sequence[Mismatch]]


@dataclass
class ModelJudge:
    """Checks one model against one set of packages. Its methods raise `FilesUnreachable` if a package's server fails."""

    model: ModelFiles
    packages: Mapping[str, PackageFiles]
    setting: Setting
    matrix: Matrix

    @cached_property
    def entries(self) -> list[Entry]:
        """The entry points for the classes in the model's own code, which `link` checks."""
        return code_entries(self.model, is_built_in=self._is_built_in)

    def problems(self) -> Iterator[Problem]:
        """Yield a `Problem` for each reason why the model may not load. `link` checks the model's own code separately."""
        model = self.model
        yield from (Problem(_not_judged(what)) for what in model.not_read)
        if not self._needs_transformers:
            return
        if "transformers" not in self.packages:
            yield Problem(self._without_transformers())
            return
        yield from self._problems_of("transformers", self._floor_mismatches)
        yield from self._problems_of("transformers", self._config_mismatches)
        yield from self._problems_of("transformers", self._tokenizer_class_mismatches)
        if model.tokenizer and "tokenizers" in self.packages:
            yield from self._problems_of("tokenizers", self._tokenizer_file_mismatches)
        elif model.tokenizer:
            yield Problem(
                _not_judged(f"the {TOKENIZER} of {model.name} was not judged: tokenizers is not listed")
            )
        if self.setting.complete:
            yield from self._sentencepiece_problems()
            yield from self._import_problems()

    @property
    def _needs_transformers(self) -> bool:
        model = self.model
        is_pipeline = "_diffusers_version" in model.config
        return not is_pipeline and bool(
            model.config or model.tokenizer or model.tokenizer_config or model.transformers
        )

    @cached_property
    def _transformers(self) -> WheelSources | None:
        package = self.packages.get("transformers")
        return WheelSources(package.distribution) if package and not package.unreadable else None

    @cached_property
    def _is_built_in(self) -> bool:
        """Whether transformers can load the model without the model's own code, as far as is known."""
        if not (self.model.code and has_own_config_class(self.model.config)):
            return False
        try:
            classes = config_classes(self._transformers) if self._transformers else {}
        except FilesUnreachable:
            raise
        except Unreadable:
            classes = {}
        return not classes or str(self.model.config.get("model_type")) in classes

    # Each of these tests accepts any release of its package, so the repair loop can use it to search for a release that
    # works.

    def _floor_mismatches(self, package: PackageFiles) -> list[Mismatch]:
        floor = self.model.transformers
        if not (floor and package.version) or version(package.version).release >= version(floor).release:
            return []
        return [
            Mismatch(
                "model-too-new",
                "",
                f"is older than {floor}, the oldest release for this model's family",
                floor,
            )
        ]

    def _config_mismatches(self, package: PackageFiles) -> list[Mismatch]:
        config = self.model.config
        if not is_model_type(config.get("model_type")):
            return []
        # Cache the result: interpreting the config class takes a few tenths of a second, and the repair loop repeats
        # this for each set of packages.
        key, topic = package.distribution.key, f"model-{digest(analyser_digest(), config)[:32]}"
        if (found := recall(key, topic, list[Mismatch])) is None:
            found = list(config_mismatches(config, WheelSources(package.distribution)))
            remember(key, topic, found)
        if has_own_config_class(config):
            return [
                item._replace(certain=False, detail=f"{item.detail}, unless trust_remote_code=True is given")
                for item in found
                if item.code != "model-type"
            ]
        return [
            item._replace(certain=self._is_type_of_transformers(item.needed, package))
            if item.code == "model-type"
            else item
            for item in found
            if not (
                item.code == "model-type"
                and self._is_in_users_code(rf"model_type\b.*=\s*[\"']{re.escape(item.needed)}[\"']")
            )
        ]

    def _is_type_of_transformers(self, model_type: str, package: PackageFiles) -> bool:
        """Return whether an unrecognized model_type belongs to transformers, and not to code that registers it.

        Other code is assumed if the matrix does not list the type, and the config was saved by a transformers no newer
        than `package`.
        """
        writer = saved_by(self.model.config)
        if is_listed_type(model_type, self.matrix.table("model-types", ModelTypes)) or not (
            writer and package.version
        ):
            return True
        return writer > Dotted(".".join(map(str, version(package.version).release[:2])))

    def _tokenizer_class_mismatches(self, package: PackageFiles) -> list[Mismatch]:
        return [
            item
            for item in tokenizer_class_mismatches(self.model, WheelSources(package.distribution))
            if not self._is_in_users_code(rf"\bclass\s+{re.escape(item.needed)}\b")
        ]

    def _tokenizer_file_mismatches(self, package: PackageFiles) -> list[Mismatch]:
        assert self.model.tokenizer is not None
        found = list(tokenizer_file_mismatches(self.model.tokenizer, WheelSources(package.distribution)))
        if found and may_skip_tokenizer_file(self.model, self._transformers):
            return [item._replace(certain=False) for item in found]
        return found

    def _is_in_users_code(self, pattern: str) -> bool:
        code = self.packages.get(YOUR_CODE)
        for path in code.files if code else ():
            with suppress(Unreadable):
                if code and re.search(pattern.encode(), code.distribution.read(path)):
                    return True
        return False

    # Findings

    def _problems_of(self, name: str, test: Test) -> Iterator[Problem]:
        """Run `test` on the package `name`, and yield one problem for the most severe mismatches that it finds."""
        package = self.packages[name]
        try:
            found = test(package)
        except FilesUnreachable:
            raise
        except Unreadable as error:
            yield Problem(_not_judged(f"it is not known whether {package} loads {self.model.name}: {error}"))
            return
        if found:
            worst = [item for item in found if item.certain] or found
            yield Problem(self._finding(worst, package), fits=partial(_clears, test, worst))

    def _finding(self, found: Sequence[Mismatch], package: PackageFiles) -> Finding:
        first, model = found[0], self.model
        outcome = "cannot be loaded" if first.certain else "may not work"
        others = ", ".join(dict.fromkeys(item.needed for item in found if item.needed != first.needed))
        remedy = f"Use a release of {package.name} that can load this model."
        if first.code == "model-type":
            remedy += " If your own code registers that type, give it to --code, or add --ignore model-type."
        file, line = self._place(first, package)
        return Finding(
            code=first.code,
            severity="error" if first.certain else "warning",
            message=f"the model {model.name} {outcome}: {package} {first.detail}"
            + (f"; likewise {others}" if others else ""),
            remedy=remedy,
            needed=first.needed,
            found=str(package),
            packages=(package.name,),
            known_failure=not first.certain,
            trigger=self._trigger(first) if first.certain else None,
            file=file,
            line=line,
        )

    def _place(self, found: Mismatch, package: PackageFiles) -> tuple[str | None, int | None]:
        """Return the file on this disk that has the setting at fault, and the setting's line."""
        path = self.model.config_path
        if found.code == "tokenizer-format" and self.model.on_disk:
            path = str(
                Path(
                    self.model.location or "", TOKENIZER if package.name == "tokenizers" else TOKENIZER_CONFIG
                )
            )
        elif found.code == "tokenizer-format" or path is None:
            return None, None
        with suppress(OSError), Path(path).open("rb") as lines:
            key = f'"{found.key}"'.encode(errors="replace")
            return path, next((number for number, text in enumerate(lines, 1) if key in text), 1)
        return path, 1

    def _trigger(self, found: Mismatch) -> str | None:
        loaders = {
            "model-type": "AutoConfig",
            "model-config": "AutoConfig",
            "tokenizer-format": "AutoTokenizer",
        }
        loader, location = loaders.get(found.code), self.model.location
        return (
            f"from transformers import {loader}; {loader}.from_pretrained({location!r})"
            if loader and location
            else None
        )

    def _without_transformers(self) -> Finding:
        if not self.setting.complete:
            return _not_judged(f"the model {self.model.name} was not judged: transformers is not listed")
        return _absent("transformers", f"loading the model {self.model.name} needs transformers")

    def _sentencepiece_problems(self) -> Iterator[Problem]:
        """Warn if converting a SentencePiece tokenizer needs a missing package.

        This is not an error, because a tokenizer.model may be in tiktoken's format instead.
        """
        file, model = self.model.sentencepiece_file, self.model
        if file and "AutoTokenizer" not in model.auto_classes:
            for name in ("sentencepiece", "protobuf"):
                if name not in self.packages:
                    yield Problem(
                        _absent(
                            name,
                            f"the model {model.name} has no {TOKENIZER}, and converting its {file} needs {name}",
                        )
                    )

    def _import_problems(self) -> Iterator[Problem]:
        """Yield a problem for each missing module that the model's own code imports conditionally.

        Python might never run such an import, but transformers refuses to load the code without the module.
        """
        world = World(self.packages.values(), self.setting) if self.entries else None
        seen = set()
        for entry in sorted(self.entries, key=lambda entry: entry.rank != "required"):
            for found in conditional_imports(self.model.code, entry):
                top = found.module
                if (
                    world
                    and top not in seen
                    and not (world.is_standard(top) or world.module(top) or world.may_be_supplied(top))
                ):
                    seen.add(top)
                    yield from self._import_problem(found, certain=entry.rank == "required")

    def _import_problem(self, found: ConditionalImport, *, certain: bool) -> Iterator[Problem]:
        def test(package: PackageFiles) -> list[Mismatch]:
            detail = (
                f"does not load its code unless {found.module} is installed, "
                f"even though that import is conditional ({found.file}:{found.line})"
            )
            insists = insists_on(found, WheelSources(package.distribution))
            return [Mismatch("model-code", "auto_map", detail, found.module, certain)] if insists else []

        owner = self.setting.owners.get(found.module)
        for problem in self._problems_of("transformers", test):
            if found.behind_a_check or not problem.fits:
                yield problem
            else:  # every release of transformers requires this module
                remedy = f"Add {owner}." if owner else f"Add the package that has {found.module}."
                fixes = (Fix(require=(owner,)),) if owner else ()
                packages = (owner,) if owner else ()
                yield Problem(
                    replace(
                        problem.finding, code="missing-module", remedy=remedy, fixes=fixes, packages=packages
                    )
                )


def _clears(test: Test, found: Sequence[Mismatch], release: PackageFiles) -> bool:
    """Return whether another release passes `test`, with no error and none of the mismatches in `found`.

    A release that cannot be read does not pass.
    """
    try:
        left = test(release)
    except FilesUnreachable:
        raise
    except Unreadable:
        return False
    keys = {item.key for item in found}
    return not release.unreadable and not any(
        item.certain or item.key in keys or item.code == "model-type" for item in left
    )


def _absent(package: str, why: str) -> Finding:
    return Finding(
        code="missing-module",
        severity="warning",
        message=f"{why}, which is not among the packages",
        remedy=f"Add {package}.",
        needed=package,
        packages=(package,),
        known_failure=True,
        fixes=(Fix(require=(package,)),),
    )


def _not_judged(what: str) -> Finding:
    return Finding(code="not-judged", severity="note", message=what, remedy="Load the model once to be sure.")
