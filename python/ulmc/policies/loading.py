"""Restoring a saved policy."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ulmc.models import Model
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.policies.thompson import ThompsonSampling
from ulmc.storage import container, descriptions

Policy: TypeAlias = ThompsonSampling | SharedThompsonSampling


def load(
    path: str | os.PathLike[str],
    *,
    model: Model | Mapping[Any, Model] | None = None,
    seed: int | None = None,
) -> Policy:
    """Return the ThompsonSampling or SharedThompsonSampling that was saved at `path`.

    A file holds no code, so a model with functions of your own has to be handed back as `model`:
    a mapping from every arm, if the arms had separate models. A policy that was given a seed
    continues its random stream, and any other starts a fresh one. `seed` replaces either.

    >>> import ulmc
    >>> ulmc.ThompsonSampling(["coat", "hat"], ulmc.Logistic()).save("policy.ulmc")
    >>> ulmc.load("policy.ulmc").arms
    ('coat', 'hat')
    """
    try:
        policy = unpickle(None, Path(path).read_bytes(), model)
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    policy._part_from_twins()
    if seed is not None:
        policy.reseed(seed)
    return policy


def unpack(data: bytes, like: Policy | None) -> Policy:
    """Return the policy in the bytes of a file, exactly as it was packed.

    A file cannot store a model's functions, so any that it needs come from the policy `like`.
    """
    if like is not None and like._models_with_code is not None:
        return unpickle(None, data, like._models_with_code)
    header, _ = container.read(data)
    model = header["model"]
    if descriptions.holds_code(model):
        raise ValueError(
            f"the service's {model['name']} has functions, which no database holds: "
            "open it from Python, as Service(url, policy), with a policy that has them"
        )
    return unpickle(None, data, None)


# Pickles of format 1 name this function, so it must keep its name, module and arguments.
def unpickle(kind: Any, data: bytes, custom: Any) -> Policy:
    """Return the policy in the bytes of a file.

    `kind` is its class, or None to go by the header. `custom` is `load`'s `model`.
    """
    try:
        header, arrays = container.read(data)
        policy: Policy = object.__new__(
            kind or (SharedThompsonSampling if header["shared"] else ThompsonSampling)
        )
        policy._restore(header, arrays, custom)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"its header is malformed ({error!r})") from None
    return policy
