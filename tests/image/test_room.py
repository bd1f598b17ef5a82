"""What a login node lacks is found before the wheels are fetched, and large temporary files go to TMPDIR."""

import shutil
from pathlib import Path

from tests.fleet.conftest import scripts  # noqa: F401
from tests.image.test_assemble import BIG, build  # noqa: F401


def test_too_little_room_is_refused_before_any_download(build, tiny_lock, monkeypatch):  # noqa: F811
    tiny_lock(build.index, BIG)
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=len(BIG.content)))
    refusal = build(status=3)["findings"][-1]
    assert (refusal["code"], "ENVBUILDER_CACHE" in refusal["remedy"]) == ("no-space", True)
    assert not build.index.downloads()


def test_a_missing_mksquashfs_is_found_before_any_download(build, tiny_lock, scripts):  # noqa: F811
    # Apptainer 1.4's words.
    said = 'FATAL:   Unable to create build: while searching for mksquashfs: exec: "mksquashfs": executable file not found'
    scripts(apptainer=f"echo '{said}'; exit 255")
    tiny_lock(build.index, BIG)
    assert "squashfs-tools" in build("--sif", "lora.sif", status=3)["findings"][-1]["remedy"]
    assert not build.index.downloads()


def test_apptainer_unpacks_the_image_under_tmpdir(build, tiny_lock, scripts, monkeypatch, tmp_path):  # noqa: F811
    scripts(apptainer='echo "$APPTAINER_TMPDIR" > "$3"')
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.delenv("APPTAINER_TMPDIR", raising=False)
    tiny_lock(build.index)
    build("--sif", "lora.sif")
    assert Path(Path("lora.sif").read_text().strip()).parent == scratch
