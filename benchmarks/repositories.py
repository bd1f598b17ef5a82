"""How many repositories import at the first try, with `envbuilder run` and with uv.

    python benchmarks/repositories.py CHECKOUTS LIST RESULTS [--ways envbuilder,uv,uv-dated]

Each line of LIST names a folder in CHECKOUTS and its entry script. Each way makes an environment for the script and
runs the script's own import statements in it. That runs code of the repositories and of their packages, so use a
machine that you can throw away. RESULTS gets one JSON line for each try, and a second run continues where it ended.
"""

import argparse
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from uv import find_uv_bin

# Runs a script's top-level imports, with the statements that change sys.path, and with no network.
IMPORTS = """
import ast, os, socket, sys
def offline(*arguments): raise OSError("the benchmark allows no network")
socket.socket.connect = socket.getaddrinfo = offline
path = os.path.abspath(sys.argv[1]); sys.argv = [path]; sys.path[0] = os.path.dirname(path)
text = open(path, encoding="utf-8").read(); tree = ast.parse(text)
def wanted(node):
    if isinstance(node, ast.Try) or isinstance(node, ast.If) and "__name__" in ast.dump(node.test):
        node.body = [inner for inner in node.body if isinstance(node, ast.Try) or wanted(inner)]
        return any(map(wanted, node.body))
    changes_path = isinstance(node, ast.Expr) and ast.get_source_segment(text, node).startswith("sys.path")
    return changes_path or isinstance(node, (ast.Import, ast.ImportFrom))
tree.body = [node for node in tree.body if wanted(node)]
exec(compile(tree, path, "exec"), {"__name__": "__main__", "__file__": path})
print("the imports passed", flush=True); os._exit(0)
"""
QUIET = {
    "WANDB_MODE": "disabled",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
}
DECLARING = ("requirements.txt", "pyproject.toml", "setup.py")


def commands(way: str, checkout: Path, script: str, options: argparse.Namespace) -> list[list[str]]:
    scratch, imports = options.scratch, ["-c", IMPORTS, script]
    if way == "envbuilder":
        target = ["--gpu", options.gpu, "--driver", options.driver, "--prebuilt", options.prebuilt]
        return [[sys.executable, "-m", "envbuilder", "run", *target, "-o", str(scratch), "python", *imports]]
    # What a careful user of uv would do: the nearest file that declares packages, and the project if there is one.
    folders = [folder for folder in (checkout / script).parents if folder.is_relative_to(checkout)]
    found = next(
        (folder / name for folder in folders for name in DECLARING if (folder / name).is_file()), None
    )
    wanted = [] if not found else ["-r", str(found)] if found.suffix == ".txt" else ["-e", str(found.parent)]
    if way == "uv-dated":
        day = subprocess.check_output(["git", "log", "-1", "--format=%cs"], cwd=checkout, text=True).strip()
        wanted += ["--exclude-newer", f"{day}T23:59:59Z"] if wanted else []
    uv, venv = find_uv_bin(), scratch / ".venv"
    install = [[uv, "pip", "install", "--python", str(venv), *wanted]] if wanted else []
    create = [uv, "venv", "--no-project", "--python", options.uv_python, str(venv)]
    return [create, *install, [str(venv / "bin/python"), *imports]]


def attempt(way: str, checkout: Path, script: str, options: argparse.Namespace) -> dict[str, object]:
    shutil.rmtree(options.scratch, ignore_errors=True)
    start, used, output = time.monotonic(), cpu_seconds(), ""
    for command in commands(way, checkout, script, options):
        with subprocess.Popen(
            command, cwd=checkout, env=os.environ | QUIET, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, text=True, errors="replace", start_new_session=True,
        ) as process:  # fmt: skip
            try:
                output += process.communicate(timeout=options.timeout)[0]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output += f"{process.communicate()[0]}\nstopped after {options.timeout} s"
        if process.returncode:
            break
    return {
        "repository": checkout.name,
        "way": way,
        "imports": output.endswith("the imports passed\n"),
        "seconds": round(time.monotonic() - start),
        "cpu_seconds": round(cpu_seconds() - used),
        "output": output if len(output) < 8000 else f"{output[:4000]}\n[...]\n{output[-4000:]}",
    }


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("checkouts", "list", "results"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--ways", default="envbuilder,uv,uv-dated")
    parser.add_argument("--gpu", default="a100")
    parser.add_argument("--driver", default="570")
    parser.add_argument("--prebuilt", default="none", help="envbuilder's source of wheels for flash-attn")
    parser.add_argument("--uv-python", default="3.10", help="the Python for uv's environments")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for each command")
    options = parser.parse_args()
    options.scratch = options.results.resolve().with_name("benchmark-environment")
    rows = [
        line.split()[:2] for line in options.list.read_text().splitlines() if line.strip() and line[0] != "#"
    ]
    results = (
        list(map(json.loads, options.results.read_text().splitlines())) if options.results.exists() else []
    )
    for name, script in rows:
        for way in options.ways.split(","):
            if not any((result["repository"], result["way"]) == (name, way) for result in results):
                results.append(result := attempt(way, options.checkouts.resolve() / name, script, options))
                with options.results.open("a") as stream:
                    print(json.dumps(result), file=stream)
                print(
                    way,
                    name,
                    "imports" if result["imports"] else "FAILS",
                    f"{result['seconds']} s",
                    flush=True,
                )
    shutil.rmtree(options.scratch, ignore_errors=True)
    for way, count in Counter(result["way"] for result in results).items():
        own = [result for result in results if result["way"] == way]
        passed, seconds = (sum(result[key] for result in own) for key in ("imports", "seconds"))
        print(f"{way}: {passed} of {count} import, in {seconds} s")


if __name__ == "__main__":
    main()
