"""Generated code that protobuf's compiled module refuses."""

import pytest

from tests.rig.index import LINUX, wheel

GENERATED = "from google.protobuf import descriptor as _descriptor\n_descriptor.FieldDescriptor(name='a')"
LOADS = "from . import old_pb2"
PURE = "import os\nos.environ['PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION'] = 'python'\n"


@pytest.mark.parametrize(
    ("start", "number", "remedies"),
    [
        (LOADS, "5.0", ["Use protobuf<=3.20.3."]),
        (LOADS, "3.20.3", []),
        (PURE + LOADS, "5.0", []),
        ("", "5.0", []),  # as wandb, which holds a copy for each protobuf
    ],
)
def test_it_is_an_error_where_an_import_runs_it(prove, index, start, number, remedies):
    files = {
        "google/protobuf/__init__.py": "",
        "google/protobuf/descriptor.py": "class FieldDescriptor:\n    def __init__(self, name): ...",
        "google/_upb/_message.abi3.so": b"",
    }
    index.add(
        *(wheel("protobuf", each, tag=LINUX, files=files) for each in ("3.19.6", "3.20.3", "4.21.1", "5.0"))
    )
    index.add(
        wheel("user", "1.0", ["protobuf"], files={"user/__init__.py": start, "user/old_pb2.py": GENERATED})
    )
    assert [found["remedy"] for found in prove.again(f"user==1.0\nprotobuf=={number}\n")] == remedies
