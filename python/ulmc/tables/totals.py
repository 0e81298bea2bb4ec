"""Rows that add up other rows, as exports and pivot tables have them."""

import re

import numpy as np
import pyarrow.compute as pc

from ulmc.support.checks import Floats
from ulmc.tables.notices import counted, logger
from ulmc.tables.table import Mask, Table

_LABEL = r"(?i)\b((sub)?totals?|sum)\b|^(all|overall)\b"
_NAMED_TOTAL = re.compile(r"(grand )?totals?(:.*)?", re.IGNORECASE)
# A pivot table can hold each number three more times: by day, by arm, and in the grand total.
_MOST_COPIES = 3
_LEAST_SHARE = 0.45  # of the decisions, for a row named as a total to be suspected of being one


def without_totals(table: Table, arm: str | None, count: str, reward: str | None) -> Table:
    """Return a log of sums without the rows that are labelled as totals, and do add up the others.

    `count` is the column of decisions, and `reward` that of their summed rewards, if there is one.
    """
    amounts = np.nan_to_num([table.parse(name)[0] for name in (count, reward) if name])
    texts = [table.text(name) for name in table.columns if table.holds_text(name)]
    labels = [np.asarray(pc.match_substring_regex(text, _LABEL)) for text in texts]
    is_total = np.zeros(table.rows, bool)
    for is_label in labels:
        if not is_label.all():  # A word in every row, such as "All visitors", labels none.
            is_total |= is_label
    if arm is not None:
        is_total |= np.asarray(table.categories(arm) == "")
    if _add_up_the_rest(amounts, is_total):
        rows = counted(int(is_total.sum()), "row")
        logger.warning(f"{table.place(int(is_total.argmax()))}: skipped {rows} of totals")
        return table.take(~is_total)
    if arm is not None:
        _refuse_as_arm(table, arm, amounts)
    return table


def _refuse_as_arm(table: Table, arm: str, amounts: Floats) -> None:
    """Refuse an arm that may be the others' total, by its sums alone or by its name and size."""
    arms = table.categories(arm)
    sizes = np.bincount(arms.codes, amounts[0])
    is_largest = arms.codes == sizes.argmax()
    label = str(arms.categories[sizes.argmax()])
    is_named = _NAMED_TOTAL.fullmatch(label)
    is_large = len(sizes) > 2 and sizes.max() > _LEAST_SHARE * sizes.sum()
    # Counts alone add up in any test that gives its control half of the traffic.
    adds_up = len(amounts) > 1 and amounts[1].any() and _add_up_the_rest(amounts, is_largest)
    if label and is_large and (is_named or adds_up):
        remedy = "rename it" if is_named else "split one of its rows in two"
        rule = f"that seems to be the other arms' total: remove it or, if it is an arm, {remedy}"
        table.refuse(arm, is_largest, rule)


def _add_up_the_rest(amounts: Floats, rows: Mask) -> bool:
    """Return whether these rows' amounts sum to those of the other rows, once or several times."""
    theirs = amounts[:, rows].sum(axis=1)
    others = amounts[:, ~rows].sum(axis=1)
    # A total stands for two rows at least. Amounts of money may be off by some rounded cents.
    return bool(rows.any()) and any(
        2 * rows.sum() <= copies * (~rows).sum() and np.abs(theirs - copies * others).max() < 0.5
        for copies in range(1, _MOST_COPIES + 1)
    )
