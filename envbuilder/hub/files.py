"""Read the small files that decide whether a model loads: its config, its tokenizer's format and its own code."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, EnvbuilderError
from envbuilder.core.files import decode, read_bytes
from envbuilder.core.request import Model
from envbuilder.core.value import Progress, Value, silent
from envbuilder.hub.config import PIPELINE_INDEX, Config, parse_settings, require_model_type
from envbuilder.hub.models import find_in_tables, is_on_disk, name_on_disk, path_of, typed_name, unknown_model
from envbuilder.hub.names import is_repo
from envbuilder.matrix.tables import Tables

CONFIG, TOKENIZER, TOKENIZER_CONFIG = "config.json", "tokenizer.json", "tokenizer_config.json"
MAX_FILE_BYTES = 128 * 2**20  # the largest tokenizer.json files have about 35 MB
MAX_CODE_FILES = 100
_SENTENCEPIECE_FILES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model")
_TOKENIZER_STEPS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
# transformers copies the files that these two forms of import name, and no others.
_RELATIVE_IMPORT = re.compile(r"(?m)^\s*from\s+\.([\w.]+)\s+import|^\s*from\s+\.\s+import\s+(\w+)")


class TokenizerFormat(Value, frozen=True, kw_only=True):
    """The features of a tokenizer.json that the `tokenizers` package must support."""

    steps: tuple[tuple[str, str, tuple[str, ...]], ...] = ()  # each one's section, type and keys
    merges_as_pairs: bool = False  # ["a", "b"], where older files have "a b"


class ModelFiles(Value, frozen=True, kw_only=True):
    name: str  # for messages; never an absolute path
    location: str | None = None  # what `from_pretrained` takes: a folder or a Hub id
    on_disk: bool = False
    config_path: str | None = None  # of a config on this disk
    config: Config = {}  # noqa: RUF012 (msgspec copies it)
    tokenizer_config: Config = {}  # noqa: RUF012
    tokenizer: TokenizerFormat | None = None
    sentencepiece_file: str | None = None  # the tokenizer's only vocabulary, if there is no tokenizer.json
    code: dict[str, str] = {}  # noqa: RUF012 (the text of the model's own Python files, by path)
    transformers: str | None = None  # the oldest transformers for the model's family, if no file was read
    not_read: tuple[str, ...] = ()  # one sentence for each part that was left out

    @property
    def auto_classes(self) -> dict[str, list[str]]:
        """The model's own classes, such as "modeling_x.XModel", by the Auto class that loads them."""
        found: dict[str, list[str]] = {}
        for document in (self.config, self.tokenizer_config):
            listed = document.get("auto_map")
            listed = {"AutoTokenizer": listed} if isinstance(listed, list) else listed
            for auto_class, value in listed.items() if isinstance(listed, dict) else ():
                values = value if isinstance(value, list) else [value]
                found[auto_class] = [name for name in values if isinstance(name, str)]
        return found


def read_model(
    name: str,
    matrix: Tables,
    *,
    endpoint: str | None = None,
    offline: bool = False,
    progress: Progress = silent,
) -> ModelFiles:
    """Read the files of the model that `--model` names.

    A family such as qwen3 has no files, so only its oldest transformers, from the table of families, is returned. The
    same happens for a Hub id in that table if the Hub cannot be read.
    """
    name = typed_name(name)
    if is_on_disk(name, matrix):
        return _from_disk(path_of(name))
    known = find_in_tables(name, matrix)
    if not known and not is_repo(name):
        raise unknown_model(name, matrix)
    if known and (offline or not is_repo(name)):
        why = "--offline" if is_repo(name) else "give its folder or its Hub id to have them read"
        return _files_not_read(known.model.name, known.model.transformers, why)
    if offline:
        raise BadInput(
            f"{name} has to be read from the Hub, and --offline forbids that",
            "Give --model the model's folder.",
        )
    try:
        return _from_hub(name, endpoint, progress, quick=bool(known))
    except EnvbuilderError as error:
        if not known:
            raise
        return _files_not_read(name, known.model.transformers, error.message)


def read_locked_model(
    model: Model, source: str | None, matrix: Tables, *, endpoint: str | None, progress: Progress = silent
) -> ModelFiles:
    """Read the model of a lock or a request. `source` is the path or id that the user typed, if that is known.

    If the files cannot be read, return only the oldest transformers that was stored when the model was first found.
    """
    try:
        return read_model(source or model.name, matrix, endpoint=endpoint, progress=progress)
    except EnvbuilderError as error:
        return _files_not_read(model.name, model.transformers, error.message)


def _files_not_read(name: str, transformers: str | None, why: str) -> ModelFiles:
    """Return a `ModelFiles` with no files, which has only the oldest transformers that loads the model."""
    return ModelFiles(
        name=name,
        transformers=transformers,
        not_read=(f"the config and the tokenizer of {name} were not read ({why})",),
    )


@dataclass
class _Folder:
    """The files of one model, on this disk or on the Hub."""

    label: str
    read: Callable[[str], bytes | None]  # None if there is no such file
    has: Callable[[str], bool]

    def text(self, file: str) -> str | None:
        data = self.read(file)
        return None if data is None else decode(data, Path(self.label, file))[0]

    def document(self, file: str) -> Config | None:
        text = self.text(file)
        return None if text is None else parse_settings(text, Path(self.label, file))


