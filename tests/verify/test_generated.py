"""Seeded random packages, which Python imports and the proof links."""

import random
from textwrap import indent

import pytest

from tests.verify.oracle import install, linked, really

NAMES = ("A", "B", "C", "D")
START = "import contextlib, os, sys\nflag, items = {}, [1]\n"


class Writer:
    """With `hidden`, it also writes what the proof cannot decide."""

    def __init__(self, seed, hidden):
        self.random, self.hidden, self.functions = random.Random(seed), hidden, 0

    def pick(self, *options):
        return self.random.choice(options)

    def test(self, side, depth=0):
        tests = [
            "True",
            "False",
            "flag",
            "not flag",
            "2 in items",
            "len(items) > 1",
            "sys.version_info >= (3, 8)",
        ]
        tests += [f"hasattr(lib, '{self.pick(*NAMES)}')", "lib.__version__ < '2'"] if side == "user" else []
        tests += ["os.getpid() > 0", "os.getpid() < 0"] * 2 if self.hidden else []
        if depth < 2 and self.random.random() < 0.3:
            return f"({self.test(side, depth + 1)} {self.pick('and', 'or')} {self.test(side, depth + 1)})"
        return self.pick(*tests)

    def simple(self, side, inside):
        name = self.pick(*NAMES)
        options = [f"flag = {self.test(side)}", "items = [*items, 2]"] if "def" not in inside else ["pass"]
        if side == "user":
            options += [f"lib.{name}", f"from lib import {name}", f"getattr(lib, '{name}', None)"]
            options += [
                f"x = {self.test(side)} and lib.{name}",
                f"x = lib.{name} if {self.test(side)} else 0",
            ]
            options += [f"[lib.{name} for _ in items if {self.test(side)}]"]
            options += [f"lib.{name} = 1", f"setattr(lib, '{name}', 1)"] if self.hidden else []
        elif "def" not in inside:
            options += [f"{name} = 1", f"def {name}(): ...", f"class {name}: ...", "from .inner import *"]
            options += [f"globals()['{name}'] = 1"]
        if self.hidden:
            options += [
                "int(os.sep)",
                "items.append(2)",
                "items.clear()",
                f"globals()[os.sep and '{name}'] = 1",
            ]
        options += ["break", "continue"] if inside[-1:] == ("loop",) else []
        options += [f"return {self.test(side)}"] if "def" in inside else []
        return self.pick(*options)

    def block(self, side, inside=(), depth=0):
        count = self.random.randint(1, 2 if depth else 4)
        return "\n".join(self.statement(side, inside, depth) for _ in range(count))

    def statement(self, side, inside, depth):
        def body(*entered):
            return indent(self.block(side, (*inside, *entered), depth + 1), "    ")

        kind = self.pick("if", "try", "for", "while", "with", "def", *["simple"] * (3 + 6 * depth))
        errors = self.pick(
            "ImportError", "AttributeError", "(ImportError, AttributeError)", "ValueError", "Exception"
        )
        if kind == "if":
            return f"if {self.test(side)}:\n{body()}" + self.pick("", f"\nelse:\n{body()}")
        if kind == "try":
            ending = self.pick("", f"\nelse:\n{body()}", f"\nfinally:\n{body('finally')}")
            return f"try:\n{body()}\nexcept {errors}:\n{body()}{ending}"
        if kind == "for":
            over = self.pick(
                "()", "(1, 2)", "list(items)", *(["os.sep * 2", "os.sep[:0]"] if self.hidden else [])
            )
            return f"for _ in {over}:\n{body('loop')}" + self.pick("", f"\nelse:\n{body()}")
        if kind == "while":
            return f"while {self.test(side)}:\n{body('once')}\n    break"
        if kind == "with":
            managers = [f"contextlib.suppress({errors})", *(["open(__file__)"] if self.hidden else [])]
            return f"with {self.pick(*managers)}:\n{body()}"
        if kind == "def" and "def" not in inside:
            self.functions += 1
            name = f"f{self.functions}"
            return f"def {name}():\n{body('def')}\n" + self.pick(f"{name}()", f"flag = {name}()", "pass")
        return self.simple(side, inside)

    def files(self):
        listed = self.pick("", "__all__ = ['C']", "__all__ = ['C']\n__all__ += ['D']")
        return {
            "lib/__init__.py": f"{START.format(self.pick(True, False))}__version__ = '2.0'\n{self.block('lib')}\n",
            "lib/inner.py": f"C = D = 1\n{listed}\n",
            "user/__init__.py": f"{START.format(self.pick(True, False))}import lib\n{self.block('user')}\n",
        }


def outcomes(tmp_path, seeds, hidden):
    packages = {seed: Writer(seed, hidden).files() for seed in seeds}
    folders = [install(tmp_path / str(seed), files) for seed, files in packages.items()]
    for files, folder, failure in zip(
        packages.values(), folders, really(*((at, "import user") for at in folders)), strict=True
    ):
        result = linked(folder, explore=False)
        assert result.unreadable == {}
        yield "\n".join(f"# {path}\n{text}" for path, text in files.items()), failure, result.breaks


@pytest.mark.parametrize("start", range(0, 900, 300))
def test_an_error_means_that_python_raises(tmp_path, start):
    results = list(outcomes(tmp_path, range(start, start + 300), hidden=True))
    for text, failure, breaks in results:
        assert failure or not breaks, text
    assert sum(bool(breaks) for _, _, breaks in results) > 30


@pytest.mark.parametrize("start", range(0, 600, 300))
def test_where_all_can_be_decided_the_proof_finds_what_python_raises_on_the_same_line(tmp_path, start):
    for text, failure, breaks in outcomes(tmp_path, range(start, start + 300), hidden=False):
        assert bool(breaks) == bool(failure), text
        assert not breaks or f"{breaks[0].fault.file}:{breaks[0].fault.line}" in failure[1], text
