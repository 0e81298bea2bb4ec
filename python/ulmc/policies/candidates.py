"""Candidates that share one posterior: rows of features, which may change every round."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulmc import _core
from ulmc._core import is_array
from ulmc.features.columns import Column
from ulmc.features.inputs import Features
from ulmc.features.rows import Beside, Rows, dense_part
from ulmc.policies import terms
from ulmc.policies.answers import Question
from ulmc.policies.catalogue import Catalogue, Encoded
from ulmc.policies.choices import Choices, ContextToFeatures, Request
from ulmc.policies.layout import NO_CONTEXT, Layout
from ulmc.support import checks


class Candidates(Choices):
    is_shared = True

    def name_of(self, position: int) -> str:
        return "a candidate"

    def options(self, temperature: float | None, layout: Layout) -> dict[str, object]:
        # A prior of the user's own is for the features as they are passed.
        given = (self.spec.settings.get("intercept_sd"), *self.spec.per_feature.values())
        has_default_prior = self.spec.intercept and all(prior is None for prior in given)
        has_curves = has_default_prior and self.spec.takes_sparse
        return super().options(temperature, layout) | (layout.primary.curves if has_curves else {})

    def context_features(self, layout: Layout) -> Features:
        return layout.context

    def adopted(self, layout: Layout, context: Sequence[Column], item: Sequence[Column]) -> Layout:
        primary = self.planned(item) if layout.primary.width is None else layout.primary
        return Layout(primary, self.planned(context) if context else NO_CONTEXT)

    def question(
        self, layout: Layout, request: Request, minimize: bool, is_checked: bool = False
    ) -> tuple[Layout, Question]:
        """Unless `is_checked`, it may be left to the core to read the context, and to refuse it."""
        context, candidates, eligible, values, costs, exclude = request
        primary, features = self._candidates(layout, candidates)
        count = len(features)
        if count == 0:
            raise ValueError("there are no candidates")
        if layout.context_reader and type(context) is dict and not is_checked:
            offer = Beside(features, context, layout.context_reader)
        else:
            layout, context_row = self._context(layout, primary, context, learn=False)
            offer = Beside(features, context_row)
        values_and_costs = terms.for_candidates(count, values, costs, minimize)
        if eligible is None and exclude is None:
            return layout, (offer, None, values_and_costs, range(count))
        rows = _core.open_rows(count, eligible, exclude, checks.count)
        if not len(rows):
            cause = "eligible is empty" if exclude is None else "every eligible row is excluded"
            raise ValueError(f"{cause}: there is no candidate to choose")
        if values_and_costs is not None:
            values_and_costs = values_and_costs[:, rows]
        return layout, (offer, rows, values_and_costs, rows.data)  # whose items are Python's ints

    def questions(
        self, layout: Layout, batch: Request, minimize: bool
    ) -> tuple[Layout, list[Question]]:
        count = len(batch.candidates)
        requests = map(
            Request,
            _each_row(batch.context, count),
            batch.candidates,
            [None if batch.eligible is None else list(batch.eligible)] * count,
            terms.for_sets("values", batch.values, count),
            terms.for_sets("costs", batch.costs, count),
            [None if batch.exclude is None else list(batch.exclude)] * count,
        )
        questions = []
        for index, request in enumerate(requests):
            try:
                # The first set fixes the layout for the others.
                layout, question = self.question(layout, request, minimize, is_checked=True)
                offer: Any = question[0]
                checks.finite("candidates", dense_part(offer.rows), ndim=2)
                if offer.context is not None:
                    checks.finite("the context", dense_part(offer.context), ndim=1)
            except (ValueError, TypeError) as error:
                raise type(error)(f"set {index}: {error}") from None
            questions.append(question)
        return layout, questions

    def table(self, layout: Layout, batch: Request) -> tuple[Layout, Rows, ContextToFeatures]:
        primary, offered = self._candidates(layout, batch.candidates)
        given = batch.context if layout.is_crossed else None
        layout, context_rows = self._context(layout, primary, given, learn=False, many=True)
        if context_rows is None:
            return layout, np.empty((len(batch.context), 0)), lambda _: Beside(offered)
        return layout, context_rows, lambda context_row: Beside(offered, context_row)

    def row(
        self, layout: Layout, played: Any, context: Any
    ) -> tuple[Layout, int, _core.RowReader | None, Any]:
        reader = layout.reader if type(played) is dict else None
        if reader or is_array(played, layout.length):
            if context is None and not layout.is_crossed:
                return layout, 0, reader, played
            if layout.context_reader and type(context) is dict:
                return layout, 0, reader, Beside(played, context, layout.context_reader)
        primary, row = layout.primary.read_row(played, "the features", self.capacity, learn=True)
        layout, context_row = self._context(layout, primary, context, learn=True)
        return layout, 0, None, Beside(row, context_row)

    def rows(
        self, layout: Layout, played: Any, contexts: Any
    ) -> tuple[Layout, NDArray[np.int64], Beside]:
        primary, rows = layout.primary.read_rows(played, "features", self.capacity, learn=True)
        contexts = [None] * len(rows) if contexts is None else contexts
        layout, context_rows = self._context(layout, primary, contexts, learn=True, many=True)
        if context_rows is not None and len(context_rows) != len(rows):
            raise ValueError(f"there are {len(context_rows)} contexts for {len(rows)} rows")
        return layout, np.zeros(len(rows), np.int64), Beside(rows, context_rows)

    def _candidates(self, layout: Layout, given: Any) -> tuple[Features, Rows]:
        """Return the candidates' features and rows. The engine has encoded any catalogue."""
        if isinstance(given, Encoded):
            return given.features, given.rows
        return layout.primary.read_rows(given, "candidates", self.capacity, learn=False)

    def _context(
        self, layout: Layout, primary: Features, given: Any, learn: bool, many: bool = False
    ) -> tuple[Layout, Rows | None]:
        """Read one context, or a batch if `many`. Return the layout, and the rows if there are any.

        `primary` is the candidates' features. If `learn`, the encoding adds the names that are new.
        """
        if _is_absent(given, many):
            if not layout.is_crossed:
                return layout.with_features(primary), None
            if layout.context.named is None:
                raise ValueError("this policy has learned with a context, but none was given")
            if many:
                given = [{}] * len(given)
        if not self.spec.takes_sparse:
            raise ValueError(
                f"this {self.spec.family} model cannot cross a context with its candidates: that "
                "needs Logistic, Poisson, Linear or Revenue, with scalar priors"
            )
        read = layout.context.read_rows if many else layout.context.read_row
        context, rows = read(given, "contexts" if many else "the context", self.capacity, learn)
        return layout.with_features(primary, context), rows


def _is_absent(given: Any, many: bool) -> bool:
    """Return whether a context is None or an empty dict. If `many`, all of a list's must be."""
    each = given if many and type(given) is list else [given]
    return all(context is None or (type(context) is dict and not context) for context in each)


def _each_row(contexts: Any, count: int) -> list[Any]:
    if isinstance(contexts, Mapping):
        raise TypeError("contexts must hold a context for each set of candidates, not be one")
    rows = [None] * count if contexts is None else list(Catalogue(contexts))
    if len(rows) != count:
        raise ValueError(f"there are {len(rows)} contexts for {count} sets of candidates")
    return rows
