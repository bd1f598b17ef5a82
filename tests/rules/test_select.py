import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from envbuilder.core.finding import errors
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.pins import Pins
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.value import Dotted
from envbuilder.lock.assemble import assemble
from envbuilder.lock.lockfile import dump_lock, parse_lock
from envbuilder.matrix.store import Matrix
from envbuilder.rules.explain import losers
from envbuilder.rules.refusal import refusal
from envbuilder.rules.rules import judge
from envbuilder.rules.select import select

MATRIX = Matrix()
CAPABILITIES = ("3.7", "5.2", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0")


def dotted(*texts):
    return st.sampled_from(texts).map(Dotted)


def targets(**fixed):
    gpus = st.builds(Gpu, name=st.none() | st.text(max_size=12), capability=dotted(*CAPABILITIES))
    varied = {
        "gpus": st.lists(gpus, min_size=1, max_size=2).map(tuple),
        "driver": dotted("470.82.01", "515", "525.60.13", "535.104.05", "570.86.15", "580.65.06", "595"),
        "glibc": dotted("2.28", "2.35", "2.17"),
        "os": st.sampled_from(("linux", "linux", "windows")),
        "container": st.booleans(),
    }
    return st.builds(Target, **varied | {key: st.just(value) for key, value in fixed.items()})


requests = st.builds(
    Request,
    profile=st.sampled_from(("qlora", "lora", "trl")),
    prefer=st.sampled_from(("proven", "newest")),
    strict_driver=st.booleans(),
)


@given(targets(), requests)
def test_a_chosen_stack_has_no_error_whatever_the_order_of_gpus(target, request_):
    verdict = select(target, request_, MATRIX)
    other = select(replace(target, gpus=target.gpus[::-1]), request_, MATRIX)
    assert (verdict and verdict.stack) == (other and other.stack)
    if verdict:
        stack = verdict.stack
        pins = Pins(versions=stack.pins, python=stack.python, build=stack.build)
        assert errors(judge(pins, target, MATRIX, strict_driver=request_.strict_driver)) == []


@given(targets(), requests)
def test_every_other_stack_has_a_reason_for_losing(target, request_):
    verdict = select(target, request_, MATRIX)
    lost = losers(verdict, target, request_, MATRIX)
    assert lost
    assert all(loser.findings for loser in lost)
    assert verdict is None or verdict.stack.name not in [loser.stack.name for loser in lost]


@given(targets(os="linux", glibc=Dotted("2.28")), st.lists(st.text(min_size=1), max_size=2))
def test_a_lock_survives_writing_and_reading(target, lines):
    if (verdict := select(target, Request(), MATRIX)) and verdict.stack.packages:
        request = Request(requirements=tuple(UserRequirement(requirement=line) for line in lines))
        lock = assemble(verdict.stack, target, request, MATRIX, torch_index="", channel=None)
        assert parse_lock(dump_lock(lock), "lock") == lock


def host(*capabilities, driver, glibc="2.28", **rest):
    gpus = tuple(Gpu(capability=Dotted(each)) for each in capabilities)
    return Target(gpus=gpus, driver=Dotted(driver), glibc=Dotted(glibc), **rest)


@pytest.mark.parametrize(
    ("target", "asked", "stack", "evidence"),
    [
        (host("8.6", driver="515.65.01"), {}, "torch1.13.1-cu117", "cpu"),
        (host("8.6", driver="515.65.01"), {"prefer": "newest"}, "torch2.7.1-cu118", "derived"),
        (host("7.0", driver="580"), {}, "torch2.10.0-cu128", "cpu"),
        (host("6.1", driver="570"), {}, "torch2.7.1-cu126", "cpu"),
        (host("5.2", driver="570"), {}, "torch2.6.0-cu124", "cpu"),
        (host("9.0", driver="595"), {}, "torch2.16.0-cu132", "cpu"),
        (host("9.0", driver="580"), {"strict_driver": True}, "torch2.14.1-cu130", "cpu"),
        (host("8.0", driver="570"), {"torch": "2.8"}, "torch2.8.0-cu128", "derived"),
        (host("8.0", driver="595"), {"variant": "cu121"}, "torch2.4.1-cu121", "cpu"),
        (host("8.0", driver="595"), {"python": Dotted("3.11")}, "torch2.16.0-cu132", "derived"),
        (host("8.0", driver="570"), {"profile": "lora"}, "torch2.10.0-cu128", "derived"),
        (host("8.0", driver="535", glibc="2.17", container=True), {}, "torch2.10.0-cu128", "cpu"),
        (host("9.0", driver="580", machine="aarch64"), {}, "torch2.16.0-cu132", "derived"),
    ],
)
def test_choices(target, asked, stack, evidence):
    chosen = select(target, Request(**asked), MATRIX).stack
    assert (chosen.name, chosen.evidence) == (stack, evidence)


def test_a_refusal_names_the_gpus_that_have_no_build_in_common():
    target = host("5.2", "12.0", driver="580")
    assert select(target, Request(), MATRIX) is None
    refused = refusal(target, Request(), MATRIX)
    assert "a 5.2 GPU and a 12.0 GPU have no build in common" in refused.message
    assert "a 5.2 GPU gets torch2.6.0-cu124" in refused.remedy


@pytest.mark.parametrize("spec", ["==0.23.5", "<=0.23.5", "<0.24"])
def test_a_cap_is_met_wherever_a_pin_would_be(spec):
    target = Target(gpus=(Gpu(capability=Dotted("8.0")),), driver=Dotted("570"))
    request = Request(torch="2.10.0", requirements=(UserRequirement(requirement=f"huggingface-hub{spec}"),))
    assert select(target, request, MATRIX).stack.pins["transformers"] == "4.46.3"


@pytest.mark.parametrize(
    ("pin", "variant"),
    [("1.7.1", "cu110"), ("1.9.0+cu111", "cu111"), ("1.10.1+cu113", "cu113"), ("1.11.0", "cu113")],
)
def test_an_early_torch_gets_its_cuda_11_build_for_an_a100(pin, variant):
    request = Request(profile="code", requirements=(UserRequirement(requirement=f"torch=={pin}"),))
    assert select(host("8.0", driver="570"), request, MATRIX).stack.build.variant == variant
