"""What a policy says when its features change, in case the change is a mistake."""

import statistics

from ulmc.features.columns import Column, MomentColumn, NumberColumn, Site, TextColumn

_MOST_ANNOUNCED = 100  # the most late columns that get a notice
# A column looks like free text if its first 20 sparse levels have a median of 3 words or more.
_SAMPLE_LEVELS = 20
_SENTENCE_WORDS = 3


def of_new_column(column: Column, key_is_known: bool, earlier: int) -> list[str]:
    """Return the notice, if any, for a late column. `earlier` counts the late columns before it."""
    if earlier > _MOST_ANNOUNCED:
        return []
    if earlier == _MOST_ANNOUNCED:
        return [
            f"over {_MOST_ANNOUNCED} new features have come, and no more will be announced: names "
            "that come and go are better passed as a list of strings, or in a dict of numbers"
        ]
    if not key_is_known:
        return [f"learning the new feature {column.name!r}: if its name is a typo, mend that"]
    plurals: dict[type, str] = {NumberColumn: "numbers", MomentColumn: "datetimes"}
    return [f"feature {column.name!r} now has {plurals.get(type(column), 'words')} too"]


def of_new_level(column: Column, site: Site) -> list[str]:
    """Return a notice, once, if a column's levels look like sentences."""
    if not isinstance(column, TextColumn) or len(site.names.names) != _SAMPLE_LEVELS:
        return []
    if statistics.median(len(str(name).split()) for name in site.names.names) < _SENTENCE_WORDS:
        return []
    return [
        f"each text of feature {column.name!r} is a level of its own: if they are sentences, "
        "split them into words, as with text.split()"
    ]
