"""Run a job on each node with Slurm's srun."""

import math
import os
import re
from collections.abc import Mapping
from types import MappingProxyType

from envbuilder.core.fleet import Node
from envbuilder.fleet.inventory.slurm import read_scontrol
from envbuilder.fleet.jobs import shell
from envbuilder.fleet.jobs.run import JobResult, NodeJob

# The node states in which no job can run. powered_down is not one of them, since Slurm wakes such a cloud node.
_UNUSABLE = re.compile(r"\b(down|drain(ed|ing)?|fail|future|inval(id_reg)?|not_responding)\b|\*")
_LEAST_MIB, _MOST_MIB = 2048, 16384  # the range of memory to request for a job that runs an image


class Slurm(shell.ShellRunner):
    program = "srun"
    _memory_mib: Mapping[str, int] = MappingProxyType({})  # by node; `list_nodes` fills it

    def list_nodes(self) -> dict[str, Node]:
        listing = self.listing("Slurm", self.call(["scontrol", "show", "node"]), "sinfo")
        stated = re.findall(r"(?s)NodeName=(\S+)(?:(?!NodeName=).)*?RealMemory=(\d+)", listing)
        self._memory_mib = {name: int(mib) for name, mib in stated}
        return {node.name: node for node in read_scontrol(listing.splitlines(), "scontrol", self.names)}

    def why_not(self, name: str) -> str | None:
        node = (self.nodes or {}).get(name)
        if node is None and self.nodes is not None:
            return "Slurm has no node of that name"
        if node and _UNUSABLE.search(node.state or ""):
            return f"Slurm has it as {node.state}"
        return super().why_not(name)

    def launcher(self, job: NodeJob, *others: str) -> list[str]:
        count, names = 1 + len(others), ",".join((job.node, *others))
        command = [
            "srun",
            f"--job-name={self.run_id}",
            f"--nodes={count}",
            f"--ntasks={count}",
            f"--nodelist={names}",
        ]
        command += ["--label", "--kill-on-bad-exit"] if others else []
        command += [f"--immediate={self.limits.wait}", f"--time={math.ceil(self.limits.seconds / 60)}"]
        node = (self.nodes or {}).get(job.node)
        if node and node.partitions:
            command.append(f"--partition={','.join(node.partitions)}")
        if node is None or node.host.gpus:
            # A job sees only the GPUs that it is given, so it asks for one of each type.
            types = dict.fromkeys(node.gres_types if node else ())
            gres = ",".join(f"gpu:{kind}:1" for kind in types) if len(types) > 1 and not others else "gpu:1"
            command.append(f"--gres={gres}")
        if job.image:
            command += self._memory_option(job.node, *others)
        return [*command, *self.options, "/bin/sh", "-s"]

    def _memory_option(self, *nodes: str) -> list[str]:
        """Return srun's `--mem` option, unless the user set one.

        A site's default, often 1 GB, is too small for torch.
        """
        chosen = any(word.startswith("--mem") and not word.startswith("--mem-bind") for word in self.options)
        if chosen or any(name.startswith("SLURM_MEM_PER_") for name in os.environ):
            return []
        # Slurm refuses a request for more memory than a node has, and it assumes 1 MB if none is configured.
        mib = min(_MOST_MIB, *(self._memory_mib.get(node, 0) // 2 for node in nodes))
        return [f"--mem={mib}M"] if mib >= _LEAST_MIB else []

    def run(self, job: NodeJob) -> JobResult:
        seconds = self.limits.wait + self.limits.seconds
        ended = self.call(self.launcher(job), shell.script(job), seconds)
        outcome = shell.outcome(ended, seconds, "srun: ")
        if not outcome.started and re.search("nodes are busy|timed out|Immediate execution", ended.errors):
            return JobResult(False, f"Slurm did not start it within {self.limits.wait} s (--wait)")
        return outcome

    def together(self, job: NodeJob) -> str:
        """Return the script for a distributed job of two ranks. `job.node` is rank 0, and hosts the rendezvous."""
        described = self.call(["scontrol", "show", "node", job.node]).output if self.nodes else ""
        address = re.search(r"NodeAddr=([\w.-]+)", described)
        first = f'[ "$SLURMD_NODENAME" = {job.node} ] && echo 0 || echo 1'
        meeting = f"tcp://{address[1] if address else job.node}:$((20000 + SLURM_JOB_ID % 10000))"
        return f"export ENVBUILDER_RANKS=2 ENVBUILDER_RANK=$({first}) ENVBUILDER_MEETING={meeting}\n{shell.script(job)}"

    def run_together(self, job: NodeJob, other: str) -> list[JobResult]:
        """Run one job on both `job.node` and the node `other`, and return each rank's result.

        srun starts each line of output with its task's number, which is how the two outputs are separated.
        """
        seconds = self.limits.wait + self.limits.seconds
        self.stopping.clear()  # `run_jobs` set this flag when the single-node jobs ended
        try:
            ended = self.call(self.launcher(job, other), self.together(job), seconds)
        finally:
            self.clean_up()

        def of(task: int, text: str) -> str:
            return re.sub(rf"(?m)^{task}: ", "", re.sub(rf"(?m)^{1 - task}: .*\n?", "", text))

        return [
            shell.outcome(
                ended._replace(output=of(task, ended.output), errors=of(task, ended.errors)),
                seconds,
                "srun: ",
            )
            for task in (0, 1)
        ]

    def clean_up(self) -> None:
        self.call(["scancel", f"--user={os.getuid()}", f"--name={self.run_id}"])
