"""Random generators that an import has left to the system to seed. Each fork seeds them anew, as an import would."""

import gc
import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakSet


@contextmanager
def unseeded() -> Iterator[list[Callable[[], object]]]:
    """Around the imports. Afterwards the list holds a call that seeds each generator."""
    seeders: list[Callable[[], object]] = []
    pythons, entropies = WeakSet[random.Random](), set[int]()
    names = vars(random)
    own_seed, own_urandom = random.Random.seed, names["_urandom"]

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        (pythons.add if a is None else pythons.discard)(self)
        own_seed(self, a, version)

    def urandom(size: int) -> bytes:
        """numpy takes its entropy from here, through `secrets`."""
        entropies.add(int.from_bytes(drawn := os.urandom(size)))
        return drawn

    random.Random.seed, names["_urandom"] = seed, urandom  # type: ignore[method-assign]
    try:
        yield seeders
    finally:
        random.Random.seed, names["_urandom"] = own_seed, own_urandom  # type: ignore[method-assign]
    seeders += [each.seed for each in pythons]
    if numpy := sys.modules.get("numpy.random"):
        found = [each for each in gc.get_objects() if issubclass(type(each), numpy.BitGenerator)]
        seeders += [partial(_seed_numpy, each) for each in found if _entropy(each) in entropies]
    if torch := sys.modules.get("torch"):
        seeders.append(torch.seed)


def _entropy(generator: Any) -> int | None:
    entropy = getattr(generator._seed_seq, "entropy", None)
    return entropy if isinstance(entropy, int) else None


def _seed_numpy(generator: Any) -> None:
    generator.state = type(generator)().state
