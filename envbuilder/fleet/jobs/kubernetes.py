"""Run one Kubernetes Job on each node. kubectl is used, so the user's own context and credentials apply."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from time import monotonic
from types import MappingProxyType
from typing import Any

from envbuilder.core.errors import BadInput
from envbuilder.core.files import dump_yaml
from envbuilder.core.fleet import Node
from envbuilder.fleet.inventory.kubernetes import gpu_resources, read_objects
from envbuilder.fleet.jobs.run import Ended, JobResult, JobRunner, NodeJob
from envbuilder.fleet.placement import affinity, name_term
from envbuilder.host.document import parse_json
from envbuilder.host.fields import printable
from envbuilder.lock.render.image import GKE_DRIVER, HOME

RUN_LABEL = "envbuilder/run"
_POLL_SECONDS = 2
_KEEP_SECONDS = 600  # should this program be killed, the cluster removes the finished Job itself
_NEVER_STARTS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")


def toleration(text: str) -> dict[str, str]:
    """Build a pod's toleration from a taint, written as for `kubectl taint`."""
    found = re.fullmatch(
        r"([\w./-]+)(?:=([\w.-]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?", text, re.ASCII
    )
    if not found:
        raise BadInput(
            f"--toleration {text[:80]!r} is not a taint", "Give one such as dedicated=ml:NoSchedule."
        )
    parts = {
        "key": found[1],
        "operator": "Equal" if found[2] else "Exists",
        "value": found[2],
        "effect": found[3],
    }
    return {key: value for key, value in parts.items() if value}


class Kubernetes(JobRunner):
    program = "kubectl"
    pulls_images = True
    runtime_class: str | None = None
    tolerations: Sequence[dict[str, str]] = ()
    # The GPU resources that each node offers. `list_nodes` fills it.
    _resources: Mapping[str, list[str]] = MappingProxyType({})

    def _kubectl(self, *arguments: str, text: str = "") -> Ended:
        return self.call(["kubectl", "--request-timeout=60s", *self.options, *arguments], text)

    def list_nodes(self) -> dict[str, Node]:
        ended = self._kubectl("get", "nodes", "--output=json")
        document = parse_json(self.listing("Kubernetes", ended, "kubectl get nodes"), "kubectl's answer")
        nodes = list(read_objects(document, "kubectl", self.names))
        self._resources = {item["metadata"]["name"]: gpu_resources(item) for item in document["items"]}
        return {node.name: node for node in nodes}

    def why_not(self, name: str) -> str | None:
        if self.nodes is None:
            return None
        node = self.nodes.get(name)
        if node is None:
            return "Kubernetes has no node of that name"
        if node.state:
            return f"Kubernetes has it as {node.state}"
        return None if self._resources[name] else "it offers no GPU resource: check its device plugin"

    def manifest(self, job: NodeJob) -> dict[str, Any]:
        resource = (self._resources.get(job.node) or [f"{job.vendor}.com/gpu"])[0]
        labels = {"app.kubernetes.io/managed-by": "envbuilder", RUN_LABEL: self.run_id}
        variables = {
            "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
            "LD_LIBRARY_PATH": f"{GKE_DRIVER}/lib64:{HOME}/lib",
        }
        container = {
            "name": "payload",
            "image": job.image,
            "imagePullPolicy": "IfNotPresent" if "@" in (job.image or "") else "Always",  # a tag can change
            # The kubelet expands $(NAME) and $$ in a command.
            "command": [word.replace("$", "$$") for word in ("python3", "-c", job.source, *job.arguments)],
            "env": [{"name": name, "value": value} for name, value in variables.items()],
            "resources": {"limits": {resource: 1}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        pod = {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "affinity": affinity([name_term(job.node)]),
            "tolerations": [
                {"key": f"{resource.partition('/')[0]}/gpu", "operator": "Exists"},
                *self.tolerations,
            ],
            **({"runtimeClassName": self.runtime_class} if self.runtime_class else {}),
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 1000,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
        }
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self._name(job), "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": self.limits.wait + self.limits.seconds,
                "ttlSecondsAfterFinished": _KEEP_SECONDS,
                "template": {"metadata": {"labels": dict(labels)}, "spec": pod},
            },
        }

    def _name(self, job: NodeJob) -> str:
        """Name a node's Job by a hash of the node's name, since that name may be far too long for a Job."""
        return f"{self.run_id}-{hashlib.sha256(job.node.encode()).hexdigest()[:12]}"

    def show(self, job: NodeJob) -> str:
        return f"---\n{dump_yaml(self.manifest(job))}"

    def run(self, job: NodeJob) -> JobResult:
        created = self._kubectl("create", "--filename=-", text=json.dumps(self.manifest(job)))
        if created.status != 0:
            return JobResult(False, created.said)
        try:
            return self._follow(self._name(job))
        finally:
            self._kubectl("delete", "job", self._name(job), "--wait=false", "--ignore-not-found")

    def _follow(self, name: str) -> JobResult:
        deadline, started = monotonic() + self.limits.wait, False
        pod: dict[str, Any] = {}
        while True:
            pod = self._pod(name) or pod
            status = pod.get("status", {})
            state = (status.get("containerStatuses") or [{}])[0].get("state", {})
            if not started and state.keys() & {"running", "terminated"}:
                deadline, started = monotonic() + self.limits.seconds, True
            over = status.get("phase") in ("Succeeded", "Failed")
            stuck = state.get("waiting", {}).get("reason") in _NEVER_STARTS
            if over or stuck or monotonic() > deadline or self.stopping.wait(_POLL_SECONDS):
                break
        if not started:
            late = "" if over or stuck else f"it did not start within {self.limits.wait} s (--wait): "
            return JobResult(False, late + _why_pending(status, state))
        logs = self._kubectl("logs", pod["metadata"]["name"], "--tail=20000")
        end = state.get("terminated")
        cause = f"no end within {self.limits.seconds} s"
        if end:
            cause = f"exit status {end.get('exitCode')} ({printable(end.get('reason', 'no reason given'))})"
        return JobResult(
            True, cause if logs.status == 0 else f"its log cannot be read: {logs.said}", logs.output
        )

    def _pod(self, job: str) -> dict[str, Any] | None:
        ended = self._kubectl("get", "pods", f"--selector=job-name={job}", "--output=json")
        pods = parse_json(ended.output, "kubectl's answer")["items"] if ended.status == 0 else []
        return pods[0] if pods else None

    def clean_up(self) -> None:
        self._kubectl("delete", "jobs", f"--selector={RUN_LABEL}={self.run_id}", "--wait=false")


def _why_pending(status: dict[str, Any], state: dict[str, Any]) -> str:
    if not status:
        return "the Job made no pod, which a quota or a policy may forbid"
    unmet = [condition for condition in status.get("conditions", ()) if condition.get("status") == "False"]
    told = (part.get("message") or part.get("reason") for part in (state.get("waiting", {}), status, *unmet))
    return printable(next(filter(None, told), "the pod is pending"))[:400]
