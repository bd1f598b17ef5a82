"""Commands count where, and only where, they change the environment that is judged."""

from pathlib import Path

import pytest

FILES = Path(__file__).parents[1] / "data/files"
TARGET = ("--gpu", "a100", "--driver", "570.124.06")
SOUND, BROKEN = 'pip install torch==2.1.2 "numpy<2"', "pip install torch==2.1.2 numpy==2.0.1"
BREAK, MEND = "install numpy==2.0.1", "install numpy==1.26.4"
FAULT = {"numpy2-old-torch"}


@pytest.fixture(params=["setup.sh", "Dockerfile"])
def script(request, check):
    def run(*lines):
        text = "\n".join(
            lines
            if request.param != "Dockerfile"
            else ["FROM python:3.10", *(f"RUN {line}" for line in lines)]
        )
        return check(text, *TARGET, name=request.param)

    return run


@pytest.mark.parametrize(
    "name", ["Dockerfile.bash-c", "md-ticks.md", "dry-run.sh", "target.sh", "if-else.sh"]
)
def test_files_that_once_passed(check, name):
    verdict = check((FILES / name).read_bytes(), *TARGET, name=name)
    assert (verdict.status, verdict.codes()) == (1, FAULT)
    assert not {"else", "fi"} & set(verdict.document["files"][0]["unjudged"])


@pytest.mark.parametrize(
    "line",
    [
        f'bash -c "pip {BREAK}"',
        f"/bin/sh -ec 'cd /src && pip {BREAK}'",
        f"""sudo bash --login -c "bash -c 'pip {BREAK}'" """,
        f'eval "pip {BREAK}"',
        f"(cd src; pip {BREAK})",
        f"/usr/local/bin/pip {BREAK}",
        f"pip {BREAK} --user || true",
        f"for attempt in 1 2; do pip {BREAK}; done",
        f'[ -n "$NEW" ] && pip {BREAK}',
    ],
)
def test_a_wrapped_install_counts(script, line):
    assert script(SOUND, line).codes() == FAULT


@pytest.mark.parametrize(
    "line",
    [
        f"pip {MEND} --dry-run",
        f"pip {MEND} -t lambda",
        f"pip {MEND} --prefix=/opt/other",
        f"PIP_TARGET=lambda pip {MEND}",
        f"/opt/other/bin/pip {MEND}",
        f"/opt/other/bin/python -m pip {MEND}",
        f"pip --python /opt/other {MEND}",
        f"uv pip {MEND} --python other/bin/python",
        "conda install -n other numpy=1.26.4",
        "conda create -y -n other numpy=1.26.4",
        f"conda run -n other pip {MEND}",
        f"python3 -m venv other && . other/bin/activate && pip {MEND}",
        f'ssh node1 "pip {MEND}"',
        f"docker exec box pip {MEND}",
        f"""python -c "import os; os.system('pip {MEND}')" """,
    ],
)
def test_an_install_elsewhere_mends_nothing_and_is_listed(script, line):
    verdict = script(BROKEN, line)
    assert verdict.codes() == FAULT
    last = max(finding["line"] or 0 for finding in verdict.findings if finding["code"] == "not-judged")
    assert last == verdict.only("numpy2-old-torch")["line"] + 1


def test_another_environment_is_judged_too_and_breaks_no_other(script):
    assert script(SOUND, f"/opt/other/bin/pip {BREAK}").codes() == set()
    assert script("pip install torch==2.7.1 peft numpy", f"/opt/other/bin/{BROKEN}").codes() == FAULT
    assert script(f"python3.10 -m {BROKEN}", f"python3.11 -m pip {MEND}").codes() == FAULT
    assert script(SOUND, f"echo pip {BREAK}").codes() == set()


@pytest.mark.parametrize(
    "text",
    [
        f"conda create -n a python=3.10\nconda activate a\n{SOUND}\nconda run -n a pip {BREAK}",
        f"python -m venv .venv\n./.venv/bin/{SOUND}\nsource .venv/bin/activate\npip {BREAK}",
        f"uv venv\nuv {SOUND}\n.venv/bin/pip {BREAK}",
        f"FROM python:3.10\nENV PATH=/opt/e/bin:$PATH\nRUN {SOUND}\nRUN /opt/e/bin/pip {BREAK}",
        f"FROM python:3.10\nRUN python -m venv /e && /e/bin/{SOUND}\nENV PATH=/e/bin:$PATH\nRUN pip {BREAK}",
        f'FROM python:3.10\nRUN {SOUND}\nRUN ["bash", "-lc", "pip {BREAK}"]',
    ],
)
def test_one_environment_under_two_names(check, text):
    assert check(text, *TARGET, name="notes.txt").codes() == FAULT


