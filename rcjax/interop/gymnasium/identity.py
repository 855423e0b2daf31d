"""The name by which a task's `params` call for an environment on the host.

Saved work is found by that name, so it follows from the environment's digest. But a digest cannot
see all that Python does, so environments of different origins are numbered as well.
"""

import hashlib
from typing import Any

import numpy as np

from rcjax.engine import host_faults

WORDS = 4

_origins: dict[tuple[str, int], list[Any]] = {}


def name(digest: str, origin: Any) -> np.ndarray:
    """`origin` is the text of a task's name with its options, or else the user's object."""
    # An interrupted run is taken up with objects that are made anew, as in a notebook.
    alike = _origins.setdefault((digest, len(host_faults.interruptions)), [])
    same = [each is origin or (isinstance(origin, str) and each == origin) for each in alike]
    if not any(same):
        alike.append(origin)
    number = [*same, True].index(True)
    return np.frombuffer(hashlib.sha256(f"{digest}{number}".encode()).digest(), "<u4", WORDS)
