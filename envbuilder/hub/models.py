"""Find the model that `--model` names: a folder, a config.json, a family in the matrix, or a Hub id."""

import difflib
import os
import re
from pathlib import Path

from packaging.version import Version

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.lock import Lock
from envbuilder.core.request import Model
from envbuilder.core.urls import without_credentials
from envbuilder.core.value import Dotted, Progress, Value, silent
from envbuilder.hub.config import PIPELINE_INDEX, Config, config_file, read_config, transformers_floor
from envbuilder.hub.names import Name, is_repo, parse_name
from envbuilder.hub.rows import Family, ModelRow, ModelTypes, Shape
from envbuilder.matrix.tables import Tables

MAX_NAME = 4096


class Found(Value, frozen=True, kw_only=True):
    """A model, with its config.json if that was read, or else its rows in the matrix."""

    model: Model
    location: str | None = None  # what from_pretrained takes
    config: Config | None = None
    family: Family | None = None
    shape: Shape | None = None


def find_model(
    name: str, matrix: Tables, *, endpoint: str | None = None, progress: Progress = silent
) -> Model:
    """Return a model's name for the lock, with the oldest transformers that loads it."""
    return look_up(name, matrix, endpoint=endpoint, progress=progress).model


def look_up(name: str, matrix: Tables, *, endpoint: str | None = None, progress: Progress = silent) -> Found:
    """Find a model on this disk, else in the table of families, else on the Hub."""
    name = typed_name(name)
    if is_on_disk(name, matrix):
        return _from_disk(path_of(name), matrix, progress)
    if found := find_in_tables(name, matrix):
        return found
    if "/" in name:
        return from_hub(name, matrix, endpoint, progress)
    raise unknown_model(name, matrix)


def typed_name(name: str) -> str:
    """Return the value of --model without surrounding spaces, and the Hub id for a pasted address."""
    name = name.strip()
    if not name or len(name) > MAX_NAME or not name.isprintable():
        raise BadInput(
            "--model is empty, or is not a name",
            "Give a model's folder, a Hub id, a family or a config.json.",
        )
    page = re.match(r"https?://[^/]+/([^/?#]+/[^/?#]+)", name)
    return page[1] if page else name


def path_of(name: str) -> Path:
    if "://" in name:  # the path may appear in an error
        return Path(without_credentials(name))
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)


def is_on_disk(name: str, matrix: Tables) -> bool:
    """Return whether --model means a path. If a folder with no config.json is named like a family, it means the family."""
    path = path_of(name)
    if os.path.isfile(path) or os.path.isfile(path / "config.json"):  # noqa: PTH113 (pathlib's raises for a long name)
        return True
    if name.endswith(".json") or name.startswith((".", "/", "~")) or "\\" in name or name.count("/") > 1:
        return True
    return os.path.isdir(path) and not find_in_tables(name, matrix)  # noqa: PTH112


def model_name(model: str | None, lock: Lock | None) -> str:
    if model is not None:
        return model
    if lock is None or lock.request.model is None:
        raise BadInput("no model is named", "Add --model with a Hub id, a config.json or a name: qwen3-8b.")
    return lock.request.model.name


def require_floor(model: Model, transformers: str | None) -> None:
    """Refuse a model that this release of transformers cannot load."""
    if (
        model.transformers
        and transformers
        and Version(transformers).release < Version(model.transformers).release
    ):
        raise Refused(
            f"{model.name} needs transformers {model.transformers}, and the stack has {transformers}",
            f"Run `envbuilder lock --model {model.name}` for a stack that loads it.",
            code="model-too-new",
        )


def sizes_of(family: Family, matrix: Tables) -> list[ModelRow]:
    return [row for row in matrix.table("models", ModelRow) if row.family == family.id]


def find_in_tables(name: str, matrix: Tables) -> Found | None:
    owner = name.rpartition("/")[0].lower()
    asked = parse_name(name)
    for family in matrix.table("families", Family):
        if owner and owner not in (known.lower() for known in family.owners):
            continue
        aliases = [parse_name(alias) for alias in (family.id, *family.aliases)]
        if any(alias.family == asked.family and alias.size in ((), asked.size) for alias in aliases):
            return _from_family(family, asked, name if owner else None, matrix)
    for types in matrix.table("model-types", ModelTypes):
        if name.lower() in types.types and not types.feature:
            return Found(model=_model(name.lower(), types.transformers))
    return None


def _from_family(family: Family, asked: Name, repo: str | None, matrix: Tables) -> Found:
    same_size = [
        (known, set(parse_name(known).tuning), row.shape)
        for row in sizes_of(family, matrix)
        for known in row.repos
        if parse_name(known).size == asked.size
    ]
    # Take the id with the fewest extra words. A tuning such as "instruct" is never replaced by another.
    tuned = sorted((row for row in same_size if row[1] >= set(asked.tuning)), key=lambda row: len(row[1]))
    repo = repo or (tuned[0][0] if tuned else None)
    return Found(
        model=_model(repo or "-".join((family.id, *asked.size, *asked.tuning)), family.transformers),
        location=repo,
        family=family,
        shape=(tuned or same_size)[0][2] if same_size else None,
    )


def _from_disk(place: Path, matrix: Tables, progress: Progress) -> Found:
    path = config_file(place)
    location = str(path.parent) if path.name in ("config.json", PIPELINE_INDEX) else None
    return _from_config(name_on_disk(path), location, read_config(path), matrix, progress)


def name_on_disk(path: Path) -> str:
    """Return the name under which a lock stores a local config file. It never includes a full path outside the project."""
    folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 (the Hub's cache links to nameless blobs)
    if cached := re.search(r"/models--([^/]+?)--([^/]+)/snapshots/", folder.as_posix()):
        return f"{cached[1]}/{cached[2]}"
    if path.is_absolute() or ".." in path.parts:
        return f"{folder.name}/{path.name}".lstrip("/")
    return path.as_posix()


def from_hub(name: str, matrix: Tables, endpoint: str | None, progress: Progress) -> Found:
    if not is_repo(name):
        raise unknown_model(name, matrix)
    from envbuilder.hub.client import Repo

    repo = Repo(name, endpoint)
    progress(f"Reading the config.json of {name} from {repo.shown}")
    config = repo.read_json("config.json") or repo.read_json(PIPELINE_INDEX)
    if not config:
        raise repo.missing()
    return _from_config(name, name, config, matrix, progress)


def _from_config(
    name: str, location: str | None, config: Config, matrix: Tables, progress: Progress
) -> Found:
    floor = transformers_floor(config, name, matrix.table("model-types", ModelTypes), progress)
    return Found(model=_model(name, floor), location=location, config=config)


def _model(name: str, floor: Dotted | None) -> Model:
    return Model(name=name, transformers=str(floor) if floor else None)


def unknown_model(name: str, matrix: Tables) -> BadInput:
    families = [family.id for family in matrix.table("families", Family)]
    close = difflib.get_close_matches("-".join(parse_name(name).family), families, n=3)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"The families are: {', '.join(families)}."
    return BadInput(
        f"{name!r} is not a folder, a config.json, a known family or a Hub id (owner/name)",
        hint,
        code="model-unknown",
    )
