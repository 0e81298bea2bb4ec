"""The running account of one limit, and the usage that the next decisions should aim for.

The debt is what has been used beyond the limit so far, and is negative if less has been used. The
target is the limit, less an instalment of the debt.
"""

from dataclasses import dataclass

# A debt is repaid over this fraction of the decisions so far. Quicker repayment would oscillate
# when usage is reported late.
_REPAYMENT_SHARE = 0.1
_SHORTEST_REPAYMENT = 150  # decisions
_MOST_CREDIT = 0.25  # unspent budget raises the target by at most this fraction of the limit
_MOST_RESERVE = 0.04  # as a fraction of the budget so far
# Missing reports and overspending count as problems only after this many decisions.
DECISIONS_BEFORE_WARNING = 1000
_TOLERATED_DEBT = 0.1  # as a fraction of the budget so far


@dataclass
class Account:
    """The usage of one limit. A decision is counted, by its weight, when it is learned."""

    limit: float | None  # None once it has been lifted
    total: float = 0.0  # all the usage so far
    decisions: float = 0.0
    reports: int = 0  # the number of decisions whose usage was reported
    missed: int = 0  # the number whose usage was not, apart from a warm start
    largest: float = 0.0  # the largest usage that was reported
    unreported: float = 0.0  # the decisions so far, until there is a first report
    # The fields below are reset when the limit changes.
    debt: float = 0.0
    counted: float = 0.0  # the decisions that were charged against this limit
    is_announced: bool = False  # whether the user was warned that the limit cannot be met

    def add(self, used: float, decisions: float, is_charged: bool) -> None:
        """Record the usage of some decisions. It changes the debt only if it `is_charged`."""
        self.total += used
        self.decisions += decisions
        if self.limit is not None and is_charged:
            self.counted += decisions
            credit = _MOST_CREDIT * self.limit * self._repayment_period() + self._reserve()
            self.debt = max(self.debt + used - self.limit * decisions, -credit)

    def target(self) -> float:
        """Return the mean usage that the next decisions should aim for."""
        return (self.limit or 0.0) - (self.debt + self._reserve()) / self._repayment_period()

    def mean(self) -> float:
        return self.total / (self.decisions or 1)

    def problem(self) -> str | None:
        """Return what is wrong, if anything, as the end of a sentence about the limit."""
        if self.unreported >= DECISIONS_BEFORE_WARNING:
            return "has had no usage reported, so it has no effect"
        if (
            self.counted >= DECISIONS_BEFORE_WARNING
            and self.debt > _TOLERATED_DEBT * (self.limit or 0) * self.counted
        ):
            excess = self.debt / self.counted
            return f"is not met: a decision has used {excess:.3g} more than that"
        return None

    def _reserve(self) -> float:
        """Return the budget that is kept back for the next large usage."""
        return min(self.largest, _MOST_RESERVE * (self.limit or 0.0) * self.counted)

    def _repayment_period(self) -> float:
        """Return the number of decisions over which the debt is repaid."""
        return max(_SHORTEST_REPAYMENT, _REPAYMENT_SHARE * self.counted)
