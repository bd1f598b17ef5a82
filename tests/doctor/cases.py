"""Environments to diagnose: recordings of real ones, and ones described by their pins."""

import json
from pathlib import Path

from envbuilder.core.files import from_plain
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.value import Dotted
from envbuilder.core.wheels import variant_cuda
from envbuilder.doctor.diagnose import Case
from envbuilder.doctor.environment import (
    FAMILY,
    CondaPackage,
    Copy,
    Environment,
    InstalledPackage,
    TrialResult,
    pins_of,
)
from envbuilder.doctor.log import read_log
from envbuilder.doctor.origins import Origins
from envbuilder.doctor.run import judge_case
from envbuilder.doctor.scan import scan_text
from envbuilder.doctor.signatures import phrases

RECORDINGS = Path(__file__).with_name("recordings")
SITE = "/env/lib/site-packages"


def recording(name):
    return from_plain(json.loads((RECORDINGS / f"{name}.json").read_text()), Environment, name)


def installed(pins, folder=SITE, installer="pip"):
    """The `distributions` and `copies` of "torch==2.4.1+cu121 numpy==2.0.1"."""
    distributions, copies = [], []
    for name, number in (pin.split("==") for pin in pins.split()):
        distributions.append(InstalledPackage(name=name, version=number, folder=folder, installer=installer))
        if name in FAMILY[:3]:
            cuda = variant_cuda(number.partition("+")[2])
            copies.append(Copy(name=name, version=number, folder=folder, cuda=cuda and str(cuda)))
    return {"distributions": tuple(distributions), "copies": tuple(copies)}


def described(pins, *, python="3.10.13", conda="", channel="pytorch", failed=None, passed=(), **facts):
    """`conda` is as `pins`; `failed` maps trials to their errors."""
    records = [pin.split("==") for pin in conda.split()]
    trials = {name: TrialResult() for name in passed} | {
        name: TrialResult(error=e) for name, e in (failed or {}).items()
    }
    defaults = {
        "executable": "/env/bin/python",
        "prefix": "/env",
        "site": SITE,
        "conda_packages": tuple(CondaPackage(name=n, version=v, channel=channel) for n, v in records),
        "trials": trials,
        **installed(pins, installer="conda" if conda else "pip"),
    }
    return Environment(python=Dotted(python), **defaults | facts)


def machine(capability="8.0", driver="580.65.06", glibc="2.35", **more):
    return Target(
        gpus=(Gpu(capability=Dotted(capability)),) if capability else (),
        driver=driver and Dotted(driver),
        glibc=glibc and Dotted(glibc),
        **more,
    )


def diagnosed(matrix, environment, target=None, log=None, **more):
    case = Case(environment=environment, target=target or machine(), **more)
    origins = Origins(matrix, pins_of(environment, case.target, matrix).versions)
    return judge_case(case, matrix, log and read_log("the log", scan_text(log, phrases(matrix)), origins))


def codes(diagnosis, severity="error"):
    return {finding.code for finding in diagnosis.findings if finding.severity == severity}


def changes(diagnosis):
    return {change.package: change.spec for change in diagnosis.remedy.changes}
