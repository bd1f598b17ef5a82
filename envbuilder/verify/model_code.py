"""Turn a model's own code (`trust_remote_code=True`) into entry points of the proof. The code is read, never run."""

import ast
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envbuilder.hub.files import ModelFiles, module_file
from envbuilder.verify.entries import Entry
from envbuilder.verify.model_wheel import WheelSources, strings_in
from envbuilder.wheels.distribution import Texts

MODEL_CODE = "the model's code"  # the proof treats that code as a package with this name
_PACKAGE = "transformers_modules"  # the package into which transformers copies that code
_PIPELINE_MODULE = "model_index"
_MAIN_MODEL_CLASSES = ("AutoModelForCausalLM", "AutoModelForSeq2SeqLM", "AutoModel")


def code_of(model: ModelFiles) -> Texts | None:
    """Return the model's own files as a package, or None if it has none."""
    files = dict(model.code)
    if imports := _pipeline_imports(model):
        files[module_file(_PIPELINE_MODULE)] = imports
    if not files:
        return None
    return Texts(
        MODEL_CODE, {f"{_PACKAGE}/{path}": text for path, text in {"__init__.py": "", **files}.items()}
    )


def _pipeline_imports(model: ModelFiles) -> str:
    """Return the imports that diffusers makes for a model_index.json, which lists each part as [library, class]."""
    if "_diffusers_version" not in model.config:
        return ""
    parts = [["diffusers", model.config.get("_class_name")], *model.config.values()]
    return "".join(
        f"from {part[0]} import {part[1]}\n"
        for part in parts
        if isinstance(part, list) and len(part) == 2 and part[0] in ("diffusers", "transformers")
        if isinstance(part[1], str) and part[1].isidentifier()
    )


def code_entries(model: ModelFiles, *, is_built_in: bool) -> list[Entry]:
    """Return an entry point for each class in the model's own code. Those that are always loaded are required.

    `is_built_in` means that transformers has its own classes for this model. The model's code is then optional, and no
    entry point is required.
    """
    auto_classes = model.auto_classes
    main_model = next((name for name in _MAIN_MODEL_CLASSES if name in auto_classes), None)
    entries = (
        [Entry(package=MODEL_CODE, module=f"{_PACKAGE}.{_PIPELINE_MODULE}")]
        if _pipeline_imports(model)
        else []
    )
    for auto_class, names in auto_classes.items():
        always_loaded = auto_class in ("AutoConfig", "AutoTokenizer", main_model) and not is_built_in
        for dotted in names:
            module, _, name = dotted.rpartition("--")[2].rpartition(".")
            if module_file(module) in model.code:
                # A tokenizer is listed as [slow, fast], and the fast one is the default.
                required = always_loaded and dotted == names[-1]
                entries.append(
                    Entry(
                        package=MODEL_CODE,
                        module=f"{_PACKAGE}.{module}",
                        name=name,
                        rank="required" if required else "main",
                    )
                )
    return entries


class ConditionalImport(NamedTuple):
    """An import that Python might never run: it is in a function, or under an `if`."""

    module: str  # its top-level name
    file: str
    line: int
    behind_a_check: bool  # it is under a test such as `if is_flash_attn_2_available():`


def conditional_imports(code: Mapping[str, str], entry: Entry) -> Iterator[ConditionalImport]:
    """Yield the conditional imports in an entry's file. transformers requires their modules before it loads the file."""
    path = module_file(entry.module.removeprefix(f"{_PACKAGE}."))
    try:
        statements = ast.parse(code.get(path, "")).body
    except (SyntaxError, ValueError, RecursionError):  # the link reports the file as unreadable
        return
    lines = code.get(path, "").split("\n")
    waiting = [(node, False) for node in statements if not isinstance(node, ast.Import | ast.ImportFrom)]
    while waiting:
        node, checked = waiting.pop(0)
        if module := _module_that_every_release_sees(node, lines):
            yield ConditionalImport(module.partition(".")[0], f"{_PACKAGE}/{path}", node.lineno, checked)
        elif not isinstance(node, ast.Try):
            is_check = isinstance(node, ast.If) and any(
                isinstance(part, ast.Call) for part in ast.walk(node.test)
            )
            waiting += (
                (part, checked or is_check)
                for part in ast.iter_child_nodes(node)
                if isinstance(part, ast.stmt)
            )


def _module_that_every_release_sees(node: ast.stmt, lines: list[str]) -> str | None:
    """Return the module that a statement imports, if even the regex of older transformers releases detects the import."""
    if isinstance(node, ast.ImportFrom) and not node.level:
        return node.module if lines[node.lineno - 1].split()[:1] == ["from"] else None
    if isinstance(node, ast.Import) and lines[node.lineno - 1].split() == ["import", node.names[0].name]:
        return node.names[0].name
    return None


def insists_on(found: ConditionalImport, wheel: WheelSources) -> bool:
    """Return whether this release of transformers refuses to load a file unless the module of `found` is installed."""
    tree = wheel.tree("transformers/dynamic_module_utils.py")
    has_check = any(isinstance(node, ast.FunctionDef) and node.name == "check_imports" for node in tree.body)
    skips_checked_imports = any("is_flash_attn" in text for text in strings_in(tree))
    return has_check and not (found.behind_a_check and skips_checked_imports)
