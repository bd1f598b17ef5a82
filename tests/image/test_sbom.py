import json

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from msgspec.structs import replace

from envbuilder.core.request import Request, UserRequirement
from envbuilder.image.sbom import sbom
from tests.rig.locks import small_lock

METADATA = {
    "torch": "License-Expression: BSD-3-Clause AND MIT\nRequires-Dist: Typing_Extensions>=4\n"
    'Requires-Dist: numpy; sys_platform == "win32"\nRequires-Dist: not-locked',
    "datasets": "License: Apache 2.0\nRequires-Dist: fsspec[http]\nRequires-Dist: torch; extra == 'torch'\n"
    "Requires-Dist: numpy; extra == 'tests'",
    "fsspec": "License: UNKNOWN\nClassifier: License :: OSI Approved :: BSD License\n"
    "Requires-Dist: aiohttp; extra == 'http'",
    "numpy": "License: Copyright (c) its authors.\n        All rights reserved.",
    "aiohttp": "Name: aiohttp",
}


def test_licences_and_dependencies_are_those_that_the_wheels_state_for_the_target():
    lock = small_lock(dict.fromkeys([*METADATA, "typing-extensions"], "1.0"))
    lock = replace(lock, request=Request(requirements=(UserRequirement(requirement="datasets[torch]"),)))
    text = sbom(lock, METADATA).decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    document = json.loads(text)
    licences = {component["name"]: component.get("licenses") for component in document["components"]}
    assert licences["torch"] == [{"expression": "BSD-3-Clause AND MIT"}]
    assert licences["datasets"] == [{"license": {"name": "Apache 2.0"}}]
    assert licences["fsspec"] == [{"license": {"name": "BSD License"}}]
    assert "All rights reserved" in licences["numpy"][0]["license"]["text"]["content"]
    assert licences["aiohttp"] is None
    assert {entry["ref"]: entry["dependsOn"] for entry in document["dependencies"][1:]} == {
        "package:torch": ["package:typing-extensions"],
        "package:datasets": ["package:fsspec", "package:torch"],
        "package:fsspec": ["package:aiohttp"],
        "package:numpy": [],
        "package:aiohttp": [],
    }
