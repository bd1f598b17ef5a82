"""Run a job as a shell script on standard input, so that it needs no file on the node. Includes the ssh runner."""

import shlex
from abc import abstractmethod

from envbuilder.containers.apptainer import GPU_FLAGS, ISOLATION
from envbuilder.fleet.jobs.run import Ended, JobResult, JobRunner, NodeJob

STARTED = "envbuilder: the job has started"

# On RHEL 8, the only Python may be dnf's platform-python.
_SYSTEM_PYTHON = """\
run=$(command -v python3 || command -v /usr/libexec/platform-python) || { echo "the node has no python3" >&2; exit 127; }
"""
# Pass on the variables that --cleanenv would drop: those with which Slurm limits a job to its own GPUs, and the site's
# settings for NCCL.
_APPTAINER = """\
run=$(command -v apptainer || command -v singularity) || { echo "the node has no apptainer on its PATH" >&2; exit 127; }
case $run in *singularity) prefix=SINGULARITYENV ;; *) prefix=APPTAINERENV ;; esac
for name in CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES \\
    $(env | sed -n -E 's/^((NCCL|GLOO)_[A-Z0-9_]+|ENVBUILDER_(RANKS?|MEETING))=.*/\\1/p'); do
  if value=$(printenv $name); then export "${prefix}_$name=$value"; fi
done
"""


def script(job: NodeJob) -> str:
    command = ["-I", "-"]
    if job.image:
        command = ["exec", GPU_FLAGS[job.vendor], *ISOLATION, job.image, "python3", "-"]
    return (
        f"echo '{STARTED}'\n{_APPTAINER if job.image else _SYSTEM_PYTHON}"
        f"exec \"$run\" {shlex.join([*command, *job.arguments])} <<'PAYLOAD'\n{job.source}PAYLOAD\n"
    )


class ShellRunner(JobRunner):
    @abstractmethod
    def launcher(self, job: NodeJob) -> list[str]:
        """Return the command that runs its standard input as a script on the node."""

    def show(self, job: NodeJob) -> str:
        return f"{shlex.join(self.launcher(job))} <<'JOB'\n{script(job)}JOB\n"


def outcome(ended: Ended, seconds: float, launcher: str) -> JobResult:
    """Convert a finished ssh or srun process into the job's result. `seconds` was its time limit.

    Error lines that start with the prefix `launcher` come from ssh or srun itself, so they are left out of the
    output.
    """
    started = STARTED in ended.output
    if ended.status is None:
        cause = f"no {'end' if started else 'answer'} within {seconds:g} s"
    else:
        cause = f"exit status {ended.status}" if started else ended.said
    own = [line for line in ended.errors.splitlines() if not line.startswith(launcher)]
    return JobResult(started, cause, "\n".join([ended.output.replace(STARTED, ""), *own]))


class Ssh(ShellRunner):
    """Runs jobs over ssh, with the user's own keys and configuration."""

    program = "ssh"

    def launcher(self, job: NodeJob) -> list[str]:
        # ssh uses the first value that is given for a setting, so the user's options come before ours.
        ours = ["-T", "-o", "BatchMode=yes", "-o", f"ConnectTimeout={min(self.limits.seconds, 20)}"]
        return ["ssh", *self.options, *ours, "--", job.node, "sh", "-s"]

    def run(self, job: NodeJob) -> JobResult:
        ended = self.call(self.launcher(job), script(job), self.limits.seconds)
        return outcome(ended, self.limits.seconds, "Warning: Permanently added")
