"""A policy as the bytes of its file, for code that keeps it elsewhere."""

import io
from typing import Any

from ulmc.models.base import Spec
from ulmc.policies.base import ThompsonBase
from ulmc.policies.loading import unpickle
from ulmc.storage import container, descriptions, slimming


def pack(policy: ThompsonBase, *, whole: bool) -> tuple[bytes, bytes | None]:
    """Return the policy without its stored rows and, if asked, with them."""
    header, arrays = policy._state()

    def written(arrays: Any) -> bytes:
        container.write(file := io.BytesIO(), header, arrays)
        return file.getvalue()

    return written(slimming.without_rows(arrays)), written(arrays) if whole else None


def unpack(data: bytes, like: ThompsonBase | None) -> Any:
    """`like` lends its model's functions, which bytes cannot hold."""
    if like is not None and like._spec.holds_code:
        return unpickle(None, data, like._models())
    if descriptions.holds_code(model := container.read(data)[0]["model"]):
        raise ValueError(
            f"the service's {model['name']} has functions, which no database holds: "
            "open it from Python, as Service(url, policy), with a policy that has them"
        )
    return unpickle(None, data, None)


def spec_of_policy(policy: ThompsonBase) -> Spec:
    return policy._spec


def has_features(policy: ThompsonBase) -> bool:
    """Return whether a first row has fixed the features."""
    return policy._layout.core is not None
