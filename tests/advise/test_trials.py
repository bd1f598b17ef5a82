"""`smoke --find-batch`. There is no GPU here, so real trials run on the CPU under a memory limit."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks import memory_estimate as bench
from envbuilder.advise.memory import MAX_BATCH
from envbuilder.advise.recipe import Job, make_recipe
from envbuilder.core.errors import Refused
from envbuilder.payloads.smoke.protocol import MARK
from envbuilder.smoke.runner import Interpreter
from envbuilder.smoke.trials import BatchTrial, search, trial_settings, try_batch

# Answers as an environment with a T4 would, and ends as told once the batch is over 5.
STAND_IN = """#!{python} -S
import json, os, re, sys, time
order = json.loads(sys.argv[3])
def answer(**fields):
    print({mark!r} + json.dumps(dict(event="answer", **fields)))
if "script" not in order:
    pins = dict(torch="1.13.1+cu117", transformers="4.47.1", peft="0.14.0", bitsandbytes="0.45.0")
    answer(pins=pins, **{gpu})
elif int(re.search(r"train_batch_size=(\\d+)", order["script"])[1]) <= {limit}:
    answer(fits=True, peak=2**33)
else:
    {end}
"""
T4 = {"gpu": {"name": "Tesla T4", "capability": "7.5", "memory-mib": 15360}}


@pytest.fixture
def find(cli, tmp_path):
    def run(*args, end="answer(fits=False)", gpu=T4, limit=5):
        python = tmp_path / "python"
        python.write_text(STAND_IN.format(python=sys.executable, mark=MARK, end=end, gpu=gpu, limit=limit))
        python.chmod(0o755)
        result = cli("smoke", "--find-batch", "--model", "llama-2-7b", "--python", python, "--json", *args)
        return result.exit_code, json.loads(result.stdout)

    return run


def codes(report):
    return [finding["code"] for finding in report["findings"]]


@given(limit=st.integers(0, MAX_BATCH + 5), guess=st.integers(0, MAX_BATCH))
def test_search_finds_the_limit_from_any_guess(limit, guess):
    trials = search(lambda batch: BatchTrial(batch=batch, fits=batch <= limit), guess)
    assert max((trial.batch for trial in trials if trial.fits), default=0) == min(limit, MAX_BATCH)
    assert len({trial.batch for trial in trials}) == len(trials) <= 24


@pytest.mark.parametrize(
    ("end", "findings"),
    [
        ("answer(fits=False)", []),
        ("sys.exit('Error out of memory at line 380 in file /src/csrc/ops.cu')", []),
        ("os.kill(os.getpid(), 9)", ["trial-killed"]),
    ],
)
def test_it_outlives_each_way_of_running_out(find, end, findings):
    status, report = find(end=end)
    assert (status, report["largest_batch"], codes(report)) == (0, 5, findings)
    assert report["method"] == "qlora"
    assert {"batch": 5, "fits": True, "killed": False, "peak_bytes": 2**33} in report["trials"]


@pytest.mark.parametrize("end", ["answer(error='ImportError: no')", "os.kill(os.getpid(), 11)"])
def test_another_fault_is_not_taken_for_the_limit(find, end):
    status, report = find(end=end)
    assert (status, report["error"]) == (1, "trial-failed")


def test_nothing_fits_and_no_gpu(find):
    status, report = find(limit=0)
    assert (status, report["largest_batch"], codes(report)) == (1, 0, ["does-not-fit"])
    status, report = find(gpu={})
    assert (status, report["error"]) == (3, "no-gpu")


def test_the_real_payload_names_a_missing_torch(cli):
    result = cli("smoke", "--find-batch", "--model", "qwen3-8b", "--python", sys.executable)
    assert result.exit_code == 1
    assert "No module named 'torch'" in result.stderr


@pytest.mark.parametrize("flags", [("--seq-len", 9), ("--find-batch", "--quick"), ("--find-batch",)])
def test_flags_that_do_not_go_together(cli, flags):
    assert cli("smoke", "--python", sys.executable, *flags).exit_code == 2


def on_cpu(recipe, batch):
    settings = trial_settings(replace(recipe, tf32=False), batch)
    settings["from_pretrained"]["device_map"] = {"": "cpu"}
    settings["TrainingArguments"]["use_cpu"] = True
    return settings


@pytest.mark.stack
@pytest.mark.parametrize(("stack", "method"), [("legacy", "lora"), ("newest", "qlora")])
def test_real_trials_outlive_torchs_out_of_memory(stack, method, installed, tmp_path):
    limited = tmp_path / "python"
    limited.write_text(f'#!/bin/sh\nulimit -d {3 * 2**20}\nOMP_NUM_THREADS=1 exec {installed(stack)} "$@"\n')
    limited.chmod(0o755)
    run = Interpreter(limited)
    # The logits of one example take 0.4 GB, so few fit in 3 GiB.
    shape = replace(bench.SMALL, vocab_size=2**17, hidden_size=16, num_hidden_layers=1)
    recipe = make_recipe(shape, bench.STACKS[stack], bench.CARD, Job(seq_len=256), method)
    trials = search(lambda batch: try_batch(run, recipe, on_cpu(recipe, batch)), 7)
    largest = max(trial.batch for trial in trials if trial.fits)
    assert not trials[0].fits
    assert BatchTrial(batch=largest + 1, fits=False) in trials
    broken = on_cpu(recipe, 1)
    broken["TrainingArguments"]["optim"] = "no-such"
    with pytest.raises(Refused, match="not for lack of memory"):
        try_batch(run, recipe, broken)
