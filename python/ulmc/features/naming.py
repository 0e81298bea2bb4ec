"""The core's coefficients as the user knows them: one for each feature, by name."""

import numpy as np

from ulmc.features import rows
from ulmc.features.inputs import Features
from ulmc.models.base import Spec
from ulmc.support.checks import Floats


class Coefficients:
    """`sparse` is the core's `sparse_names`. A shared policy's `context` comes before `own`."""

    def __init__(self, spec: Spec, own: Features, context: Features, sparse: Floats) -> None:
        self._own, self._context = own, context
        dense = spec.names(len(spec.blank_context), context.names() + own.names())
        ids = sparse.astype(np.int64).reshape(-1, 2)
        names = [*dense, *(self._name(*pair) for pair in ids.tolist())]
        self._kept = np.ones(len(names), bool)
        # A spare dense feature that no level has taken is left out.
        self._kept[: len(dense)] = [name != "" for name in dense]
        self.names = tuple(name for name, kept in zip(names, self._kept, strict=True) if kept)

    def of(self, draws: Floats) -> Floats:
        """Return the named coefficients, given the core's in any shape."""
        draws = draws.reshape(-1, len(self._kept))
        return draws if self._kept.all() else draws[:, self._kept]

    def _name(self, entry: int, times: int = -1) -> str:
        features = self._context if entry & rows.OF_CONTEXT else self._own
        column, _, index = rows.split_id(entry)
        is_dense = column < 0 or features.encoding is None
        name = features.names()[index] if is_dense else features.encoding.name_of(entry)  # type: ignore[union-attr]
        return name if times < 0 else f"{self._name(times)} × {name}"
