"""What is cut from a file and parsed later must be what parsing all of it gives."""

import ast
import inspect
import tarfile
import typing

import click.core
import pytest

from envbuilder.verify.source import Source

AWKWARD = '''
def f(a, b: "x:" = {"#": 1},  # one:
      *c) -> int:
    text = """
def not_one():
    pass
"""
    return a + \\
b
TEXT = """
def nor_this(x):
    return
"""
class C:
\tasync def g(self, x=f(1)):
# at the margin
\t\tdef inner(): pass
\t\treturn inner
\tdef h(self): return 1
def last():
    pass'''


def functions(statements):
    for node in statements:
        if isinstance(node, ast.ClassDef):
            yield from functions(node.body)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node


def shape(node, signature, body):
    return node.name, node.lineno, ast.dump(signature), [(line.lineno, ast.dump(line)) for line in body]


@pytest.mark.parametrize(
    "text", [AWKWARD, *map(inspect.getsource, (click.core, tarfile, typing))], ids=range(4)
)
def test_functions_come_back_whole_and_on_their_lines(text):
    source = Source("any.py", text.encode())
    outlined = list(functions(source.statements))
    whole = [shape(node, node.args, node.body) for node in functions(ast.parse(source.text).body)]
    assert [shape(node, source.signature(node), source.body(node)) for node in outlined] == whole
    assert isinstance(outlined[0].body[0], ast.Pass)  # so it did not fall back on parsing everything


@pytest.mark.parametrize(
    ("text", "binds"),
    [
        ("def name(): ...", True),
        ("class name: ...", True),
        ("name = 1", True),
        ("from .inner import (\n    other,  # one\n    name\n)", True),
        ("from .inner import other as name", True),
        ("from .inner import name as other", False),
        ("from .inner import (\n    other,  # not name,\n)", False),
        ("if new:\n    def name(): ...", False),
        ("def name_too(): ...", False),
        ('"""\nfrom lib import name\n"""', False),
    ],
)
def test_a_name_is_plainly_bound_only_by_code_under_no_condition(text, binds):
    assert Source("any.py", f"import os\n{text}\n".encode()).plainly_binds("name") is binds


@pytest.mark.parametrize(
    ("row", "cut"),
    [("'a': (torch.half, 0.5),  # b", True), ("'models': ['A', 'B'],", False), ("1: make(2),", False)],
)
def test_only_a_long_table_of_numbers_is_cut(row, cut):
    table, after = Source("any.py", ("T: dict = {\n" + f"    {row}\n" * 300 + "}\nX = 1").encode()).statements
    assert (isinstance(table.value, ast.Dict), after.lineno) == (not cut, 303)
    assert ("torch.half" in ast.unparse(table)) is cut


@pytest.mark.parametrize(
    ("text", "spelled"),
    [("load", True), ("reload = x.load\n", True), ("loads, _load, load2", False), ("loadload", False)],
)
def test_a_name_is_spelled_only_as_a_whole_word(text, spelled):
    assert Source("a.py", text.encode()).spells("load") is spelled
