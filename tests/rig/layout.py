"""OCI layouts, written and read with none of the product's code."""

import gzip
import hashlib
import io
import json
import tarfile

_TYPE = "application/vnd.oci.image."


def paper_base(folder, *more, files=None):
    """A base that has Python and gcc by name only, and any real `files`. Returns its name for --base-image."""
    (folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        (folder / "blobs/sha256" / (digest := hashlib.sha256(content).hexdigest())).write_bytes(content)
        return {"mediaType": _TYPE + kind, "digest": f"sha256:{digest}", "size": len(content)}

    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        for name in (
            *(f"usr/bin/python3.{minor}" for minor in range(10, 15)),
            "usr/bin/gcc",
            "usr/include/Python.h",
            *more,
        ):
            archive.addfile(tarfile.TarInfo(name))
        for name, content in (files or {}).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(tar.getvalue()).hexdigest()}"]}
    config = blob("config.v1+json", {"architecture": "amd64", "os": "linux", "rootfs": rootfs})
    layer = blob("layer.v1.tar+gzip", gzip.compress(tar.getvalue(), 1, mtime=0))
    manifest = blob("manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": [layer]})
    entry = {**manifest, "annotations": {"org.opencontainers.image.ref.name": "base"}}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return f"oci:{folder}:base"


def read_manifest(folder):
    """The last image's digest, and its manifest."""
    digest = json.loads((folder / "index.json").read_text())["manifests"][-1]["digest"]
    return digest, json.loads(_blob(folder, digest))


def read_image(folder):
    """Its digest, its configuration and its layers' bytes."""
    digest, manifest = read_manifest(folder)
    layers = [_blob(folder, layer["digest"]) for layer in manifest["layers"]]
    return digest, json.loads(_blob(folder, manifest["config"]["digest"])), layers


def _blob(folder, digest):
    content = (folder / "blobs" / digest.replace(":", "/")).read_bytes()
    assert f"sha256:{hashlib.sha256(content).hexdigest()}" == digest
    return content


def read_files(folder):
    """The contents of the last image's regular files, by path."""
    files = {}
    for layer in read_image(folder)[2]:
        with tarfile.open(fileobj=io.BytesIO(layer)) as archive:
            files |= {
                member.name: archive.extractfile(member).read() for member in archive if member.isfile()
            }
    return files
