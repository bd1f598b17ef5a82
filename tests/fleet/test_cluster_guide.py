"""The cluster guide's round of a researcher and an admin, as two ordinary users on real Slurm, Lmod and Apptainer."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.examples import ROOT
from tests.image.test_real_assembly import public  # noqa: F401
from tests.rig.base import base_layout
from tests.rig.fixtures import base  # noqa: F401
from tests.rig.index import LINUX, serve, wheel
from tests.rig.lmod import INIT
from tests.rig.services import program, state_folder
from tests.rig.slurm import SlurmNode, slurm

pytestmark = pytest.mark.cluster

ACCOUNTS = {"admin": "daemon", "user": "nobody"}  # two that every Debian has
REPORT = """
import einops, requests, torch
assert torch.__file__.startswith("/opt/venv/"), torch.__file__
print("trained with einops", einops.__version__, "and requests", requests.__version__)
"""
TRAIN = """
import einops, peft, torch, transformers

config = transformers.LlamaConfig(
    vocab_size=64, hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2
)
model = peft.get_peft_model(transformers.LlamaForCausalLM(config), peft.LoraConfig(target_modules=["q_proj", "v_proj"]))
batch = einops.rearrange(torch.arange(64), "(rows tokens) -> rows tokens", rows=4)
optimizer, losses = torch.optim.AdamW(model.parameters(), lr=0.01), []
for step in range(20):
    loss = model(input_ids=batch, labels=batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
assert losses[-1] < losses[0], losses
print("loss", losses[0], "->", losses[-1])
"""
# lz4 in place of gzip saves minutes.
QUICK_PACKER = '#!/bin/bash\nexec MKSQUASHFS "${@/#gzip/lz4}"\n'
# Python compiles a module that has no bytecode at every start, since the image is read-only.
COMPILED_AT_START = (
    "python -v -c 'import argparse, requests' 2>&1 | grep -E '^# code object from /.*[.]py$' | wc -l"
)


@contextmanager
def login(account, home, variables):
    """Yields a function that runs a command in the account's own shell, which keeps its modules between commands."""
    home.mkdir()
    shutil.chown(home, account)
    own = {"HOME": str(home), "TMPDIR": str(home), "DOCKER_HOST": f"unix://{home}/none", "USER": account}
    shell = ["setpriv", f"--reuid={account}", "--regid=nogroup", "--clear-groups", "bash"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(shell, cwd=home, env=variables | own, text=True, **pipes) as process:

        def run(command, status=0):
            print(f"{home.name}$ {command}", flush=True)
            process.stdin.write(f"{{ {command}\n}} < /dev/null; echo ended with $?\n")
            process.stdin.flush()
            output = ""
            while not (ended := re.search(r"ended with (\d+)\n", line := process.stdout.readline())):
                assert line, output
                print(line, end="", flush=True)
                output += line
            assert int(ended[1]) == status, output[-4000:]
            return output

        run(f". {INIT}")
        yield run


def tiny_stack(index, matrix):
    (row,) = (row for row in matrix.stacks if row.id == "torch2.7.1-cu118")
    index.add(wheel("torch", "2.7.1+cu118", tag=LINUX), folder="cu118")
    index.add(*(wheel(name, version) for name, version in row.pins.items()))
    index.add(wheel("einops", "0.8.0"), wheel("requests", "2.32.3"), wheel("requests", "2.32.4"))
    return {"ENVBUILDER_INDEX_URL": index.url, "ENVBUILDER_TORCH_INDEX_URL": index.torch_url}


@pytest.mark.parametrize(
    "real", [False, pytest.param(True, marks=[pytest.mark.stack, pytest.mark.network])], ids=["tiny", "torch"]
)
def test_a_researcher_adds_a_package_and_the_admin_ships_a_fix(real, base, public, gpu_node, matrix):  # noqa: F811
    with ExitStack() as stack:
        folder, index = stack.enter_context(state_folder()), stack.enter_context(serve())
        folder.chmod(0o755)
        reference = base_layout(base, folder / "base")
        gpu = gpu_node("NVIDIA GeForce RTX 3090", "8.6", "470.182.03")
        gpu["LD_LIBRARY_PATH"] = str(shutil.copytree(gpu["LD_LIBRARY_PATH"], folder / "nvml"))
        (folder / "nvml").chmod(0o755)
        cluster, _ = stack.enter_context(slurm([SlurmNode(name, "3090", "", gpu) for name in ("g1", "g2")]))
        tools = Path(program("apptainer", "apptainer")).parent
        (folder / "bin").mkdir()
        packer = QUICK_PACKER.replace("MKSQUASHFS", program("mksquashfs", "squashfs-tools"))
        (folder / "bin/mksquashfs").write_text(packer)
        (folder / "bin/mksquashfs").chmod(0o755)
        variables = {
            name: value for name, value in os.environ.items() if re.search("CERT|CA_BUNDLE|(?i:proxy)", name)
        }
        variables |= cluster | {
            "PATH": f"{folder}/bin:/usr/bin:/bin:{tools}",
            "SLURM_PARTITION": "gpu",
            "APPTAINER_UNSQUASH": "1",
        }
        variables |= {"MODULEPATH": f"{folder}/admin/gpu-fleet/modulefiles", "LMOD_IGNORE_CACHE": "1"}
        variables |= {"ENVBUILDER_TORCH_INDEX_URL": index.torch_url} if real else tiny_stack(index, matrix)
        shells = {
            role: stack.enter_context(login(account, folder / role, variables))
            for role, account in ACCOUNTS.items()
        }
        admin, user = shells["admin"], shells["user"]
        (folder / "user/train.py").write_text(TRAIN + REPORT if real else REPORT)
        untested = "" if real else " --no-smoke"  # the tiny wheels cannot train

        # The site as the guide finds it: a release with a package that later gets a CVE.
        admin(f"PATH={public.parent}:$PATH")
        admin("envbuilder fleet probe")
        request = "" if real else "--stack torch2.7.1-cu118 --python 3.10"
        plan = f"envbuilder fleet plan inventory.json --profile lora --base-image {reference} {request}"
        admin(f"{plan} --with requests==2.32.3 --no-proof")
        admin(f"{plan} --with requests --no-proof")
        admin("envbuilder fleet build --no-smoke")

        guide = "".join(
            re.findall(r"(?ms)^```cluster\n(.*?)^```", (ROOT / "docs/cluster.md").read_text("utf-8"))
        )
        for role, command, shown in re.findall(r"(?ms)^(admin|user)\$ (.*?)\n(.*?)(?=^\w+\$ |\Z)", guide):
            if command == "envbuilder fleet build":
                command += untested
                if real:  # the disk need not hold two releases
                    next(folder.glob("admin/gpu-fleet/*.sif")).resolve().unlink()
            output = shells[role](command, int(command.partition("# exit ")[2] or 0))
            for line in shown.splitlines():
                assert re.search(".*".join(map(re.escape, line.split("…"))), output), output
        assert "and requests 2.32.3" not in output and "trained with" in output
        assert "stale-build" not in admin("envbuilder fleet check")

        # On Slurm 22.05, a --nodelist of both nodes would run it twice.
        assert len(user("srun --gres=gpu:1 $ENVBUILDER_SLURM_OPTION printenv SLURMD_NODENAME").split()) == 1
        assert not list(folder.glob("user/gpu-layer/*/site-packages/torch*"))
        if not real:
            assert user(COMPILED_AT_START).strip() == "0"
            assert re.search(r"torch +2\.7\.1", user("python -m pip list"))
            assert "trained with" in user("envbuilder run train.py")
            current = user("echo $LOADEDMODULES $ENVBUILDER_SIF")
            assert current.startswith("envbuilder/torch2.7.1-cu118 ")
            index.add(wheel("requests", "3.0"))
            admin("envbuilder fleet plan inventory.json -P requests")
            canary = re.search(r"module load (\S+)`", admin("envbuilder fleet build --no-smoke --canary"))[1]
            assert user(f"module load {canary}; echo $LOADEDMODULES").endswith(f"{canary}\n")
            assert user("module load envbuilder; echo $LOADEDMODULES $ENVBUILDER_SIF").endswith(current)
