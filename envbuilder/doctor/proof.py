"""Run the proof on an installed environment, reading the packages from its own folders."""

from envbuilder.core.coverage import Coverage, not_judged
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.value import Progress
from envbuilder.doctor.environment import Environment, minor_of
from envbuilder.doctor.subjects import files_of
from envbuilder.hub.files import ModelFiles
from envbuilder.matrix.store import Matrix
from envbuilder.verify.prove import Prover
from envbuilder.verify.question import Question, with_stack
from envbuilder.wheels.index import Index

MAX_OWN = 30


def prove_installed(
    environment: Environment,
    target: Target,
    index: Index,
    matrix: Matrix,
    progress: Progress,
    *,
    code: tuple[str, ...] = (),
    model: ModelFiles | None = None,
) -> tuple[list[Finding], Coverage, Question, dict[str, str]]:
    """Run the proof on an installed environment.

    Return the findings, the record of which packages were checked, the proof's inputs (`Question`), and the modules
    that doctor should really import. Those modules are a mapping from each installed package that depends on the
    training stack to that package's main module.
    """
    found = files_of(environment)
    prover = Prover(index, matrix, progress)
    packages = {package.name: package for package in prover.files_of(found)}
    stack = {name for name, row in matrix.tracked.items() if row.declares} | {"huggingface-hub"}
    own = [
        package
        for package in packages.values()
        if package.name not in matrix.tracked and package.required & stack
    ]
    needed = {name for package in packages.values() for name in package.required}
    own = sorted(own, key=lambda package: package.name in needed)[:MAX_OWN]
    question = Question(
        python=minor_of(environment.python),
        target=target,
        named=tuple(package.name for package in own if package.name not in needed),
        mentioned=tuple(package.name for package in own if package.name in needed),
        code=code,
        model=model,
        complete=not environment.conda_packages,
    )
    question = with_stack(question, packages, matrix)
    proof = prover.prove(found, question)
    roots = {*question.named, *question.used, *question.mentioned}
    omissions = not_judged(
        {name: why for name, why in proof.coverage.unreadable.items() if name in roots}, "unreadable"
    )
    modules = {package.name: package.main_modules[0] for package in own if package.main_modules}
    return [*proof.findings, *omissions], proof.coverage, question, modules
