"""The pages in cases/ as tests. docs/verify.md says how to write one."""

import re
from pathlib import Path

import pytest

from tests.verify.oracle import install, linked, really

WORDS = (
    "try yield globals() exec( sys.modules[__name__] Gone import * __all__ raise version except global Gone"
)


def read_cases():
    for page in sorted(Path(__file__).with_name("cases").glob("*.md")):
        shared, *sections = re.split(r"(?m)^## ", page.read_text(encoding="utf-8"))
        for section in sections:
            blocks = re.findall(r"(?ms)^```python (\S+)\n(.*?)^```", shared + section)
            yield pytest.param(dict(blocks), id=f"{page.stem}: {section.partition(chr(10))[0]}")


def marks(files, word):
    """Each `# word: text` comment, by its place."""
    return {
        f"{path}:{number}": found[1]
        for path, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if (found := re.search(rf"# {word}: (.*)", line))
    }


def verdict(folder):
    result = linked(folder)
    assert result.unreadable == {}
    return {
        (f"{found.fault.file}:{found.fault.line}", "error" if found.is_error else "warning", found.fault.code)
        for found in result.breaks
    }


def expected(files):
    return {
        (place, word, code) for word in ("error", "warning") for place, code in marks(files, word).items()
    }


CASES = list(read_cases())


@pytest.mark.parametrize("files", CASES)
def test_the_proof_and_python_agree_with_the_page(files, tmp_path):
    folder = install(tmp_path, files)
    assert verdict(folder) == expected(files)
    warnings = [found for found in linked(folder).breaks if not found.is_error]
    triggers = [found.fault.probe if found.use else found.entry.statement for found in warnings]
    failure, *triggered = really(*((folder, statement) for statement in ("import user", *triggers)))
    failing = marks(files, "error") | marks(files, "unknown")
    assert bool(failure) == bool(failing)
    assert not failure or set(failing) & set(failure[1])
    assert all(triggered)


def with_comments(files):
    return {path: re.sub(r"(?m)(?<!\\)$", f"  # {WORDS}", text) for path, text in files.items()}


def with_strings(files):
    inner = r"(?m)^( *def .*:\n +)(?=(?:from|import|return|raise|[\w.]+ =|[\w.]+\())"
    return {
        path: re.sub(inner, rf'\1"{WORDS}"; ', text) + f'\n"""{WORDS}"""\n' for path, text in files.items()
    }


def as_windows_saves_it(files):
    return {path: text.replace("\n", "\r\n").encode("utf-8-sig") for path, text in files.items()}


def with_neighbours(files):
    empty = {f"package{number}/__init__.py": "" for number in range(9)}
    large = {f"user/{name}.py": f"# {'x' * 100}\n" * 16_000 for name in ("aaa", "zzz")}
    return files | empty | large


@pytest.mark.parametrize("change", [with_comments, with_strings, as_windows_saves_it, with_neighbours])
def test_what_means_nothing_to_python_changes_no_verdict(change, tmp_path):
    for number, case in enumerate(CASES[:: 6 if change is with_neighbours else 1]):
        (files,) = case.values
        assert verdict(install(tmp_path / str(number), change(files))) == expected(files), case.id
