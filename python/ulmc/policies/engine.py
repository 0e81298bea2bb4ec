"""The engine behind both policy classes: the layout, the core and the lock. It asks and it learns.

Logs, evaluation and the service reach a policy's insides only through this.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ulmc import _core
from ulmc.features.columns import Column
from ulmc.features.inputs import Features
from ulmc.features.naming import Coefficients
from ulmc.features.rows import OF_CONTEXT
from ulmc.models.base import MOST_FEATURES
from ulmc.policies import answers, learned
from ulmc.policies.answers import Answer, Chooser
from ulmc.policies.catalogue import Catalogue, Encoded
from ulmc.policies.choices import Choices, Request
from ulmc.policies.layout import NO_CONTEXT, Layout
from ulmc.policies.limits import Limits, Statement, Usage, Usages
from ulmc.policies.settings import Settings
from ulmc.policies.summary import summary
from ulmc.posterior.cores import Part, checked_reward, checked_slots, feed, make_core
from ulmc.posterior.draws import Posterior, check_draws, collect
from ulmc.samplers import sampler_settings
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.locks import make_lock
from ulmc.support.times import Time

# The count of waiting decisions when the true one is not known. As kVeryMany in waiting.hpp.
VERY_MANY = 1e12

C = TypeVar("C", bound=Choices, covariant=True)
Option = TypeVar("Option")
T = TypeVar("T")


class Engine(Generic[C]):
    """A call builds the `Layout` that it needs, and stores it only on success. So a refused call
    does not fix the number of features, and nor does a read-only call such as `probabilities`.
    """

    def __init__(self, choices: C, settings: Settings) -> None:
        self.choices = choices
        self.model = choices.model  # of the arms that have none of their own
        self.spec = choices.spec
        self.settings = settings.checked(choices.spec, choices.sampler)
        self.is_unseeded = settings.seed is None
        self.limits = Limits(choices.name_of)
        self.notes: dict[str, Any] = {}  # what `fit` records, and what batches were learned
        self.lock = make_lock(in_child=self.part_from_twins)
        self.layout = Layout()
        self.has_few_rows = True  # until an update shows otherwise
        # These counts are kept for a core that is yet to be made.
        self._first_waiting = 0.0
        self._first_decisions = 0
        if choices.fixed_features is not None:
            self.layout, _ = self.completed(Layout(choices.fixed_features))

    # Settings.

    def configure(self, **changes: Any) -> None:
        """Check the settings with these changes, store them, and pass them on to the core."""
        with self.lock:
            changed = replace(self.settings, **changes)
            self.settings = changed.checked(self.spec, self.choices.sampler)
            if self.layout.core is not None:
                self.layout.core.configure(self._options(self.layout))
                self._send_limits(self.layout, self.layout.core)

    def set_limits(self, limits: Mapping[str, float] | None) -> None:
        with self.lock:
            before = self.limits.in_force, self.limits.names
            self.limits.change(limits)
            try:
                if self.layout.core is not None:
                    self._send_limits(self.layout, self.layout.core)
            except ValueError:  # There are too many features for a usage's regression.
                self.limits.in_force, self.limits.names = before
                raise

    def reseed(self, seed: int | None, is_unseeded: bool) -> None:
        """Start a new random stream. If `is_unseeded`, each copy will start one of its own."""
        with self.lock:
            new_seed = checks.seed(seed)
            self.settings = replace(self.settings, seed=new_seed)
            if self.layout.core is not None:
                self.layout.core.reseed(new_seed)
            self.is_unseeded = is_unseeded

    def part_from_twins(self) -> None:
        """Make a new copy of an unseeded policy decide independently of the other copies.

        It cannot know how many of them are deciding, so it assumes very many until it is updated.
        """
        if self.is_unseeded:
            self.reseed(None, is_unseeded=True)
            self.waiting_elsewhere = VERY_MANY

    # Features.

    @property
    def has_features(self) -> bool:
        """Whether a first row has laid the features out."""
        return self.layout.core is not None

    @property
    def has_learned(self) -> bool:
        return self.layout.core is not None and self.layout.core.has_learned()

    def open_to_strangers(self, trusts_present_keys: bool) -> None:
        """Let keys that come from strangers' rows take several shapes, as `Encoding` describes."""
        for encoding in self.layout.encodings:
            if encoding.trusted is None:
                is_trusted = trusts_present_keys or encoding.from_table
                encoding.trusted = len(encoding.columns) if is_trusted else 0

    @property
    def context_features(self) -> Features:
        return self.choices.context_features(self.layout)

    @property
    def item_features(self) -> Features:
        """The features of a shared policy's candidate."""
        return self.layout.primary

    @property
    def is_crossed(self) -> bool:
        """Whether a shared policy takes a context."""
        return self.layout.is_crossed

    @property
    def takes_sparse(self) -> bool:
        return self.choices.capacity().sparse

    @property
    def takes_slots(self) -> bool:
        return all(spec.is_regression and not spec.lengths for spec, _ in self.choices.runs())

    def adopt(self, context: Sequence[Column], item: Sequence[Column] = ()) -> None:
        """Lay out a context's features from a table's columns, and a candidate's from an item's."""
        self.layout = self.choices.adopted(self.layout, context, item)

    def adopt_items(self, item: Sequence[Column]) -> None:
        """Lay out a candidate's features, and leave the context's to the first row."""
        self.layout = Layout(self.choices.planned(item))

    def completed(self, layout: Layout) -> tuple[Layout, _core.Policy]:
        """Return the layout with its core, and that core. It is a new one before the first row."""
        if layout.core is not None:
            return layout, layout.core
        core = self.layout.core
        if core is None:
            layout = self._first_layout(layout)
            core = self._new_core(layout)
            core.set_waiting_elsewhere(self._first_waiting)
            core.count_decisions(self._first_decisions)
        elif layout.is_crossed != self.layout.is_crossed:
            # This is a shared policy's first context. Move the state into a core that takes one.
            state = core.save()
            core = self._new_core(layout)
            core.restore(state)
        return self.choices.with_core(layout, core), core

    def restore(self, layout: Layout, arrays: dict[str, Floats]) -> None:
        """Take a saved layout, and its core's arrays."""
        self.layout = replace(layout, core=self._new_core(layout))
        self.layout, core = self.completed(layout)
        core.restore(arrays)

    # Asking.

    def ask(
        self, answer: Answer[Option, T], option: Option, request: Request, read_only: bool = False
    ) -> T:
        """Return the core's `answer` to one question. Unless `read_only`, that is a decision."""
        with self.lock:
            if self.choices.is_shared and isinstance(request.candidates, Catalogue):
                request = Request(request.context, self.offered(request.candidates), *request[2:])
            layout, question = self.choices.question(self.layout, request, self.settings.minimize)
            layout, core = self.completed(layout)
            result = answer(core, question, option)
            if not read_only:
                self.layout = layout
            return result

    def ask_each(self, answer: Answer[Option, T], option: Option, batch: Request) -> list[T]:
        with self.lock:
            if self.choices.is_shared:
                batch = batch._replace(candidates=list(map(self.offered, batch.candidates)))
            layout, questions = self.choices.questions(self.layout, batch, self.settings.minimize)
            if not questions:
                return []
            layout, core = self.completed(layout)
            results = [answer(core, question, option) for question in questions]
            self.layout = layout
            return results

    def offer(self, asked: Any, options: Mapping[str, Any], k: int, choose: Chooser) -> None:
        """Let the caller draw `k` different choices, each by one call of `choose`.

        The other arguments are those of `decide`. Each choice waits for its reward, as any does.
        """
        given = dict(options)
        floor = answers.checked_floor(given.pop("floor", None))
        shown = (given.pop("context", None), asked) if self.choices.is_shared else (asked, None)
        request = Request(*shown, *(given.pop(name, None) for name in Request._fields[2:]))
        if given:
            raise TypeError(f"a decision has no option {next(iter(given))!r}")
        if request.exclude is not None and not self.choices.is_shared:
            raise TypeError("exclude is for a shared policy: give the arms as eligible")
        with self.lock:
            self.ask(partial(answers.slate, choose=choose), (k, floor), request)
            self.waiting_elsewhere += k

    def expected_reward(self, played: Any, context: Any) -> float:
        """Return the mean reward of one arm, or of a shared policy's candidate."""
        is_shared = self.choices.is_shared
        request = Request(context, [played]) if is_shared else Request(context, eligible=[played])
        (mean,) = self.ask(answers.expected_rewards, None, request, read_only=True).values()
        return mean

    def offered(self, candidates: T) -> T | Encoded:
        """Return candidates as they are or, for a catalogue, its rows for this policy."""
        if not isinstance(candidates, Catalogue):
            return candidates
        cached = candidates.encoded
        if cached is not None and cached.is_valid_for(self.layout.primary):
            return cached
        return self._encode(candidates)

    def summary(self, control: Any, request: Request) -> Any:
        """A decision makes do with any context, but a summary of an unusual one would mislead."""
        with self.lock:
            encoding, core = self.context_features.named, self.layout.core
            context = dict(request.context) if isinstance(request.context, Mapping) else {}
            if encoding and core and context and core.has_learned():
                names = core.sparse_names().reshape(-1, 3)[:, 0].astype(np.int64)
                if self.choices.is_shared:
                    names = names[(names & OF_CONTEXT) != 0] - OF_CONTEXT
                encoding.require_usual_keys(context, set(names.tolist()))
            return self.ask(summary, (control, self.settings.minimize), request, read_only=True)

    def posterior(self, position: int, draws: int) -> Posterior:
        self.spec.require_coefficients()
        with self.lock:
            layout, core = self.completed(self.layout)
            primary = layout.primary
            if primary.encoding and primary.encoding.is_unnamed and not len(core.sparse_names()):
                # A wide array's features are sparse, and have no coefficients until a row is
                # learned. Until then, draw from the prior of a new core in which they are dense.
                primary = Features(min(primary.array_length or 0, MOST_FEATURES))
                core = self._new_core(Layout(primary, layout.context))
            named = Coefficients(
                self.spec, primary, layout.context, core.sparse_names(), core.slot_names()
            )
            draws = check_draws(draws, 1, len(named.names))
            chain = core.chain(position, None, None)

            def run(count: int, thinning: int) -> Floats:
                return named.of(chain.draw(count, thinning, None))

            return collect(run, draws, [chain], named.names)

    # Learning. `played` is an arm or, in a shared policy, a candidate's features.

    def learn_row(
        self,
        played: Any,
        reward: ArrayLike,
        context: Any,
        weight: float,
        time: Time | None,
        usage: Usage,
        slot: int | None,
    ) -> None:
        # A round takes microseconds, so the usual case of each argument needs no call.
        if type(weight) is not float:
            weight = checks.positive("weight", weight)
        value = reward if type(reward) is float else checked_reward(self.spec, reward)
        depth = 0.0 if slot is None else checks.count("slot", slot, low=0)
        with self.lock:
            is_timeless = time is None and self.settings.half_life is None
            seconds = 0.0 if is_timeless else self.settings.seconds(time)
            used = None if usage is None else self.limits.row(usage)
            # This is `_learning` spelled out, since a context manager takes a microsecond.
            try:
                layout, position, reader, row = self.choices.row(self.layout, played, context)
                core = layout.core
                if core is None:
                    layout, core = self.completed(layout)
                if slot and not core.has_slots():
                    self._require_slots()
                core.update(position, value, reader, row, weight, seconds, depth, used)
                self.layout = layout
            except BaseException as error:
                self._end_learning(error)
                raise
            self._end_learning(None)

    def learn_rows(
        self,
        played: Any,
        rewards: ArrayLike,
        contexts: Any,
        *,
        weights: ArrayLike | None = None,
        times: Any = None,
        usages: Usages = None,
        slots: ArrayLike | None = None,
        part: Part = "both",
    ) -> None:
        """Learn a batch's rewards, its usage of the limits, or both."""
        with self._learning():
            layout, positions, rows = self.choices.rows(self.layout, played, contexts)
            count = len(rows)
            used = None if usages is None else self.limits.rows(usages, count)
            depths = None if slots is None else checked_slots(slots, count)
            if depths is not None and depths.any():
                self._require_slots()
            seconds = self.settings.each_seconds(times, count)
            layout, core = self.completed(layout)
            feed(core, self.spec, positions, rewards, rows, weights, seconds, depths, used, part)
            if count:
                self.layout = layout
            if count >= learned.FEWEST_ROWS and part != "usage":
                values = checks.floats("rewards", rewards)
                hashes = learned.hashes_of(positions.astype(np.uint64), values, rows).whole
                earlier = self.notes.get(learned.BATCHES)
                self.notes[learned.BATCHES] = learned.extended(earlier, hashes)

    def set_aside(self) -> list[float]:
        """Return the wild rewards that do not count yet."""
        return self.layout.core.set_aside() if self.layout.core else []

    # Decisions that other copies of the policy make.

    @property
    def waiting_elsewhere(self) -> float:
        """The waiting decisions that the core has not counted itself. An update clears them."""
        core = self.layout.core
        return self._first_waiting if core is None else core.waiting_elsewhere()

    @waiting_elsewhere.setter
    def waiting_elsewhere(self, count: float) -> None:
        if self.layout.core is None:
            self._first_waiting = count
        else:
            self.layout.core.set_waiting_elsewhere(count)

    def withdraw_decision(self) -> None:
        """Take back the latest decision, whose reward will never come."""
        with self.lock:
            if self.layout.core is not None:
                self.layout.core.withdraw_decision()

    def count_decisions(self, count: int) -> None:
        """Tell the limits of other copies' decisions, so that their usage is charged."""
        if self.layout.core is None:
            self._first_decisions += count
        else:
            self.layout.core.count_decisions(count)

    def spending(self) -> dict[str, Statement]:
        with self.lock:
            return self.limits.statements(self.layout.core)

    def take_over(self, older: "Engine[Any]") -> None:
        """Go on from the recent decisions on which an older policy has solved the same limits."""
        with older.lock:
            ours, theirs = self.limits, older.limits
            is_alike = ours.names == theirs.names and ours.in_force.keys() == theirs.in_force.keys()
            if is_alike and self.layout.core and older.layout.core:
                self.layout.core.take_over(older.layout.core)
                ours.announced = set(theirs.announced)

    @contextmanager
    def _learning(self) -> Iterator[None]:
        """Hold the lock for work that may read new levels and tokens."""
        with self.lock:
            try:
                yield
            except BaseException as error:
                self._end_learning(error)
                raise
            self._end_learning(None)

    def _end_learning(self, error: BaseException | None) -> None:
        """Keep the new levels and tokens or, if a row was refused, drop them."""
        # After Ctrl-C the core may have learned the rows, so their names stay.
        keep = error is None or not isinstance(error, Exception)
        for encoding in self.layout.encodings:
            if encoding.unsettled:
                encoding.end_learning(keep)
        if keep and self.has_few_rows:
            self.has_few_rows = self.layout.update_fills()
        if keep and self.settings.half_life is not None:
            self.layout.free_forgotten()

    def _encode(self, catalogue: Catalogue) -> Encoded:
        with self._learning():
            primary, rows = self.layout.primary.read_rows(
                catalogue.items, "candidates", self.choices.capacity, learn=True
            )
            catalogue.encoded = encoded = Encoded.of(primary, rows)
            if self.layout.core is None:
                self.layout = replace(self.layout, primary=primary)
        return encoded

    def _require_slots(self) -> None:
        if not self.takes_slots:
            raise ValueError(
                f"this {self.spec.family} model cannot learn a slot's effect: that needs "
                "Logistic, Poisson, Linear, Revenue, a Network or a CustomModel, with scalar priors"
            )

    def _first_layout(self, layout: Layout) -> Layout:
        primary = layout.primary
        if primary.width is None:
            # No row has given the width, so take it from a prior that has a value per feature.
            lengths = (size for spec, _ in self.choices.runs() for size in spec.lengths.values())
            primary = Features(max(lengths, default=0))
        context = NO_CONTEXT if layout.context.width is None else layout.context
        return Layout(primary, context, primary.hashed_inputs + context.hashed_inputs)

    def _new_core(self, layout: Layout) -> _core.Policy:
        options = self._options(layout)
        core = make_core(self.choices.runs(), options["features"], self.settings.seed or 0, options)
        self._send_limits(layout, core)
        return core

    def _send_limits(self, layout: Layout, core: _core.Policy) -> None:
        if self.limits.names:
            arms = sum(count for _, count in self.choices.runs())
            self.limits.send(core, self._options(layout), arms)

    def _options(self, layout: Layout) -> dict[str, Any]:
        """Return the core's settings that do not depend on the model."""
        options = self.settings.options() | sampler_settings(self.choices.sampler)
        options |= self.choices.options(self.settings.temperature, layout) | layout.options()
        return options | {"features": layout.width or len(self.choices.blank_context)}
