"""Thompson sampling with one posterior an arm."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from ulmc._core import is_array
from ulmc.models import Model
from ulmc.policies import answers, per_arm
from ulmc.policies.answers import DEFAULT_FLOOR, Decision, checked_floor
from ulmc.policies.arms import Arms
from ulmc.policies.base import Setting, ThompsonBase
from ulmc.policies.choices import Request
from ulmc.policies.engine import Engine
from ulmc.policies.labels import position_of
from ulmc.policies.limits import Usage, Usages
from ulmc.policies.settings import Settings
from ulmc.posterior.draws import Posterior
from ulmc.samplers import Sampler
from ulmc.support import checks
from ulmc.support.checks import Label
from ulmc.support.times import HalfLife, Time
from ulmc.support.types import Amounts, Batch, Row

if TYPE_CHECKING:
    import pandas as pd


class ThompsonSampling(ThompsonBase):
    """A bandit policy with one posterior an arm.

    arms: a count, for the labels 0 to K-1, or a sequence of str, int or float labels.
    model: `Logistic()`, `Poisson()`, `Linear()`, `Revenue()`, `GaussianLocation()`, a `Network`,
        a `CustomModel` or a `ParametricModel`; or a mapping that gives each arm one, all of one
        family.
    arm_features: a fixed context for each arm, of shape (K, d), instead of one a decision.
    sampler: `ULMC()` by default.
    temperature: scales the variance of each draw; 1 by default. A mapping sets it arm by arm.
    explore: the chance that an arm is scored by a draw and not at its centre. By default every
        arm gets a narrow draw around a point above its centre, the higher the less it is known.
        `temperature=1, explore=1` is textbook Thompson sampling.
    smoothing: the paper's policy: chains at temperature 1, plus noise of variance T / L_n.
    drift: whether to follow changes in the base rate and in the arms' levels. By default an arm
        does, unless it has a prior of its own.
    half_life: the timedelta, or the number of the policy's updates, after which an observation
        counts for half.
    max_history: the rows kept for an arm, 10,000 by default; older ones live on in its Gaussian
        part.
    limits: the most that a decision may use on average, such as {"dollars": 0.001}. Report what
        it did use as `update`'s `usage`.
    seed: fixes the random stream, also of every copy. Without one, each copy gets its own.

    A context is a dict or a data frame's row of numbers, strings, token lists and vectors, or an
    array, or a sparse row. `values` and `costs` map arms to numbers, and a choice maximises
    value × mean reward − cost. Threads may share a policy. Only deciding, updating and editing arms
    change it.

    >>> import ulmc
    >>> policy = ulmc.ThompsonSampling(["coat", "hat"], ulmc.Logistic(), seed=0)
    >>> visitor = {"city": "Oslo", "age": 41}
    >>> for _ in range(200):
    ...     arm, probability = policy.decide(visitor)
    ...     policy.update(arm, arm == "coat", visitor)
    >>> policy.select(visitor)
    'coat'
    """

    _engine: Engine[Arms]
    smoothing = Setting[bool]()

    def __init__(
        self,
        arms: int | Iterable[Label],
        model: Model | Mapping[Any, Model],
        *,
        arm_features: ArrayLike | None = None,
        sampler: Sampler | None = None,
        temperature: float | Mapping[Any, float] | None = None,
        explore: float | None = None,
        smoothing: bool = False,
        drift: bool | None = None,
        half_life: HalfLife | None = None,
        max_history: int | None = None,
        limits: Mapping[str, float] | None = None,
        seed: int | None = None,
    ) -> None:
        settings = Settings(
            explore=explore,
            smoothing=smoothing,
            half_life=half_life,
            max_history=max_history,
            seed=seed,
            drift=drift,
        )
        self._engine = Engine(Arms(arms, model, sampler, arm_features), settings)
        self.temperature = temperature
        self.limits = limits

    def __repr__(self) -> str:
        aim = ", minimizing" if self._engine.settings.minimize else ""
        return f"<ThompsonSampling: {len(self.arms)} arms, {self._engine.model}{aim}>"

    @property
    def arms(self) -> tuple[Label, ...]:
        return self._engine.choices.labels

    @property
    def model(self) -> Model | dict[Label, Model]:
        """The model or, if arms were given their own, a dict of every arm's."""
        return self._engine.choices.models()

    @property
    def temperature(self) -> float | Mapping[Label, float] | None:
        """The temperature or, if arms were given their own, a read-only mapping of every arm's."""
        arms = self._engine.choices
        common = self._engine.settings.temperature
        if not arms.arm_temperatures:
            return common
        return MappingProxyType(dict(zip(arms.labels, arms.temperatures(common), strict=True)))

    @temperature.setter
    def temperature(self, value: float | Mapping[Any, float] | None) -> None:
        engine = self._engine
        with engine.lock:
            by_arm = {}
            if isinstance(value, Mapping):
                by_arm = per_arm.checked_temperatures(value, engine.choices.positions)
                value = None
            common = None if value is None else checks.positive("temperature", value)
            engine.choices.arm_temperatures = by_arm
            engine.configure(temperature=common)

    def select(
        self,
        context: Row | None = None,
        *,
        eligible: Iterable[Label] | None = None,
        values: Amounts = None,
        costs: Amounts = None,
    ) -> Label:
        """Return the arm to play. Successive calls continue one chain an arm."""
        engine = self._engine
        with engine.lock:
            layout = engine.layout
            reader = layout.reader if type(context) is dict else None
            if (reader or is_array(context, layout.length)) and layout.core is not None:
                # The core reads the arguments directly.
                arms = engine.choices
                minimize = engine.settings.minimize
                return layout.core.select_arm(
                    reader, context, arms.reader, eligible, values, costs, minimize, arms.labels
                )
        request = Request(context, None, eligible, values, costs)
        chosen: Label = engine.ask(answers.select, None, request)
        return chosen

    def decide(
        self,
        context: Row | None = None,
        *,
        eligible: Iterable[Label] | None = None,
        values: Amounts = None,
        costs: Amounts = None,
        floor: float | None = None,
    ) -> Decision:
        """Return a choice drawn from `probabilities`, with its probability, for logging."""
        floor = DEFAULT_FLOOR if floor is None else checked_floor(floor)
        engine = self._engine
        with engine.lock:
            layout = engine.layout
            reader = layout.reader if type(context) is dict else None
            if (reader or is_array(context, layout.length)) and layout.core is not None:
                # The core reads the arguments directly.
                arms = engine.choices
                minimize = engine.settings.minimize
                labels = arms.labels
                return layout.core.decide_arm(
                    reader, context, arms.reader, eligible, values, costs, minimize, labels, floor
                )
        return engine.ask(answers.decide, floor, Request(context, None, eligible, values, costs))

    def slate(
        self,
        context: Row | None = None,
        *,
        k: int,
        eligible: Iterable[Label] | None = None,
        values: Amounts = None,
        costs: Amounts = None,
        floor: float | None = None,
    ) -> list[Decision]:
        """Return `k` different choices, each with its probability given the slots above it."""
        options = checks.count("k", k), checked_floor(floor)
        request = Request(context, None, eligible, values, costs)
        return self._engine.ask(answers.slate, options, request)

    def rank(
        self,
        context: Row | None = None,
        *,
        k: int | None = None,
        eligible: Iterable[Label] | None = None,
        values: Amounts = None,
        costs: Amounts = None,
    ) -> list[Label]:
        """Return the best `k` arms, or all, best first, by one draw as in `select`."""
        k = None if k is None else checks.count("k", k)
        return self._engine.ask(answers.rank, k, Request(context, None, eligible, values, costs))

    def select_many(
        self,
        contexts: Batch | int,
        *,
        eligible: Iterable[Label] | None = None,
        values: Amounts = None,
        costs: Amounts = None,
    ) -> list[Label]:
        """Return what `select` would for each row in turn. Without contexts, pass a count."""
        batch = Request(contexts, None, eligible, values, costs)
        engine = self._engine
        with engine.lock:
            arms = engine.choices
            layout, question, count = arms.batch(engine.layout, batch, engine.settings.minimize)
            if count == 0:
                return []
            # All the rows go to the core in one call.
            layout, core = engine.completed(layout)
            features, positions, values_and_costs, labels = question
            is_fixed = arms.features is not None
            chosen = core.select_many(features, positions, values_and_costs, count, is_fixed)
            engine.layout = layout
            return [labels[index] for index in chosen]

    def decide_many(
        self,
        contexts: Batch | int,
        *,
        eligible: Iterable[Label] | None = None,
        values: Amounts = None,
        costs: Amounts = None,
        floor: float | None = None,
    ) -> list[Decision]:
        """Return what `decide` would for each row in turn. Without contexts, pass a count."""
        batch = Request(contexts, None, eligible, values, costs)
        return self._engine.ask_each(answers.decide, checked_floor(floor), batch)

    def update(
        self,
        arm: Label,
        reward: ArrayLike,
        context: Row | None = None,
        *,
        weight: float = 1.0,
        time: Time | None = None,
        usage: Usage = None,
        slot: int | None = None,
    ) -> None:
        """Learn from one reward, for any arm, at any time after the decision.

        A weight w counts as w observations with that mean reward. `time` is when it happened, now
        by default, for a `half_life` that is a timedelta: a datetime or Unix seconds. `usage` is
        what the decision used of each limit, and `slot` where on a slate the arm was shown, from 0.
        """
        self._engine.learn_row(arm, reward, context, weight, time, usage, slot)

    def update_many(
        self,
        arms: Iterable[Label],
        rewards: ArrayLike,
        contexts: Batch | None = None,
        *,
        weights: ArrayLike | None = None,
        times: Iterable[Time] | None = None,
        usages: Usages = None,
        slots: ArrayLike | None = None,
    ) -> None:
        """Learn from a batch, such as a log. If any row is refused, none is learned.

        The rows count as simultaneous and unordered, unless `half_life` counts updates.
        """
        self._engine.learn_rows(
            arms, rewards, contexts, weights=weights, times=times, usages=usages, slots=slots
        )

    def probabilities(
        self,
        context: Row | None = None,
        *,
        eligible: Iterable[Label] | None = None,
        values: Amounts = None,
        costs: Amounts = None,
        floor: float | None = None,
    ) -> dict[Label, float]:
        """Return how often `decide` picks each eligible arm, which is about as often as `select`.

        The share `floor` is spread evenly. For the chance of being the best, see `summary`.
        """
        request = Request(context, None, eligible, values, costs)
        return self._engine.ask(
            answers.probabilities, checked_floor(floor), request, read_only=True
        )

    def summary(
        self,
        context: Row | None = None,
        *,
        control: Label | None = None,
        values: Amounts = None,
        costs: Amounts = None,
    ) -> "pd.DataFrame":
        """Return a data frame of what the posterior says of each arm, whatever the exploration.

        Its columns are observations, mean, low, high, p_best and expected_loss, and with a
        `control` lift, lift_low and lift_high, the difference from that arm. Intervals hold 95%.
        """
        request = Request(context, values=values, costs=costs)
        return self._engine.summary(control, request)

    def expected_rewards(self, context: Row | None = None) -> dict[Label, float]:
        """Return each arm's mean reward at the centre of its posterior."""
        return self._engine.ask(answers.expected_rewards, None, Request(context), read_only=True)

    def posterior(self, arm: Label, *, draws: int = 1000) -> Posterior:
        """Return draws from a copy of the arm's chain, at temperature 1."""
        engine = self._engine
        with engine.lock:
            return engine.posterior(position_of(engine.choices.positions, arm), draws)

    def add_arm(
        self,
        label: Label,
        *,
        features: ArrayLike | None = None,
        model: Model | None = None,
        temperature: float | None = None,
    ) -> None:
        """Add an arm that starts from its prior.

        It needs `features` if the other arms have them, and a `model` if each was given one.
        """
        temperature = None if temperature is None else checks.positive("temperature", temperature)
        label = checks.label(label)
        engine = self._engine
        with engine.lock:
            engine.choices.add(engine.layout, label, features, model)
            if temperature is not None:
                engine.choices.arm_temperatures[label] = temperature
            if engine.choices.arm_temperatures:
                engine.configure()  # sends the core a temperature for each arm

    def remove_arm(self, label: Label) -> None:
        """Remove an arm and its data."""
        engine = self._engine
        with engine.lock:
            had_temperatures = bool(engine.choices.arm_temperatures)
            engine.choices.remove(engine.layout, label)
            if had_temperatures:
                engine.configure()  # sends the core a temperature for each arm
