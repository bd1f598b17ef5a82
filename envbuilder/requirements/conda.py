"""Read conda's match specs and environment.yml."""

import re
from collections.abc import Iterable, Sequence

import yaml

from envbuilder.core.errors import BadInput
from envbuilder.core.files import parse_yaml
from envbuilder.core.versions import parse_requirement
from envbuilder.requirements.conda_names import pypi_name
from envbuilder.requirements.entry import MAX_LENGTH
from envbuilder.requirements.listed import CondaSpec, Listed, Place, shown
from envbuilder.requirements.pip import read_lines

# pytorch::pytorch=2.1.0=py3.10_cuda11.8_cudnn8.7.0_0, "numpy >=1.21,<2", "pytorch 2.1.* *cuda*"
_SPEC = re.compile(
    r"((?P<channel>\S+)::)?(?P<name>\w[\w.+-]*)\s*"
    r"(?P<version>([<>!~=]=?\s*)?[\w.*+!]+(\s*[,|]\s*([<>!~=]=?\s*)?[\w.*+!]+)*)?"
    r"([=\s]+(?P<build>[\w.*+]+))?\s*(\[(?P<keys>[^\]]*)\])?"
)
# The packages that show torch's CUDA version, the most reliable first.
_CUDA_PACKAGES = ("pytorch-cuda", "cudatoolkit", "cuda-version")


def conda_spec(text: str, place: Place) -> CondaSpec | None:
    found = _SPEC.fullmatch(text.strip()) if len(text) < MAX_LENGTH // 8 else None
    if not found:
        return None
    keys = {
        key: "".join(value)
        for key, *value in re.findall(r"""(\w+)=(?:["']([^"']*)|([^,]*))""", found["keys"] or "")
    }
    build = keys.get("build") or found["build"]
    return CondaSpec(
        name=re.sub(r"(?<!^)_", "-", found["name"].lower()),
        spec=_specifier(
            keys.get("version") or found["version"] or "", exact=bool(build and "*" not in build)
        ),
        build=build,
        channel=found["channel"],
        place=place,
    )


def _specifier(version: str, *, exact: bool) -> str:
    """Convert a conda version such as `=1.13` (any 1.13.x) to PEP 440.

    Empty if it has no such form, as for `1.2|1.4`.
    """
    clauses = []
    for clause in re.sub(r"\s", "", version).split(","):
        number = clause.lstrip("<>!~=")
        operator = clause.removesuffix(number)
        starred, number = number.endswith("*"), number.rstrip(".*")
        if not number:
            continue
        if operator in ("", "=", "==", "!="):
            fuzzy = starred or (operator in ("", "=") and not exact and re.fullmatch(r"\d+(\.\d+)?", number))
            clauses.append(("!=" if operator == "!=" else "==") + number + (".*" if fuzzy else ""))
        else:
            clauses.append(operator + number)
    return ",".join(clauses) if parse_requirement("x" + ",".join(clauses)) else ""


def conda_variant(specs: Iterable[CondaSpec]) -> str | None:
    """Return the torch variant that these conda packages select, such as "cu118", or None if they do not say."""
    named = {spec.name: spec for spec in specs}
    torch = named.get("pytorch")
    build = (torch.build if torch else None) or ""
    # The pytorch channel writes py3.10_cuda11.8_cudnn8.7.0_0, conda-forge cuda118_py310h1234567_0.
    if cuda := re.search(r"cuda(\d+)\.?(\d)(?!\d)", build):
        return f"cu{cuda[1]}{cuda[2]}"
    if "cpu" in build or "cpuonly" in named or "pytorch-cpu" in named:
        return "cpu"
    for name in _CUDA_PACKAGES if torch or "pytorch-gpu" in named else ():
        if name in named and (cuda := re.fullmatch(r"==(\d+)\.(\d)(\.[\d*.]+)?", named[name].spec)):
            return f"cu{cuda[1]}{cuda[2]}"
    return None


def conda_listed(specs: Sequence[CondaSpec], channels: Iterable[str] = ()) -> Listed:
    """Convert conda packages into the equivalent requirements for pip, with a note on those that only conda has."""
    listed = Listed(conda=tuple(specs), channels=tuple(channels), variant=conda_variant(specs))
    left_out = []
    for spec in specs:
        name = pypi_name(spec.name, spec.build)
        if spec.name == "python":
            listed.python = re.sub(r"^(==\d+\.\d+)(\.\d+)?\Z", r"\1.*", spec.spec) or listed.python
        elif name and parse_requirement(name + spec.spec):
            listed.add(name + spec.spec, spec.place)
        elif spec.name not in ("pip", "cpuonly", *_CUDA_PACKAGES):
            left_out.append(spec)
    if left_out:
        message = f"left out what only conda has: {', '.join(spec.name for spec in left_out)}"
        listed.note(
            "conda-only", message, left_out[0].place, "Install any that you need with the system's tools."
        )
    return listed


def read_environment(text: str, file: str, *, lenient: bool) -> list[Listed]:
    """Read an environment.yml into two lists: conda's packages, and those of its `pip` section."""
    document = parse_yaml(text, file)
    if not isinstance(document, dict) or not isinstance(document.get("dependencies"), list):
        raise BadInput(
            f"{file}:1: the file has no `dependencies` list", "Check that it is a conda environment file."
        )
    # The nodes know their lines, which the plain document does not.
    root, specs, pip = yaml.compose(text, yaml.CSafeLoader), [], Listed(lenient=lenient)
    for node in _items(root, "dependencies"):
        place = Place(file=file, line=node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode) and [key.value for key, _ in node.value] == ["pip"]:
            for item in _items(node, "pip"):
                line = item.start_mark.line + 1
                if isinstance(item, yaml.ScalarNode):
                    read_lines(pip, [(line, item.value)], file)
                else:
                    pip.refuse("this is not a requirement", Place(file=file, line=line), "Put it in quotes.")
        elif not isinstance(node, yaml.ScalarNode):
            pip.refuse("this is neither a conda package nor the `pip` list", place)
        elif spec := conda_spec(node.value, place):
            specs.append(spec)
        elif node.value:
            pip.refuse(f"{shown(node.value)} is not a conda package", place, "Example: pytorch=2.1.2")
    channels = [node.value for node in _items(root, "channels") if isinstance(node, yaml.ScalarNode)]
    return [conda_listed(specs, channels), pip]


def _items(mapping: yaml.Node | None, key: str) -> list[yaml.Node]:
    values = [value for name, value in mapping.value if name.value == key] if mapping else []
    if not values or isinstance(values[0], yaml.SequenceNode):
        return list(values[0].value) if values else []
    return values if values[0].value else []
