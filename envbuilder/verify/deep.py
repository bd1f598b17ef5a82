"""Python's own settings for work that recurses deeply, and makes many objects but no garbage."""

import gc
import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_RECURSION = 4000  # a chain of imports is a hundred modules long


def run_deep(work: Callable[[], T]) -> T:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION))
    gc.disable()
    try:
        return work()
    finally:
        gc.unfreeze()
        gc.enable()


# CPython maps and unmaps a 16 KiB block of frames each time that calls cross its edge: 28,000 times in one proof.
# A large frame gets a block twice its size, whose other half then holds all the calls below it.
run_deep.__code__ = run_deep.__code__.replace(co_stacksize=2**18)
