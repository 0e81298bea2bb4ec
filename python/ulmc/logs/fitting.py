"""Learning a policy from a log."""

import copy
from datetime import timedelta

import numpy as np

from ulmc.features.inputs import Features
from ulmc.features.spelling import listing
from ulmc.logs import fingerprints, leaks, ordering, refitting
from ulmc.logs.balancing import balanced
from ulmc.logs.delays import finished
from ulmc.logs.log import Log, PolicySource, as_policy, choose_columns, new_policy
from ulmc.logs.outcomes import Outcomes
from ulmc.logs.roles import Bound, Roles, Success
from ulmc.logs.served import ServiceLog
from ulmc.logs.source import open_log
from ulmc.models import Model
from ulmc.policies.base import engine_of
from ulmc.policies.engine import VERY_MANY
from ulmc.policies.loading import Policy
from ulmc.policies.thompson import ThompsonSampling
from ulmc.support import checks, notices, times
from ulmc.support.checks import Floats, Label
from ulmc.support.types import Source
from ulmc.tables.exclusions import user_columns
from ulmc.tables.features import ColumnSelection, Names
from ulmc.tables.items import ID_COLUMN
from ulmc.tables.notices import counted, logger, progress
from ulmc.tables.table import Table
from ulmc.tables.times import read_times

_MANY_ARMS = 20  # Beside a column of users, more arms than this are probably a catalogue's items.


def fit(
    log: Source,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: str | float | None = None,
    weight: str | None = None,
    out_of: str | None = None,
    success: Success = None,
    default_reward: float | None = None,
    minimize: bool = False,
    slot: str | None = None,
    time: str | None = None,
    since: Bound = None,
    until: Bound = None,
    features: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    text: Names = None,
    items: Source | None = None,
    model: Model | str | None = None,
    half_life: times.HalfLife | None = None,
    policy: PolicySource | None = None,
    seed: int | None = None,
) -> Policy:
    """Return a policy that has learned from a log: a path, a data frame or a service's URL.

    `arm` and `reward` name columns. So does `propensity`, unless it is one number: if the fit needs
    it, each arm's rows are weighted to stand for the whole log. A row with a `weight` of w counts
    as w with that mean reward, and with `out_of` the reward is their total. `success` names the
    words that are a reward of 1, or is True for any filled cell. A row without a reward is skipped,
    unless there is a `default_reward`. With `minimize` the policy chooses the lowest reward.
    `slot` names the column with each row's place on a slate, whose effect is then learned apart.

    The features are the other columns, narrowed by `features` and `ignore`. `categorical` names
    numbers to read as levels, and `text` columns to split into words. `model` is "logistic",
    "poisson", "linear", "revenue", "network" or a model, and is inferred if left out. The policy
    keeps the encoding, and takes contexts as dicts or frames.

    With the column `time`, the policy follows drift up to the log's end. Without it the rows have
    no order. `half_life` is the policy's: if it is a timedelta, `time` only gives each row's age.
    Only the rows from `since` on, and before `until`, are learned.

    The policy is a `ThompsonSampling` or, with `items`, a `SharedThompsonSampling`. That table has
    a row for each item, with its id in a column named as `arm` is.

    With `policy`, a copy of that policy goes on learning. It keeps its model, features and
    half-life, and gains any arm that is new in the log.

    The fit is repeatable. The policy's decisions are so only if it has a `seed`.

    >>> import ulmc
    >>> import pandas as pd
    >>> clicks = [0, 1, 0, 0, 1, 1, 0, 0] * 250
    >>> log = pd.DataFrame({"offer": ["coat", "hat"] * 1000, "click": clicks})
    >>> policy = ulmc.fit(log, arm="offer", reward="click")
    >>> round(policy.expected_rewards()["hat"], 2)
    0.5
    """
    roles = Roles.among(locals())
    minimize = checks.flag("minimize", minimize)
    half_life = None if half_life is None else times.half_life("half_life", half_life)
    # A new policy learns with a fixed seed, and afterwards gets fresh entropy in its place.
    fit_seed = 0 if seed is None else seed

    with open_log(log, roles, needed=["arm", "reward"]) as source:
        learner = None
        if policy is not None:
            learner = _continued(policy, source.has_items, model, half_life, seed)
            model = engine_of(learner).model
        if isinstance(source, ServiceLog):
            learner = learner or refitting.blank_like(source.policy, model, half_life, fit_seed)
            engine_of(learner).configure(minimize=minimize or engine_of(learner).settings.minimize)
            refitting.learn_decisions(learner, source, roles.choice)
        else:
            outcomes = _finished(source.read([learner] if learner else []))
            model = outcomes.model(model)
            if learner is None:
                _suggest_items(outcomes)
                learner = new_policy(outcomes, model, fit_seed)
                learner.half_life = half_life
            engine_of(learner).configure(minimize=minimize or engine_of(learner).settings.minimize)
            _learn(learner, _encoded(outcomes, learner, roles.choice), outcomes)

    if seed is None and policy is None:
        learner.reseed()
    # A fitted policy may make any number of decisions before its next update.
    engine_of(learner).waiting_elsewhere = VERY_MANY
    return learner


