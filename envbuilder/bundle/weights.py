"""List the downloads that put a model's files into a bundle."""

from functools import partial
from pathlib import Path

from envbuilder.core.download import Download
from envbuilder.core.finding import Finding
from envbuilder.hub.weights import WeightsFile
from envbuilder.image.bundle_manifest import MODELS, Manifest

_LARGE = 10 * 2**20  # the Hub states a sha256 from this size on


def downloads(repo: str, files: list[WeightsFile], out: Path, before: Manifest) -> list[Download]:
    revision = files[0].revision
    # The Hub gives no hash for some files. If the commit is unchanged, use the hash from the previous bundle.
    known = before.files if revision and before.models.get(repo) == revision else {}
    return [
        Download(
            path=out / MODELS / repo / file.name,
            locate=partial(str, file.url),
            sha256=file.sha256 or known.get(f"{MODELS}/{repo}/{file.name}"),
            size=file.size,
            remedy="Check HF_TOKEN for a gated model, or name another mirror with --hf-endpoint.",
        )
        for file in files
    ]


def unverified(repo: str, files: list[WeightsFile]) -> list[Finding]:
    names = [file.name for file in files if not file.sha256 and (file.size or 0) > _LARGE]
    message = f"the server states no sha256 for {', '.join(names)} of {repo}, so only sizes were checked"
    return [Finding(code="weights-unverified", severity="note", message=message)] if names else []
