"""What has been used of one limit, and what the next decisions should therefore use.

The target is the limit, less an instalment of the debt: what has been used beyond the limit so far.
"""

from dataclasses import dataclass

# A debt is repaid over this share of the decisions so far, and over at least so many. Quicker
# repayment would swing when usage is reported late.
_REPAYMENT_SHARE, _SHORTEST_REPAYMENT = 0.1, 150
_MOST_CREDIT = 0.25  # by which unspent budget may raise the target, as a share of the limit
_MOST_RESERVE = 0.04  # as a share of the budget so far
# After so many decisions, it is a problem to have no report, or to be over by this share.
LONG, _OVERSPENT = 1000, 0.1


@dataclass
class Account:
    """One name's usage. Decisions are counted when they are learned, by their weights."""

    limit: float | None  # None once it has been lifted
    total: float = 0.0
    decisions: float = 0.0
    reports: int = 0
    largest: float = 0.0  # of the reports
    unreported: float = 0.0  # the latest decisions, if their arms have never had a report
    # These start again when the limit changes.
    debt: float = 0.0
    counted: float = 0.0
    is_announced: bool = False

    def add(self, used: float, decisions: float, is_charged: bool) -> None:
        self.total += used
        self.decisions += decisions
        if self.limit is not None and is_charged:
            self.counted += decisions
            credit = _MOST_CREDIT * self.limit * self._repayment() + self._reserve()
            self.debt = max(self.debt + used - self.limit * decisions, -credit)

    def target(self) -> float:
        return (self.limit or 0.0) - (self.debt + self._reserve()) / self._repayment()

    def mean(self) -> float:
        return self.total / (self.decisions or 1)

    def problem(self) -> str | None:
        if self.unreported >= LONG:
            return "has had no usage reported for the arms in use, so it has no effect"
        if self.counted >= LONG and self.debt > _OVERSPENT * (self.limit or 0) * self.counted:
            excess = self.debt / self.counted
            return f"is not met: a decision has used {excess:.3g} more than that"
        return None

    def _reserve(self) -> float:
        """Enough is kept back for the next large usage."""
        return min(self.largest, _MOST_RESERVE * (self.limit or 0.0) * self.counted)

    def _repayment(self) -> float:
        return max(_SHORTEST_REPAYMENT, _REPAYMENT_SHARE * self.counted)
