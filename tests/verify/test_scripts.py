"""The user's own code as the entry point. Python runs each script too, and must agree."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from envbuilder.core.errors import BadInput
from envbuilder.core.hardware import Target
from envbuilder.verify.entries import Entry
from envbuilder.verify.link import link
from envbuilder.verify.package import CodeFiles, PackageFiles
from envbuilder.verify.world import Setting
from envbuilder.wheels.code import YOUR_CODE, Code
from envbuilder.wheels.installed import installed_in
from tests.verify.oracle import PYTHON, install

LIB = """
import contextlib, dataclasses, functools, sys
__version__ = "2.0"
@dataclasses.dataclass
class Arguments:
    folder: str = ""
    strategy: str = "no"
def renamed(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
class Trainer:
    @renamed
    def __init__(self, model=None, processor=None): ...
    def train(self):
        return self.loss(1, items=2)
    def loss(self, batch, items=None): ...
class Tokenizer:
    def __init__(self):
        self._add()
    def _add(self):
        return self.vocabulary()
    def vocabulary(self):
        return {}
def fire(function):
    getattr(function, "__call__")()
def command(**options):
    return lambda function: lambda: function(sys.argv)
def each(function, rows):
    return list(map(function, rows))
def timer():
    return contextlib.ExitStack()
"""
MAIN = 'if __name__ == "__main__":\n'
# A line that is marked `error` fails on every run, and one that is marked `warning` with the argument "on".
SCRIPTS = {
    "a name": "from lib import gone  # error",
    "a module": "import nowhere  # error",
    "two faults": "from lib import gone  # error\nimport lib\nlib.lost()  # error",
    "in main": f"import lib\ndef main():\n    lib.gone()  # error\n{MAIN}    main()",
    "a field": "import lib, sys\nlib.Arguments(sys.argv[0], old=1)  # error",
    "a field of a base": "import dataclasses, lib\n@dataclasses.dataclass\nclass Mine(lib.Arguments):\n    size: int = 0\n"
    "Mine(size=1, strategy='no')\nMine(old=1)  # error",
    "a keyword behind a decorator": "import lib, sys\nlib.Trainer(sys.argv, tokenizer=None)  # error",
    "launched": f"import lib\ndef train(size=1):\n    lib.gone  # error\n{MAIN}    lib.fire(train)",
    "decorated": f"import lib\n@lib.command(name=1)\ndef main(config):\n    lib.gone  # error\n{MAIN}    main()",
    "in a with": "import lib\nwith lib.timer():\n    lib.gone  # error",
    "after a refusal": "import lib, sys\nif len(sys.argv) > 5:\n    raise ValueError\nlib.gone  # error",
    "in a try for something else": "import lib\ntry:\n    lib.gone  # error\nexcept KeyboardInterrupt:\n    pass",
    "raised again": "try:\n    from lib import gone  # error\nexcept ImportError:\n    print('no')\n    raise",
    "for some arguments": "import lib, sys\nif 'on' in sys.argv:\n    lib.gone  # warning",
    "for some variables": "import lib, os\nif os.environ.get('ARGUMENT') == 'on':\n    lib.gone  # warning",
    "in an expression": "import lib, sys\nx = lib.gone if 'on' in sys.argv else 0  # warning",
    "after a return": "import lib, sys\ndef main():\n    if 'on' not in sys.argv:\n        return\n"
    "    lib.gone  # warning\nmain()",
    "in a loop": "import lib, sys\nfor word in sys.argv[1:]:\n    lib.gone  # warning",
    "in a callback": "import lib, sys\ndef step(row):\n    lib.gone  # warning\nrows = lib.each(step, sys.argv[1:])",
    "an override": "import lib, sys\nclass Mine(lib.Trainer):\n    def loss(self, batch): ...  # warning\n"
    "if 'on' in sys.argv:\n    Mine().train()",
    "in an override": "import lib, sys\nclass Mine(lib.Trainer):\n    def loss(self, batch, **rest):\n"
    "        lib.gone  # warning\nlib.each(lambda row: row.train(), [Mine() for _ in sys.argv[1:]])",
    "an attribute that is set too late": "import lib, sys\nclass Mine(lib.Tokenizer):\n    def __init__(self):\n"
    "        super().__init__()\n        self.model = {}\n    def vocabulary(self):\n        return self.model  # warning\n"
    "if 'on' in sys.argv:\n    Mine()",
    "an attribute that is set in time": "import lib\nclass Mine(lib.Tokenizer):\n    def __init__(self):\n"
    "        self.model = {}\n        super().__init__()\n    def vocabulary(self):\n        return self.model\nMine()",
    "a field that is read": "import lib, sys\narguments = lib.Arguments()\narguments.own = 1\narguments.own\n"
    "if 'on' in sys.argv:\n    arguments.old  # warning",
    "never called": "import lib\ndef unused():\n    lib.gone",
    "caught": "try:\n    from lib import gone\nexcept ImportError:\n    gone = None",
    "caught by the caller": "def load():\n    import nowhere\ntry:\n    load()\nexcept Exception:\n    pass",
    "suppressed": "import contextlib\nwith contextlib.suppress(ImportError):\n    import nowhere",
    "behind a version": "import lib\nif lib.__version__ < '2':\n    lib.gone",
    "behind hasattr": "import lib\nif hasattr(lib, 'gone'):\n    lib.gone",
    "an optional package": "import sys\nif '--report' in sys.argv:\n    import nowhere",
    "for types only": "import typing\nif typing.TYPE_CHECKING:\n    from lib import gone",
    "patched in": "import lib\nlib.gone = 1\nfrom lib import gone",
    "recursive": "import lib\ndef down(n):\n    return down(n - 1) if n else lib.Trainer()\ndown(100)",
}
PROJECTS = {
    **{name: {"train.py": text} for name, text in SCRIPTS.items()},
    "its own module": {
        "train.py": "from tools import load\nload()",
        "tools.py": "def load():\n    from lib import gone  # error",
    },
    "its own package": {
        "train.py": "import kit.data",
        "kit/__init__.py": "",
        "kit/data.py": "from . import rows",
        "kit/rows.py": "from lib import gone  # error",
    },
    "a module that is first optional": {
        "train.py": "import sys\nif len(sys.argv) > 5:\n    import tools\nimport tools",
        "tools.py": "from lib import gone  # error",
    },
    "a module that hides a package": {"train.py": "from lib import gone", "lib.py": "gone = 1"},
    "a folder of data named like a package": {
        "train.py": "from lib import gone  # error",
        "lib/notes.py": "",
    },
    "a folder put on the path": {
        "train.py": "import sys\nsys.path.append('more/code')\nimport tools",
        "more/code/tools.py": "from lib import gone  # error",
    },
    "a module that nothing imports": {"train.py": "import lib", "other.py": "from lib import gone"},
    "another's main block": {"train.py": "import tools", "tools.py": f"{MAIN}    from lib import gone"},
}


def write(files):
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text + "\n")


@pytest.fixture
def site(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return install(tmp_path_factory.mktemp("site"), {"lib/__init__.py": LIB})


def verdict(site, *paths):
    code = Code(paths)
    entries = [Entry(package=YOUR_CODE, module=program.script) for program in code.programs]
    result = link(
        [*map(PackageFiles, installed_in([site])), CodeFiles(code)], Setting(PYTHON, Target()), entries
    )
    assert result.unreadable == {}
    found = {code.place(*item.place): "warning" for item in result.breaks}
    return found | {code.place(*item.place): "error" for item in result.breaks if item.is_error}


def fails(site, argument):
    env = {"PYTHONPATH": str(site), "ARGUMENT": argument}
    command = [sys.executable, "-S", "-B", "train.py", *argument.split()]
    return bool(subprocess.run(command, env=env, capture_output=True, check=False).returncode)


@pytest.mark.parametrize("files", PROJECTS.values(), ids=list(PROJECTS))
def test_the_proof_and_python_agree_on_a_script(site, files):
    write(files)
    marked = {
        f"{path}:{number}": line.rpartition("# ")[2]
        for path, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if "# " in line
    }
    assert verdict(site, "train.py") == marked
    assert (fails(site, ""), fails(site, "on")) == ("error" in marked.values(), bool(marked))


def test_each_script_of_a_folder_has_its_own_modules(site):
    write(
        {
            "a/run.py": f"from tools import x\n{MAIN}    pass",
            "a/tools.py": "from lib import Trainer as x",
            "b/run.py": f"from tools import x\n{MAIN}    pass",
            "b/tools.py": "from lib import gone as x",
            "demo.py": "import nowhere",
            "tests/test_a.py": "from lib import lost",
        }
    )
    assert verdict(site, ".") == {"b/tools.py:1": "error", "demo.py:1": "warning"}


def test_a_script_inside_a_package_finds_the_repository(site):
    write({"kit/__init__.py": "", "kit/a.py": "from lib import gone", "kit/b.py": "import lib\nlib.lost"})
    write({"kit/cli/__init__.py": "", "kit/cli/run.py": "import kit.a\nfrom .. import b"})
    assert verdict(site, "kit/cli/run.py") == {"kit/a.py:1": "error", "kit/b.py:2": "error"}


def test_a_notebook_is_read_past_its_magics_and_a_fault_names_its_cell(site):
    sources = [
        "# Title",
        "!pip install lib \\\n  other\n%env A=1\nfiles = !ls\nimport lib",
        "%%bash\nls",
        "%%time\nlib.gone",
    ]
    cells = [
        {"cell_type": "code" if at else "markdown", "source": text.splitlines(True)}
        for at, text in enumerate(sources)
    ]
    Path("train.ipynb").write_text(json.dumps({"cells": cells}), encoding="utf-8-sig")
    assert verdict(site, "train.ipynb") == {"train.ipynb, cell 4, line 2": "error"}
    assert Code(["train.ipynb"]).notebooks["train.ipynb"].commands[0].split() == [
        "pip",
        "install",
        "lib",
        "other",
    ]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.py", "print 'x'", "cannot be parsed"),
        ("a.ipynb", "{}", "not a notebook"),
        ("b.py", None, "there is no script"),
    ],
)
def test_code_that_cannot_be_read_is_bad_input(site, name, content, said):
    write({name: content} if content else {})
    with pytest.raises(BadInput, match=said):
        Code([name])
