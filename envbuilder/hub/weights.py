"""List the files that are needed to load a model offline, all from one revision."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import msgspec

from envbuilder.core.errors import Unavailable
from envbuilder.core.value import Value
from envbuilder.hub.client import Repo
from envbuilder.hub.config import PIPELINE_INDEX

MAX_PAGES = 100
# In the order of preference. Each may instead be shards, which `<name>.index.json` lists.
_WEIGHTS = (
    "model.safetensors", "diffusion_pytorch_model.safetensors",
    "pytorch_model.bin", "diffusion_pytorch_model.bin",
)  # fmt: skip
_SMALL_SUFFIXES = (".json", ".txt", ".model", ".spm", ".codes", ".tiktoken", ".jinja", ".py")
# The usual file names, which are tried one by one on a mirror that cannot list files.
_USUAL_FILES = (
    "config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "tokenizer.model",
    "special_tokens_map.json", "added_tokens.json", "vocab.json", "vocab.txt", "merges.txt", "spiece.model",
    "sentencepiece.bpe.model", "chat_template.jinja", "chat_template.json", "preprocessor_config.json",
    "processor_config.json", "scheduler_config.json",
)  # fmt: skip


class WeightsFile(Value, frozen=True, kw_only=True):
    name: str  # a relative path that stays inside the model's folder
    url: str  # without credentials, which `hub_session` adds
    size: int | None
    sha256: str | None  # the Hub gives it for large files alone
    revision: str | None = None


class _Lfs(msgspec.Struct):
    oid: str


class _Entry(msgspec.Struct):
    type: str
    path: str
    size: int | None = None
    lfs: _Lfs | None = None


def list_files(repo: str, *, endpoint: str | None = None) -> list[WeightsFile]:
    """List a model's config, its tokenizer and one copy of its weights, sorted by name."""
    return _Listing(Repo(repo, endpoint)).needed()


class _Listing:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.commit = self._find_commit()
        self.revision = self.commit or "main"
        self.tree = self._read_tree()

    def needed(self) -> list[WeightsFile]:
        if self._find("config.json"):
            # sentence-transformers keeps its pooling in numbered folders.
            folders = {
                path.partition("/")[0] + "/"
                for path in self.tree or ()
                if re.match(r"(\d+_\w+|additional_chat_templates)/", path)
            }
            weights = self._weights("") + [file for folder in folders for file in self._weights(folder)]
        elif index := self.repo.read_json(PIPELINE_INDEX, self.revision):
            folders = {f"{key}/" for key, value in index.items() if isinstance(value, list) and any(value)}
            weights = [file for folder in folders for file in self._weights(folder)]
        else:
            raise self.repo.missing()
        if not weights:
            raise Unavailable(
                f"{self.repo.shown} has no safetensors or PyTorch weights for {self.repo.name}",
                "Name a model that has them, or another mirror with --hf-endpoint.",
            )
        small = [file for folder in ("", *folders) for file in self._small_files(folder)]
        return sorted(small + weights, key=lambda file: file.name)

    def _weights(self, folder: str) -> list[WeightsFile]:
        for name in _WEIGHTS:
            if whole := self._find(folder + name):
                return [whole]
            if index := self._find(f"{folder}{name}.index.json"):
                return [index, *self._shards(folder, index.name)]
        return []

    def _shards(self, folder: str, index: str) -> list[WeightsFile]:
        places = (self.repo.read_json(index, self.revision) or {}).get("weight_map")
        names = {str(name) for name in places.values()} if isinstance(places, dict) else set()
        shards = {name: file for name in names if (file := self._find(folder + name))}
        if not names or len(shards) < len(names):
            absent = min(names - set(shards), default="any shard")
            raise Unavailable(
                f"{self.repo.shown} has {index} of {self.repo.name}, but not {absent!r}",
                "The copy is incomplete: name another mirror with --hf-endpoint.",
            )
        return list(shards.values())

    def _small_files(self, folder: str) -> list[WeightsFile]:
        if self.tree is None:
            names = [folder + name for name in (*_USUAL_FILES, *(() if folder else (PIPELINE_INDEX,)))]
        else:
            names = [
                path
                for path in self.tree
                if path == folder + PurePosixPath(path).name
                and (path.endswith(_SMALL_SUFFIXES) or path.startswith(("LICENSE", "NOTICE")))
                and not re.search(r"\.index(\.\w+)?\.json$", path)
            ]
        return [file for name in names if (file := self._find(name))]

    def _find(self, name: str) -> WeightsFile | None:
        if re.search(r"[\\:\x00-\x1f]", name) or {"", ".", ".."} & set(name.split("/")):
            return None
        if self.tree is None:
            return self._probe(name)
        entry = self.tree.get(name)
        return self._file(name, entry.size, entry.lfs.oid if entry.lfs else "") if entry else None

    def _probe(self, name: str) -> WeightsFile | None:
        path = self.repo.path(name, self.revision)
        first = self.repo.ask("HEAD", path, follow=False)
        last = self.repo.ask("HEAD", path) if first.is_redirect else first
        # Object stores answer 403 for a missing file, so 403 means "access denied" only for config.json.
        if last.status_code == 404 or (last.status_code == 403 and name != "config.json"):
            return None
        self.repo.require(last)
        size = first.headers.get("X-Linked-Size") or last.headers.get("Content-Length", "")
        # A plain ETag may look like a sha256 and be another hash.
        sha256 = first.headers.get("X-Linked-Etag", "").strip('"')
        return self._file(name, int(size) if size.isdecimal() else None, sha256)

    def _file(self, name: str, size: int | None, sha256: str) -> WeightsFile:
        return WeightsFile(
            name=name,
            url=self.repo.shown + self.repo.path(name, self.revision),
            size=size,
            sha256=sha256 if re.fullmatch(r"[0-9a-f]{64}", sha256) else None,
            revision=self.commit,
        )

    def _find_commit(self) -> str | None:
        answer = self.repo.ask("HEAD", self.repo.path("config.json"), follow=False)
        # Check access here, since even a gated model lists its files to anyone.
        if answer.status_code in (401, 403):
            self.repo.require(answer)
        commit = answer.headers.get("X-Repo-Commit")
        if not commit:
            info = self.repo.document(self.repo.ask("GET", f"/api/models/{self.repo.name}"))
            commit = str(info.get("sha")) if isinstance(info, dict) else ""
        return commit if re.fullmatch(r"[0-9a-f]{40}", commit) else None

    def _read_tree(self) -> Mapping[str, _Entry] | None:
        """List the model's files through the Hub's API. Return None for a plain mirror that has no such API."""
        tree: dict[str, _Entry] = {}
        query = "recursive=true"
        for _ in range(MAX_PAGES):
            page = self.repo.ask("GET", f"/api/models/{self.repo.name}/tree/{self.revision}?{query}")
            try:
                entries = msgspec.convert(self.repo.document(page), list[_Entry])
            except msgspec.ValidationError:
                if not tree:
                    return None
                break
            tree |= {entry.path: entry for entry in entries if entry.type == "file"}
            if "next" not in page.links:
                return tree
            query = urlsplit(page.links["next"]["url"]).query  # a mirror's link may point back at the Hub
        raise Unavailable(
            f"{self.repo.shown} sent an incomplete file list for {self.repo.name}, or it is over {MAX_PAGES} pages",
            "Try again, or name another mirror with --hf-endpoint.",
        )