def _from_disk(place: Path) -> ModelFiles:
    """Read a model from disk.

    A standard file name such as config.json selects its whole folder. Any other file is read alone, as a config.
    """
    is_folder = place.is_dir()
    root = place if is_folder else place.parent
    folder = _Folder(
        str(root),
        lambda file: read_bytes(root / file, MAX_FILE_BYTES) if (root / file).is_file() else None,
        lambda file: (root / file).is_file(),
    )
    if not (is_folder or place.is_file()):
        raise BadInput(f"there is no file or folder {place}", "Give --model the model's folder.")
    if not is_folder and place.name not in (CONFIG, PIPELINE_INDEX, TOKENIZER, TOKENIZER_CONFIG):
        config = folder.document(place.name) or {}
        require_model_type(config, str(place))
        return ModelFiles(
            name=name_on_disk(place), location=str(place), on_disk=True, config_path=str(place), config=config
        )
    config_file = next(filter(folder.has, (CONFIG, PIPELINE_INDEX)), None)
    if not (config_file or folder.has(TOKENIZER) or folder.has(TOKENIZER_CONFIG)):
        raise BadInput(
            f"{root} has no config.json and no tokenizer",
            "Give --model the model's own folder. For an adapter, give its base model.",
        )
    name = name_on_disk(root / CONFIG).removesuffix(f"/{CONFIG}")
    model = ModelFiles(name=root.resolve().name if name == CONFIG else name, location=str(root), on_disk=True)
    if not config_file:
        return _with_files(
            replace(model, not_read=(f"{model.name} has no config.json, so only its tokenizer was read",)),
            folder,
        )
    config = folder.document(config_file) or {}
    require_model_type(config, model.name)
    return _with_files(replace(model, config_path=str(root / config_file), config=config), folder)


def _from_hub(name: str, endpoint: str | None, progress: Progress, *, quick: bool) -> ModelFiles:
    from envbuilder.hub.client import Repo

    repo = Repo(name, endpoint, quick=quick)
    progress(f"Reading the config, the tokenizer and the code of {name} from {repo.shown}")
    config = repo.read_json(CONFIG) or repo.read_json(PIPELINE_INDEX)
    if not config:
        raise repo.missing()
    require_model_type(config, name)
    folder = _Folder(name, lambda file: repo.read_file(file, MAX_FILE_BYTES), repo.has_file)
    return _with_files(ModelFiles(name=name, location=name, config=config), folder)


def _with_files(model: ModelFiles, folder: _Folder) -> ModelFiles:
    """Add the tokenizer and the model's own code to a model whose config has been read."""
    tokenizer = folder.document(TOKENIZER)
    model = replace(
        model,
        tokenizer_config=folder.document(TOKENIZER_CONFIG) or {},
        tokenizer=None if tokenizer is None else _format_of(tokenizer),
        sentencepiece_file=next(filter(folder.has, _SENTENCEPIECE_FILES), None)
        if tokenizer is None
        else None,
    )
    classes = dict.fromkeys(name for names in model.auto_classes.values() for name in names)
    modules = dict.fromkeys(name.rpartition(".")[0] for name in classes)
    code = _read_code([module.rpartition("--")[2] for module in modules], folder)
    # "owner/name--module" is in another repository, unless a copy was saved here.
    absent = [module for module in modules if module_file(module.rpartition("--")[2]) not in code]
    not_read = [
        f"the module {module} of {model.name} was not read: it is not among the model's files"
        for module in absent
    ]
    return replace(model, code=code, not_read=(*model.not_read, *not_read))


def module_file(module: str) -> str:
    return f"{module.replace('.', '/')}.py"


def _read_code(modules: list[str], folder: _Folder) -> dict[str, str]:
    """Return these modules' files, and all that they import from the same folder."""
    code: dict[str, str] = {}
    waiting, seen = list(modules), set()
    while waiting:
        module = waiting.pop(0)
        # Accept only plain module names, so that a config cannot name a file outside its folder.
        if module in seen or not re.fullmatch(r"[\w-]{1,100}(\.\w{1,100}){0,8}", module):
            continue
        seen.add(module)
        if len(seen) > MAX_CODE_FILES:
            raise BadInput(
                f"{folder.label} has more than {MAX_CODE_FILES} Python files of its own",
                "Give its folder to --code, and leave out --model.",
            )
        for path in (module_file(module), module_file(f"{module}.__init__")):
            if (text := folder.text(path)) is not None:
                code[path] = text
                parent = path.split("/")[:-1]
                waiting += (
                    ".".join([*parent, one or other]) for one, other in _RELATIVE_IMPORT.findall(text)
                )
                break
    return code


def _format_of(tokenizer: Config) -> TokenizerFormat:
    steps = (
        (section, step["type"], tuple(step))
        for section in _TOKENIZER_STEPS
        for step in _steps(tokenizer.get(section))
    )
    model = tokenizer.get("model")
    merges = model.get("merges") if isinstance(model, dict) else None
    as_pairs = isinstance(merges, list) and any(isinstance(merge, list) for merge in merges[:1])
    return TokenizerFormat(steps=tuple(dict.fromkeys(steps)), merges_as_pairs=as_pairs)


def _steps(step: Any) -> Iterator[Config]:
    """Yield one step of a tokenizer's pipeline, and then its parts if it is a sequence of steps."""
    if isinstance(step, dict) and isinstance(step.get("type"), str) and step["type"].isidentifier():
        yield step
        for parts in step.values() if step["type"] == "Sequence" else ():
            for part in parts if isinstance(parts, list) else ():
                yield from _steps(part)
