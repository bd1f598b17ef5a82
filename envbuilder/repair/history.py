"""Find the release that removed a name which the user's code needs, and the deprecation notice that came before."""

import ast
import re
from collections.abc import Iterator
from importlib.util import decode_source

from envbuilder.repair.releases import ReleaseSearch
from envbuilder.verify.effects import dotted_name
from envbuilder.verify.faults import Fault
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.prove import Proof
from envbuilder.verify.wording import Problem
from envbuilder.wheels.distribution import FilesUnreachable, Unreadable
from envbuilder.wheels.syntax import parse_file, parsing

_MAX_NOTICE = 300  # characters; a longer text is probably a docstring about other things too
_MOST_FILES = 10


def history_of(problem: Problem, proof: Proof) -> str:
    """Return a sentence that says which release removed the name that `problem` reports as missing.

    Any deprecation notice is included. Return "" if the release is not known. Raises `FilesUnreachable`.
    """
    fault = problem.breaks[0].fault
    if fault.provider is None or fault.provider not in proof.packages:
        return ""
    alike = tuple(found for found in problem.breaks if found.fault.name == fault.name)
    search = ReleaseSearch(problem._replace(breaks=alike), proof)
    if (last := search.nearest(fault.provider, newer=False)) is None:
        return ""
    later = [number for number in search.side(fault.provider, newer=False) if number > last]
    release = f"{fault.provider} {later[-1] if later else proof.packages[fault.provider].version}"
    went = (
        f"That changed in {release}." if fault.code == "bad-override" else f"{fault.name} went in {release}."
    )
    notice = deprecation_notice(search.files_of(fault.provider, last), fault)
    return f'{went} Release {last} says: "{notice}"' if notice else went


def deprecation_notice(package: PackageFiles, fault: Fault) -> str:
    """Return a release's deprecation notice for the name that `fault` reports as missing, or "".

    For a keyword argument, only the file that defines the function is searched.
    """
    name = fault.name.rpartition(".")[2]
    paths = [fault.defined_in] if fault.defined_in else sorted(package.modules.values())
    contents = (
        (path, package.read(path)) for path in paths if path in package.files and path.endswith(".py")
    )
    likely = (pair for pair in contents if name.encode() in pair[1] and b"deprecat" in pair[1].lower())
    try:
        for _, (path, content) in zip(range(_MOST_FILES), likely, strict=False):
            with parsing(path):
                if notice := next(_notices(parse_file(path, decode_source(content))[0], name), ""):
                    return "".join(filter(str.isprintable, " ".join(notice.split())))
    except FilesUnreachable:
        raise
    except Unreadable:
        pass
    return ""


def _notices(statements: list[ast.stmt], name: str) -> Iterator[str]:
    """Yield each short string that calls `name` deprecated, and a notice for each `deprecate_…(name, new_name=…)` call."""
    first_mention = re.compile(
        rf"(?i)^[^.]{{0,60}}?(?<![\w-])(\w+\.)*{re.escape(name)}\b[^.]{{0,80}}deprecat"
    )
    for node in ast.walk(ast.Module(statements, [])):
        if isinstance(node, ast.Call) and "deprecat" in dotted_name(node.func).lower():
            given = [getattr(argument, "value", None) for argument in node.args]
            new = next((item.value for item in node.keywords if item.arg == "new_name"), None)
            if given[:1] == [name] and isinstance(new, ast.Constant):
                yield f"{name} is deprecated: use {new.value!s}"
        elif isinstance(node, ast.JoinedStr | ast.Constant):
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = "".join(str(part.value) if isinstance(part, ast.Constant) else "…" for part in parts)
            if len(text) <= _MAX_NOTICE and first_mention.search(text):
                yield text
