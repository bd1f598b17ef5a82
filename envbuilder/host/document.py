"""The host file: what `detect --json` prints, and `--host` reads back."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import asdict

from envbuilder.core.errors import BadInput
from envbuilder.core.files import require_version
from envbuilder.core.hardware import Gpu, Host
from envbuilder.host import fields
from envbuilder.host.names import GFX, GpuNames

HOST_VERSION = 1

T = TypeVar("T")


def host_as_json(host: Host) -> dict[str, object]:
    """Convert a host to the JSON of `detect --json`. Unknown values are kept, as null."""
    plain = {**asdict(host), "gpus": [asdict(gpu) for gpu in host.gpus]}
    return {"host_version": HOST_VERSION, **json.loads(json.dumps(plain, default=str))}


def parse_json(text: str, source: str) -> Any:
    """Parse JSON, keeping decimal numbers as text, since driver 470.10 is not 470.1."""
    try:
        return json.loads(text, parse_float=str)
    except json.JSONDecodeError as error:
        raise BadInput(f"{source}:{error.lineno}: not valid JSON: {error.msg}", "Fix that line.") from None
    except (RecursionError, ValueError):
        raise BadInput(
            f"{source} nests too deep or has too long a number", "Check that it is the right file."
        ) from None


def scalar(plain: dict[str, Any], key: str) -> str:
    """Return a key's value as one line of text, or "" if the key is missing or null."""
    value = plain.get(key)
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise BadInput(f"`{key}` should be text or a number", "Fix that key.")
    return "" if value is None else fields.printable(str(value))


def texts(plain: dict[str, Any], key: str) -> tuple[str, ...]:
    values = plain.get(key) or []
    return tuple(scalar({key: value}, key) for value in (values if isinstance(values, list) else [values]))


def _parsed(plain: dict[str, Any], key: str, parse: Callable[[str], T]) -> T | None:
    text = scalar(plain, key)
    return parse(text) if text else None


def host_from_plain(plain: dict[str, Any], names: GpuNames) -> Host:
    """Build a `Host` from a host file's JSON. Unknown keys are ignored, since later releases may add some."""
    if "host_version" in plain:
        require_version(plain, "host_version", HOST_VERSION, "the host", "Save `detect --json` again.")
    gpus = plain.get("gpus") or []
    if not isinstance(gpus, list):
        raise BadInput("`gpus` should be a list", "Fix that key.")
    system, wsl = _parsed(plain, "os", fields.parse_os) or (None, False)
    return Host(
        driver=_parsed(plain, "driver", fields.parse_driver),
        cuda=_parsed(plain, "cuda", fields.parse_cuda),
        os=system,
        machine=_parsed(plain, "machine", fields.parse_machine),
        glibc=_parsed(plain, "glibc", fields.parse_glibc),
        wsl=wsl or plain.get("wsl") is True,
        gpus=tuple(gpu_from_plain(gpu, names) for gpu in gpus),
    )


def gpu_from_plain(plain: object, names: GpuNames) -> Gpu:
    keys = plain if isinstance(plain, dict) else {"name": plain}
    gfx = scalar(keys, "gfx").lower()
    if gfx and (not GFX.fullmatch(gfx) or scalar(keys, "capability")):
        raise BadInput(
            f"{gfx[:40]!r} is not a valid `gfx` for this GPU",
            "For an AMD GPU, give a `gfx` such as gfx1100, and no `capability`.",
        )
    gpu = Gpu(
        name=scalar(keys, "name") or None,
        capability=_parsed(keys, "capability", fields.parse_capability),
        gfx=gfx or None,
        memory_mib=_parsed(keys, "memory_mib", _mib),
        mig_profiles=texts(keys, "mig_profiles"),
        slice_mib=_parsed(keys, "slice_mib", _mib),
        integrated=keys.get("integrated") is True,
        faulty=keys.get("faulty") is True,
    )
    return names.identify(gpu)


def _mib(text: str) -> int | None:
    return fields.memory_in(text + " MiB") or fields.memory_in(text)
