"""The options that describe a training job, shared by `advise` and `smoke --find-batch`."""

import click

from envbuilder.advise.recipe import METHODS, Job
from envbuilder.core.options import option_group

DEFAULT = Job()

_OPTIONS = (
    click.option(
        "--model",
        metavar="M",
        help="A Hugging Face model id, a config.json, or a name such as qwen3-8b.  [default: the lock's model]",
    ),
    click.option(
        "--method",
        type=click.Choice(list(METHODS), case_sensitive=False),
        help="The training method.  [default: qlora, if it can run]",
    ),
    click.option(
        "--seq-len",
        type=click.IntRange(2, 2**20),
        default=DEFAULT.seq_len,
        show_default=True,
        metavar="N",
        help="Tokens in the longest example.",
    ),
    click.option(
        "--rank",
        type=click.IntRange(1, 4096),
        default=DEFAULT.rank,
        show_default=True,
        metavar="N",
        help="The rank of the LoRA adapters, which are added to every linear layer.",
    ),
    click.option(
        "--checkpointing/--no-checkpointing",
        default=True,
        help="Use gradient checkpointing, which saves memory and is slower.  [default: on]",
    ),
    click.option("--hf-endpoint", metavar="URL", help="A mirror of the Hugging Face Hub; also HF_ENDPOINT."),
)

JOB_FLAGS = ("method", "seq_len", "rank", "checkpointing")

# A decorator that adds these options to a command, which then receives `job`, `model` and `hf_endpoint`.
job_options = option_group(
    "job", _OPTIONS, lambda given: Job(**{name: given.pop(name) for name in JOB_FLAGS})
)
