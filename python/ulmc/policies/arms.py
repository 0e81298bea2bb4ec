"""Arms with a posterior each: their labels, models, temperatures and fixed features."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count, groupby, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ulmc import _core
from ulmc._core import is_array
from ulmc.features.columns import Column
from ulmc.features.inputs import Features
from ulmc.features.rows import Rows, dense_part
from ulmc.models.base import Model, Spec, spec_of
from ulmc.policies import per_arm, terms
from ulmc.policies.answers import Question
from ulmc.policies.choices import Choices, ContextToFeatures, Request
from ulmc.policies.labels import position_of
from ulmc.policies.layout import NO_CONTEXT, Layout
from ulmc.samplers import Sampler
from ulmc.support import checks
from ulmc.support.checks import Floats, Label

_BYTES_PER_DECISION = 50  # a rough figure, to refuse a batch that cannot fit in memory


class Arms(Choices):
    is_shared = False

    def __init__(
        self,
        labels: int | Iterable[Label],
        model: Model | Mapping[Any, Model],
        sampler: Sampler | None,
        features: ArrayLike | None,
    ) -> None:
        self._set_labels(checks.labels(labels))
        # These hold only the arms that were given a model or a temperature.
        self.arm_models: dict[Label, Model] = {}
        self.arm_temperatures: dict[Label, float] = {}
        if isinstance(model, Mapping):
            self.arm_models = per_arm.checked_models(model, self.positions)
            model = model[self.labels[0]]
        super().__init__(model, sampler)
        per_arm.require_alike(self.spec, self.arm_models.values())
        self.features: Floats | None = None  # a fixed context for each arm
        if features is not None:
            self.features = checks.finite("arm_features", features, ndim=2).copy()
            if len(self.features) != len(self.labels) or self.features.size == 0:
                raise ValueError(
                    f"arm_features needs a row for each of {len(self.labels)} arms, "
                    f"but has shape {self.features.shape}"
                )
            self.fixed_features = Features(self.features.shape[1])

    def add(
        self, layout: Layout, label: Label, features: ArrayLike | None, model: Model | None
    ) -> None:
        """Add an arm here and in the layout's core."""
        if label in self.positions:
            raise ValueError(f"there is already an arm {label!r}")
        if model is None and len(self.arm_models) == len(self.labels):
            raise ValueError(f"every arm has its own model, so arm {label!r} needs one too")
        if model is not None:
            per_arm.require_alike(self.spec, [*self.arm_models.values(), model])
            is_by_name = layout.primary.is_sorted or not layout.primary.takes_arrays
            if is_by_name and not spec_of(model).takes_sparse:
                raise ValueError("this policy takes features by name, so a prior must be a scalar")
            if spec_of(model).lengths and layout.core and layout.core.has_slots():
                raise ValueError("this policy has learned from slots, so a prior must be a scalar")
        table = self.features
        if (features is None) != (table is None):
            raise ValueError("add_arm takes features if, and only if, there are arm_features")
        if table is not None:
            row = checks.finite("features", features, ndim=1)
            if len(row) != table.shape[1]:
                raise ValueError(f"features must have {table.shape[1]} values, not {len(row)}")
            table = np.vstack([table, row])
        if layout.core is not None:
            spec = self.spec if model is None else spec_of(model)
            layout.core.add_arms(spec.describe(layout.width or len(self.blank_context), 1), 1)
        self.features = table
        self.positions[label] = len(self.labels)
        self.labels += (label,)
        if model is not None:
            self.arm_models[label] = model

    def remove(self, layout: Layout, label: Label) -> None:
        """Remove an arm here and from the layout's core."""
        position = position_of(self.positions, label)
        if len(self.labels) == 1:
            raise ValueError(f"{label!r} is the last arm, and a policy needs at least one")
        if layout.core is not None:
            layout.core.remove_arm(position)
        if self.features is not None:
            self.features = np.delete(self.features, position, axis=0)
        self._set_labels(self.labels[:position] + self.labels[position + 1 :])
        self.arm_models.pop(label, None)
        self.arm_temperatures.pop(label, None)

    def models(self) -> Model | dict[Label, Model]:
        if not self.arm_models:
            return self.model
        return {arm: self.arm_models.get(arm, self.model) for arm in self.labels}

    def runs(self) -> list[tuple[Spec, int]]:
        runs = groupby(self.labels, self.arm_models.get)
        return [(spec_of(model) if model else self.spec, len(list(arms))) for model, arms in runs]

    def temperatures(self, common: float | None) -> list[float]:
        return [self.arm_temperatures.get(arm, common or 1.0) for arm in self.labels]

    def options(self, temperature: float | None, layout: Layout) -> dict[str, object]:
        by_arm = {"temperature": self.temperatures(temperature)} if self.arm_temperatures else {}
        return super().options(temperature, layout) | by_arm

    def name_of(self, position: int) -> str:
        return f"arm {self.labels[position]!r}"

    def context_features(self, layout: Layout) -> Features:
        return layout.primary if self.features is None else NO_CONTEXT

    def adopted(self, layout: Layout, context: Sequence[Column], item: Sequence[Column]) -> Layout:
        return Layout(self.planned(context))

    def with_core(self, layout: Layout, core: _core.Policy) -> Layout:
        if self.features is not None or self._is_blank(layout):
            return replace(layout, core=core)
        return layout.with_core(core)

    def question(self, layout: Layout, request: Request, minimize: bool) -> tuple[Layout, Question]:
        context, _, eligible, values, costs, _ = request
        layout, row = self._context(layout, context, learn=False)
        if eligible is None and values is None and costs is None and not minimize:
            return layout, (row, None, None, self.labels)
        return layout, self._among_eligible(row, request, minimize)

    def batch(self, layout: Layout, batch: Request, minimize: bool) -> tuple[Layout, Question, int]:
        """Return one question that has all the contexts, or the fixed features, and their count."""
        layout, rows = self._contexts(layout, batch.context, learn=False)
        return layout, self._among_eligible(rows, batch, minimize), len(rows)

    def questions(
        self, layout: Layout, batch: Request, minimize: bool
    ) -> tuple[Layout, list[Question]]:
        layout, question, decisions = self.batch(layout, batch, minimize)
        if self.features is not None:
            return layout, [question] * decisions
        contexts: Any = question[0]
        return layout, [(contexts[row], *question[1:]) for row in range(decisions)]

    def table(self, layout: Layout, batch: Request) -> tuple[Layout, Rows, ContextToFeatures]:
        layout, rows = self._contexts(layout, batch.context, learn=False)
        fixed = self.features
        return layout, rows, lambda row: row if fixed is None else fixed

    def row(
        self, layout: Layout, played: Any, context: Any
    ) -> tuple[Layout, int, _core.RowReader | None, Any]:
        position = position_of(self.positions, played)
        reader = layout.reader if type(context) is dict else None
        if reader or is_array(context, layout.length):
            return layout, position, reader, context
        layout, row = self._context(layout, context, learn=True)
        return layout, position, None, row if self.features is None else row[position]

    def rows(
        self, layout: Layout, played: Any, contexts: Any
    ) -> tuple[Layout, NDArray[np.int64], Rows]:
        if isinstance(played, str) or not isinstance(played, Iterable):
            raise TypeError(f"arms must hold an arm for each row, not {played!r}")
        played = played.tolist() if hasattr(played, "tolist") else played
        # `count` numbers the rows, for the error about an unknown arm.
        positions = np.fromiter(map(position_of, repeat(self.positions), played, count()), np.int64)
        if contexts is None:
            # A count stands for that many empty contexts. An empty batch must suit any number of
            # features, so it is passed as an empty list.
            contexts = len(positions) or []
        layout, rows = self._contexts(layout, contexts, learn=True)
        return layout, positions, rows if self.features is None else self.features[positions]

    def _set_labels(self, labels: tuple[Label, ...]) -> None:
        self.labels = labels
        self.positions = {arm: position for position, arm in enumerate(labels)}
        self.reader = _core.ArmReader(self.positions, terms.in_plain_form)

    def _is_blank(self, layout: Layout) -> bool:
        """A model that observes vectors is shown a blank context in place of an empty one."""
        return self.spec.vector_rewards and not layout.width

    def _among_eligible(self, features: Rows, request: Request, minimize: bool) -> Question:
        """Return the question for the eligible arms. Any fixed features replace `features`."""
        table = self.features
        positions, amounts = self.reader.read(*request[2:5], minimize)
        values_and_costs = amounts.reshape(2, -1) if len(amounts) else None
        if not positions:  # Every arm is eligible.
            return features if table is None else table, None, values_and_costs, self.labels
        labels = [self.labels[position] for position in positions]
        return features if table is None else table[positions], positions, values_and_costs, labels

    def _context(self, layout: Layout, context: Any, learn: bool) -> tuple[Layout, Rows]:
        """Return the core's input for one decision: a row, or a row for each arm.

        If `learn`, the encoding adds the names that are new.
        """
        if self.features is not None:
            if context is not None:
                raise ValueError("this policy has arm_features, so it takes no context")
            return layout, self.features
        if context is None and layout.primary == NO_CONTEXT:
            return layout, self.blank_context
        if not is_array(context, layout.length):
            read, context = layout.primary.read_row(context, "the context", self.capacity, learn)
            layout = layout.with_features(read)
        return layout, self.blank_context if self._is_blank(layout) else context

    def _contexts(self, layout: Layout, contexts: Any, learn: bool) -> tuple[Layout, Rows]:
        """Return a row for each context. A count stands for empty contexts."""
        if contexts is None:
            raise TypeError("contexts is None; without contexts, pass the number of decisions")
        if isinstance(contexts, list | tuple) and contexts and all(c is None for c in contexts):
            contexts = len(contexts)
        if isinstance(contexts, numbers.Integral):
            decisions = checks.count("contexts", contexts, low=0)
            checks.fits_in_memory("the decisions", _BYTES_PER_DECISION * decisions)
            contexts = np.empty((decisions, 0))
        if self.features is not None:
            if np.size(contexts):
                raise ValueError("this policy has arm_features, so it takes no contexts")
            return layout, np.empty((len(contexts), 0))
        read, rows = layout.primary.read_rows(contexts, "contexts", self.capacity, learn)
        layout = layout.with_features(read)
        if self._is_blank(layout):
            return layout, np.tile(self.blank_context, (len(rows), 1))
        checks.finite("contexts", dense_part(rows), ndim=2)
        return layout, rows
