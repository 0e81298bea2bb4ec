"""Opening a log with its roles: a path, a data frame, a table for each arm, or a service's URL."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard, cast

from ulmc.features.spelling import listing
from ulmc.logs.finding import with_found
from ulmc.logs.log import arms_of, names_of, read_items
from ulmc.logs.outcomes import ArmReader, Outcomes, outcomes_of
from ulmc.logs.roles import Roles
from ulmc.logs.served import ServiceLog
from ulmc.policies.loading import Policy
from ulmc.support.checks import Label
from ulmc.support.types import Source
from ulmc.tables.labels import read_labels
from ulmc.tables.reading import read_sheets, read_table
from ulmc.tables.table import Table
from ulmc.tables.totals import without_totals

Sources: TypeAlias = Source | Sequence[Source] | Mapping[Any, Source]


def is_url(log: object) -> TypeGuard[str]:
    return isinstance(log, str) and bool(re.match(r"[a-z][a-z0-9+]+://", log))


class TableLog:
    """A log in a file or a data frame or, with no column of arms, in one for each arm."""

    def __init__(self, log: Sources, roles: Roles, needed: Sequence[str] = ()) -> None:
        self._log = log
        self._needed = needed
        self.roles = roles
        self.has_items = roles.items is not None

    def read(self, policies: Sequence[Policy] = ()) -> Outcomes:
        """Read the log, in which these policies will look for their features."""
        wanted = [*self.roles.wanted, *names_of(*policies)]
        table = read_table(cast(Source, self._log), wanted)
        policy = policies[0] if policies else None
        items = read_items(self.roles.items, policy, self.roles.arm)
        read_arms = items.played if items else partial(read_labels, known=arms_of(policy, None))
        return replace(self._outcomes(table, read_arms, names_of(*policies)), items=items)

    def read_each_arm(self) -> dict[Label, Outcomes]:
        """Read one arm from each file, sheet or data frame."""
        tables = _tables_by_arm(self._log, self.roles.wanted)
        return {arm: self._outcomes(table, None) for arm, table in tables.items()}

    def _outcomes(
        self, table: Table, read_arms: ArmReader | None, features: Sequence[Label] = ()
    ) -> Outcomes:
        names = self.roles.columns_in(table)
        if "out_of" in names:
            table.count_column = names["out_of"]
            table = without_totals(table, names.get("arm"), names["out_of"], names["reward"])
        elif "weight" in names:
            table = without_totals(table, names.get("arm"), names["weight"], None)
        roles = with_found(self.roles, table, features)
        roles.check(self._needed)
        return outcomes_of(table, roles, read_arms)


@contextmanager
def open_log(log: Sources, roles: Roles, needed: Sequence[str]) -> Iterator[TableLog | ServiceLog]:
    """Open a log. A table must be given the `needed` roles, and a service knows its own."""
    if is_url(log):
        from ulmc.serving.service import Service  # loads SQLAlchemy

        with Service(log) as service:
            yield ServiceLog(service, roles)
    else:
        # The table may yet show a column of propensities.
        roles.check([role for role in needed if role != "propensity"])
        yield TableLog(log, roles, needed)


def _tables_by_arm(sources: Sources, wanted: list[str]) -> dict[Label, Table]:
    """A file's arm is named by its stem, and a sheet's by its title."""
    if isinstance(sources, Mapping) and sources:
        return {arm: read_table(source, wanted, f"arm {arm!r}") for arm, source in sources.items()}
    tables: dict[Label, Table] = {}
    for path in sources if isinstance(sources, list | tuple) else [sources]:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(
                "name the column of arms with --arm, or give a dict of a table for each"
            )
        sheets = read_sheets(path, wanted)
        stem = Path(Path(path).name.removesuffix(".gz")).stem
        for title, table in sheets.items():
            arm = stem if len(sheets) == 1 else title
            tables[os.fspath(path) if arm in tables else arm] = table
    if len(tables) < 2:
        raise ValueError(
            f"name the column of arms with --arm, or give a file or a sheet for each arm: there "
            f"is only {listing(tables)}. A table with a column for each arm is not read"
        )
    return tables