@pytest.mark.parametrize(
    ("text", "errors"),
    [
        (f'if [ "$A" = 1 ]; then {BROKEN}; else {SOUND}; fi', FAULT),
        (f'if [ "$A" = 1 ]\nthen\n  {SOUND}\nelif [ "$B" ]; then\n  {BROKEN}\nelse\n  {SOUND}\nfi', FAULT),
        (f'case "$A" in\n  old|older) {BROKEN} ;;\n  *)\n    {SOUND}\n    ;;\nesac', FAULT),
        (f"{BROKEN} || {SOUND}", FAULT),
        (f"Run `{BROKEN}`, or `{SOUND}`.", FAULT),
        (f"if COLAB:\n    !{BROKEN}\nelse:\n    !{SOUND}\n", FAULT),
        (f'if [ "$A" = 1 ]; then\n  {SOUND}\nelse\n  pip {BREAK} peft\nfi', set()),
        (f'[ "$A" = 1 ] && {SOUND}\n[ "$A" != 1 ] && pip {BREAK}', set()),
        (f"if nvidia-smi; then\n  {SOUND}\nelse\n  pip install torch==2.7.1+cpu\nfi", set()),
        (f'FROM python:3.10\nARG A=2\nRUN if [ "$A" = 1 ]; then {BROKEN}; else {SOUND}; fi', set()),
        (f"if you can, do this\n{BROKEN}\npip {MEND}", set()),
    ],
)
def test_each_branch_is_judged(check, text, errors):
    verdict = check(text, *TARGET, name="notes.txt")
    assert verdict.codes() == errors
    assert all("(where " in verdict.only(code)["message"] for code in errors)


def test_too_many_branches_are_listed(check):
    text = SOUND + "".join(f'\nif [ "$A{at}" ]; then pip install peft; fi' for at in range(40))
    assert "past the first 16" in str(check(text, *TARGET, name="a.sh").document["not_judged"])


@pytest.mark.parametrize(("python", "expected"), [("3.10", "1.26.4"), ("3.13", "2.1.3")])
def test_poetrys_markers_choose_the_version(check, python, expected):
    text = (FILES / "two-pydantics.poetry.lock").read_text().replace("pydantic", "numpy")
    text = text.replace("2.9.2", "1.26.4").replace("2.7.4", "2.1.3")
    text = text.replace(
        'markers = "python_version < \\"3.13\\""', "markers = {main = \"python_version < '3.13'\"}"
    )
    assert check(text, *TARGET, "--python", python, name="poetry.lock").pins == {"numpy": expected}


OLD_POETRY_LOCK = """
[[package]]
name = "datasets"
version = "3.2.0"
[package.dependencies]
Peft = {version = "*", markers = "sys_platform == 'win32'"}
numpy = [
    {version = ">=1.21,<2", markers = "python_version < '3.13'"},
    {version = ">=2.1", markers = "python_version >= '3.13'"},
]
[[package]]
name = "peft"
version = "0.14.0"
[package.dependencies]
accelerate = "*"
[[package]]
name = "accelerate"
version = "1.2.1"
[[package]]
name = "numpy"
version = "1.26.4"
[[package]]
name = "numpy"
version = "2.1.3"
[metadata]
lock-version = "2.0"
"""


@pytest.mark.parametrize(("python", "numpy"), [("3.12", "1.26.4"), ("3.13", "2.1.3")])
def test_an_old_poetry_lock_has_its_markers_on_the_dependencies(check, python, numpy):
    def pins():
        return check(OLD_POETRY_LOCK, *TARGET, "--python", python, name="poetry.lock").pins

    assert pins() == {"datasets": "3.2.0", "numpy": numpy}
    Path("pyproject.toml").write_text('[tool.poetry.dependencies]\npeft = "^0.14"')
    assert pins().keys() == {"datasets", "numpy", "peft", "accelerate"}


def test_a_lock_with_two_releases_of_a_package_is_not_taken_to_install_todays(check):
    entries = "".join(f'[[package]]\nname = "torch"\nversion = "{number}"\n' for number in ("2.2.2", "2.8.0"))
    text = f'{entries}[metadata]\nlock-version = "2.0"\npython-versions = ">=3.9"\ncontent-hash = ""\n'
    checked = check(text, "--gpu", "a100", "--driver", "570", "--python", "3.11", name="poetry.lock")
    assert checked.pins == {}
