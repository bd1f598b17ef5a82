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
