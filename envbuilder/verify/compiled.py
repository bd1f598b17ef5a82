"""What some compiled code does, which no reading of a wheel tells."""

from envbuilder.core.versions import version
from envbuilder.verify.package import Package
from envbuilder.verify.values import UNKNOWN, Class, Function, Opaque
from envbuilder.verify.world import World

_PURE_PROTOBUF = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"


def known_answer(world: World, function: Function) -> bool | Opaque | None:
    """By its docstring, torch's Linux builds have `distributed`. One's own build may not."""
    if function.module.name == "torch.distributed" and function.label == "is_available":
        return (
            world.setting.target.os == "linux" and bool(function.module.package.distribution.key)
        ) or UNKNOWN
    return None


def refuses_descriptor(world: World, kind: Class, user: Package) -> bool:
    """After 3.20, protobuf's compiled module refuses what protoc wrote before 3.19.

    Its error says so, and points to developers.google.com/protocol-buffers/docs/news/2022-05-06.
    """
    protobuf = kind.module.package
    if kind.module.name != "google.protobuf.descriptor" or user is protobuf:
        return False
    if kind.node.name not in ("FieldDescriptor", "EnumValueDescriptor") or not protobuf.is_compiled:
        return False
    tops = (top for package in world.packages.values() for top in world.tops(package) if top.state != "new")
    avoided = any(top.source and _PURE_PROTOBUF in top.source.text for top in tops)
    return version(protobuf.version).major >= 4 and not avoided
