"""The errors that the compiled core raises."""


class BadInput(ValueError):
    """A refused value, with its row and its feature's position where they are known."""

    def __init__(self, reason: str, row: int | None = None, feature: int | None = None) -> None:
        place = "" if row is None else f"row {row}: "
        subject = "" if feature is None else f"feature {feature} "
        super().__init__(place + subject + reason)
        self.reason = reason
        self.row = row
        self.feature = feature


class Divergence(FloatingPointError):
    """A chain diverged, and has been restarted."""
