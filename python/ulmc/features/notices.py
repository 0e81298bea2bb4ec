"""What a policy says when its features change, in case the change is a mistake."""

import statistics

from ulmc._core import Vocabulary
from ulmc.features.columns import Column, MomentColumn, NumberColumn, TextColumn
from ulmc.support.notices import say

_MOST_ANNOUNCED = 100  # the most late columns that get a notice
# A column looks like free text if its first 20 sparse levels have a median of 3 words or more.
SAMPLE_LEVELS = 20
_SENTENCE_WORDS = 3


def of_new_column(column: Column, others: list[Column], earlier: int) -> None:
    """Announce a late column. Its key had the `others`, and `earlier` late columns came before."""
    if earlier == _MOST_ANNOUNCED:
        say(
            f"over {_MOST_ANNOUNCED} new features have come, and no more will be announced: names "
            "that come and go are better passed as a list of strings, or in a dict of numbers"
        )
    if earlier >= _MOST_ANNOUNCED:
        return
    if not others:
        say(f"learning the new feature {column.name!r}: if its name is a typo, mend that")
    elif any(type(other) is not Column for other in others):
        plurals: dict[type, str] = {
            NumberColumn: "numbers",
            MomentColumn: "datetimes",
            TextColumn: "words",
        }
        kind = plurals.get(type(column), "values of another shape")
        say(f"feature {column.name!r} now has {kind} too")


def of_levels(column: Column, names: Vocabulary, last: int) -> None:
    """Say so if the sample of levels that ends at the place `last` looks like sentences."""
    levels = (names.name(last - back) or "" for back in range(SAMPLE_LEVELS))
    if statistics.median(len(level.split()) for level in levels) >= _SENTENCE_WORDS:
        say(
            f"each text of feature {column.name!r} is a level of its own: if they are sentences, "
            "split them into words, as with text.split()"
        )
