"""Read users' files within limits, and turn stored documents into values and back."""

import sys
from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from envbuilder.core.errors import BadInput
from envbuilder.core.value import Dotted

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 64
_LEGACY = {"gb18030": "GBK", "cp1252": "Windows-1252"}

T = TypeVar("T")


def data_folder(name: str) -> Path:
    """Locate `templates` or `matrices`, which are inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Read a whole file, or standard input for `-`. Raises `BadInput` if it is larger than `limit`."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if len(data) > limit:
        raise BadInput(
            f"{path} is over the limit of {limit // 2**20} MiB", "Check that it is the right file."
        )
    return data


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Read a text file in any common encoding, and convert its line ends to newlines."""
    text, encoding = decode(read_bytes(path, limit), path)
    if encoding in _LEGACY:
        print(f"{path} is not UTF-8: its encoding was taken to be {_LEGACY[encoding]}", file=sys.stderr)
    return "\n".join(text.splitlines())


def decode(data: bytes, path: Path) -> tuple[str, str]:
    """Decode a file's bytes, and return the text without its byte order mark, and the encoding's name."""
    from bs4.dammit import UnicodeDammit

    if not data.strip(b"\xef\xbb\xbf\xff\xfe"):  # UnicodeDammit fails on empty text
        return "", {b"\xff\xfe": "utf-16le", b"\xfe\xff": "utf-16be"}.get(data, "utf-8")
    # A byte order mark decides, and then the first of these in which every byte is valid.
    read = UnicodeDammit(data, user_encodings=["utf-8", *_LEGACY])
    if read.unicode_markup is None or read.contains_replacement_characters or "\0" in read.unicode_markup:
        raise BadInput(
            f"{path} is not a text file, or its encoding is not recognised", "Save it as UTF-8 text."
        )
    return read.unicode_markup, read.original_encoding or "utf-8"


class _Loader(yaml.CSafeLoader):
    """A YAML loader that keeps numbers as text (3.10 is not 3.1) and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"the key {key.value!r} is repeated", key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":bool", ":merge"))]
    for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
}


def plain_spaces(text: str) -> str:
    """Replace no-break and full-width spaces, which come from copying a web page, with ordinary spaces."""
    return text.replace("\xa0", " ").replace("\u3000", " ")


def parse_yaml(data: bytes | str, name: str | Path) -> Any:
    """Parse YAML into plain lists, dicts and strings. Raises `BadInput` with the file and line on failure."""
    try:
        _limit_depth(data, name)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{name}{line}: not valid YAML: {error.problem}", "Fix that line.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{name}: not valid YAML: {str(error).splitlines()[0]}", "Save it as UTF-8.") from None


def _limit_depth(data: bytes | str, name: str | Path) -> None:
    # libyaml's composer recurses in C, so deep nesting would crash the process.
    depth = 0
    for event in yaml.parse(data, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise BadInput(f"{name} nests deeper than {MAX_DEPTH} levels", "Check that it is the right file.")


def parse_toml(text: str, name: str | Path) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise BadInput(f"{name}:{error.lineno}: not valid TOML: {error.msg}", "Fix that line.") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{name} nests too deeply, or holds too long a number", "Fix the file.") from None


def dump_yaml(value: object) -> str:
    return yaml.dump(to_plain(value), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=200)


def to_plain(value: object) -> Any:
    return msgspec.to_builtins(
        value if sys.version_info >= (3, 11) else _one_empty_tuple(value), enc_hook=str
    )


def _one_empty_tuple(value: object) -> object:
    """Replace every empty tuple in `value` with the shared `()`.

    msgspec omits a default only if it is the very same object, and Python 3.10 has many empty tuples.
    """
    if isinstance(value, msgspec.Struct):
        fields = {name: _one_empty_tuple(item) for name, item in msgspec.structs.asdict(value).items()}
        return msgspec.structs.replace(value, **fields)
    if isinstance(value, list | tuple):
        items = [_one_empty_tuple(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {key: _one_empty_tuple(item) for key, item in value.items()}
    return value


def from_plain(plain: object, kind: type[T], name: str | Path, remedy: str = "Fix that key.") -> T:
    """Validate `plain` as a `kind`, naming the file and the key on failure."""
    try:
        return msgspec.convert(plain, kind, strict=False, dec_hook=_from_text)
    except msgspec.ValidationError as error:
        raise BadInput(f"{name}: {error}", remedy) from None


def _from_text(kind: type[Dotted], text: object) -> object:
    if not isinstance(text, str):
        raise TypeError(f"Expected a quoted version, got `{type(text).__name__}`")
    return kind(text)


def require_version(plain: object, key: str, known: int, name: str | Path, remedy: str) -> None:
    """Refuse a stored document whose format version is missing, or newer than this release can read."""
    found = plain.get(key) if isinstance(plain, dict) else None
    if found is None or not isinstance(found, str | int):
        raise BadInput(f"{name} is damaged, or is the wrong kind of file: it has no `{key}`", remedy)
    if str(found) not in map(str, range(1, known + 1)):  # each version has only added keys to the one before
        raise BadInput(
            f"{name} has {key} {found}, and this envbuilder reads up to {known}",
            "A newer release may have written it: upgrade envbuilder.",
        )
