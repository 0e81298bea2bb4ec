"""The errors that the compiled core raises."""


class BadInput(ValueError):
    """A refused value, with its row and its feature's position where they are known."""

    def __init__(self, reason: str, row: int | None = None, feature: int | None = None) -> None:
        place = "" if row is None else f"row {row}: "
        super().__init__(place + ("" if feature is None else f"feature {feature} ") + reason)
        self.reason, self.row, self.feature = reason, row, feature


class Divergence(FloatingPointError):
    """A chain ran away, and has been restarted."""