def _finished(outcomes: Outcomes) -> Outcomes:
    """Leave out the rows whose rewards may be yet to come, if enough others are left."""
    try:
        outcomes = finished(outcomes)
    except ValueError as error:
        logger.warning(f"warning: every row is taken as finished, although {error}")
    for remark in outcomes.remarks:
        logger.warning(remark)
    return outcomes


def _suggest_items(outcomes: Outcomes) -> None:
    """Point to --items if a log without them looks like a recommender's."""
    if outcomes.items or len(outcomes.arms) <= _MANY_ARMS:
        return
    if users := user_columns(outcomes.table, outcomes.taken):
        logger.warning(
            f"each of the {len(outcomes.arms):,} arms is learned apart. To recommend by what each "
            f"{users[0]!r} likes, give --items: a table with a row for each item, which needs only "
            f"the column {outcomes.names['arm']!r}"
        )


def _continued(
    given: PolicySource,
    has_items: bool,
    model: Model | str | None,
    half_life: times.HalfLife | None,
    seed: int | None,
) -> Policy:
    """Return a copy of the given policy, which keeps its model and its half-life."""
    policy = as_policy(given, has_items)
    its_model = engine_of(policy).model
    if model not in (None, its_model, type(its_model).__name__.lower()):
        raise ValueError(f"the policy's model is {its_model}, and cannot be changed")
    if half_life not in (None, policy.half_life):
        logger.warning(f"the policy keeps its own half-life, {policy.half_life}")
    # One that was loaded from a file needs no copy.
    policy = copy.deepcopy(policy) if policy is given else policy
    if seed is not None:
        policy.reseed(seed)
    return policy


def _encoded(outcomes: Outcomes, policy: Policy, choice: ColumnSelection) -> Log:
    """Give the policy the log's features and arms, and return the rows as it reads them."""
    table, items = outcomes.table, outcomes.items
    seconds = _read_times(table, outcomes.names.get("time"), policy)
    engine = engine_of(policy)
    if engine.context_features.width is None:  # The policy has no features yet.
        engine.adopt(*choose_columns(policy, outcomes, choice))
        if choice.features is None:
            _expect_new_keys(engine.context_features, table)
            if items:
                _expect_new_keys(engine.item_features, items.table)
    elif any(names is not None for names in choice):
        logger.warning("the policy keeps its features, whichever columns are chosen now")
    if items:
        engine.notes[ID_COLUMN] = items.column
    if isinstance(policy, ThompsonSampling):
        _add_arms(policy, outcomes.arms)
    return Log.of(outcomes, policy, seconds)


def _learn(policy: Policy, log: Log, outcomes: Outcomes) -> None:
    """Warn of what could bias the fit, weight the rows if they need it, and teach them."""
    table = outcomes.table
    features = log.inputs.contexts.columns
    for warning in leaks.of_fit(outcomes, features) + outcomes.confounders(features):
        logger.warning(f"warning: {warning}")
    hashes = fingerprints.row_hashes(log)
    if fingerprints.remember(policy, hashes):
        logger.warning(f"the policy has learned rows of {table.name} before: they now count twice")
    # A lower slot's propensity holds only given the slots above it, so it makes no weight.
    propensities = outcomes.propensities if log.slots is None else None
    certain = int(np.sum(propensities == 1))  # This is 0 if `propensities` is None.
    if certain:
        logger.warning(
            f"the propensity is 1 in {counted(certain, 'row')}: nothing shows what other arms "
            "would have earned there"
        )
    log = balanced(log, propensities, policy)
    with progress("Fitting", table.rows) as bar:
        for batch in ordering.batches(log, hashes.whole, policy.half_life):
            log.teach(policy, batch)
            bar.update(len(batch))
    for wild_reward in engine_of(policy).set_aside():
        notices.reward_set_aside([wild_reward])
    logger.info(f"learned from {counted(table.rows, 'row')}")


def _expect_new_keys(features: Features, table: Table) -> None:
    """Let the policy learn keys that the table lacks. The table's unused columns stay ignored."""
    if features.named is not None:
        features.named.learn_other_keys(table.columns)


def _read_times(table: Table, column: str | None, policy: Policy) -> Floats | None:
    duration = policy.half_life if isinstance(policy.half_life, timedelta) else None
    if column is None:
        if duration is not None:
            logger.warning("without --time, every row counts as having happened now")
        return None
    if duration is None and policy.half_life is not None:
        logger.info("the times have no effect beside a --half-life that counts rows")
    return read_times(table, column, duration)


def _add_arms(policy: ThompsonSampling, arms: list[Label]) -> None:
    known = set(policy.arms)
    if new := [label for label in arms if label not in known]:
        logger.warning(f"added {counted(len(new), 'arm')} to the policy: {listing(new)}")
    for label in new:
        policy.add_arm(label)
