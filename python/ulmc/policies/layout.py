"""The features that a policy takes, and the core for them. A first row fixes the dense ones."""

from dataclasses import dataclass, field, replace

import numpy as np

from ulmc import _core
from ulmc.features.encoding import Encoding
from ulmc.features.inputs import Features
from ulmc.features.rows import OF_CONTEXT

NO_CONTEXT = Features(0)


@dataclass(frozen=True, eq=False, slots=True)
class Layout:
    """`primary` is the features of a context or, in a shared policy, of a candidate. `context` is
    those of a shared policy's context, which it crosses with the candidates'.
    """

    primary: Features = field(default_factory=Features)
    context: Features = field(default_factory=Features)
    hashed_inputs: int = 0  # the number of a network's inputs that are for sparse features
    core: _core.Policy | None = None  # None until the engine completes the layout
    # The core reads a caller's row directly if it is an array of this length, or a dict for one of
    # these readers. Each is None if such rows need work in Python first.
    length: int | None = None
    reader: _core.RowReader | None = None
    context_reader: _core.RowReader | None = None
    # These follow from the features.
    width: int = field(init=False)
    is_crossed: bool = field(init=False)
    encodings: tuple[Encoding, ...] = field(init=False)

    def __post_init__(self) -> None:
        primary, context = self.primary, self.context
        encodings = tuple(filter(None, (primary.encoding, context.encoding)))
        # This is how a frozen dataclass sets its fields.
        object.__setattr__(self, "width", (primary.width or 0) + (context.width or 0))
        object.__setattr__(self, "is_crossed", bool(context.width or context.encoding))
        object.__setattr__(self, "encodings", encodings)

    def with_core(self, core: _core.Policy) -> "Layout":
        primary, context = self.primary, self.context
        takes_arrays = primary.takes_arrays and not primary.is_sorted
        return replace(
            self,
            core=core,
            length=primary.width if primary.width and takes_arrays else None,
            reader=primary.named.reader if primary.named else None,
            context_reader=context.named.reader if context.named else None,
        )

    def with_features(self, primary: Features, context: Features = NO_CONTEXT) -> "Layout":
        """Return this layout if it has these features, and otherwise one without a core."""
        if context.width is None:
            context = NO_CONTEXT
        if primary == self.primary and context == self.context:
            return self
        return Layout(primary, context, self.hashed_inputs)

    def options(self) -> dict[str, object]:
        """Return the core's settings that follow from the features."""
        encoding = self.primary.encoding
        return {
            "sparse": bool(encoding and encoding.columns and not encoding.dense_only),
            "hashed_inputs": self.hashed_inputs,
            "context_features": self.context.width if self.is_crossed else None,
        }

    def update_fills(self) -> bool:
        """Fill a missing number with the first rows' median, since the very first may be a typo.

        Return whether there may be more first rows to come.
        """
        medians = self.core.first_medians() if self.core else []
        if medians and self.context.named:
            self.context.named.set_fills(medians)
        if medians and self.primary.named:
            self.primary.named.set_fills(medians[self.context.width or 0 :])
        return bool(medians) or not (self.core and self.core.has_learned())

    def free_forgotten(self) -> None:
        """Free the levels and tokens that the half-life has forgotten, if that is due."""
        kept = self.core.free_forgotten() if self.core else None
        if kept is None:
            return
        ids = np.unique(kept).astype(np.int64)
        of_context = (ids & OF_CONTEXT) != 0  # This bit marks the id of a context's feature.
        if self.primary.encoding is not None:
            self.primary.encoding.keep_only(set(ids[~of_context].tolist()))
        if self.context.encoding is not None:
            self.context.encoding.keep_only(set((ids[of_context] - OF_CONTEXT).tolist()))
