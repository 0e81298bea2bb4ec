"""Learning a policy from a log."""

import copy
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from ulmc.features.inputs import Features
from ulmc.features.spelling import listing
from ulmc.logs import diagnostics, fingerprints, ordering, served
from ulmc.logs.balancing import balanced
from ulmc.logs.description import Bound, Description, Success
from ulmc.logs.log import (
    ID_COLUMN,
    Inputs,
    Log,
    PolicySource,
    as_policy,
    choose_columns,
    names_of,
    new_policy,
    read_arms,
    read_items,
)
from ulmc.logs.outcomes import read_outcomes
from ulmc.logs.refitting import fit_service
from ulmc.models import Model
from ulmc.policies.base import VERY_MANY
from ulmc.policies.loading import Policy
from ulmc.policies.thompson import ThompsonSampling
from ulmc.support import checks, notices, times
from ulmc.support.checks import Floats, Label, distinct
from ulmc.support.types import Source
from ulmc.tables.features import ColumnSelection, Names
from ulmc.tables.notices import counted, logger, progress
from ulmc.tables.table import Table
from ulmc.tables.times import read_times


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
    minimize = checks.flag("minimize", minimize)
    half_life = None if half_life is None else times.half_life("half_life", half_life)
    learner = None if policy is None else as_policy(policy, items)
    if learner is not None:
        policy_model = learner._model
        if model not in (None, policy_model) and model != type(policy_model).__name__.lower():
            raise ValueError(f"the policy's model is {policy_model}, and cannot be changed")
        model = policy_model
        if half_life not in (None, learner.half_life):
            logger.warning(f"the policy keeps its own half-life, {learner.half_life}")
        # The caller's policy is copied. One that was loaded from a file needs no copy.
        learner = copy.deepcopy(learner) if learner is policy else learner
        if seed is not None:
            learner.reseed(seed)
    # A new policy learns with a fixed seed, and afterwards gets fresh entropy in its place.
    fit_seed = 0 if seed is None else seed
    is_seed_lent = seed is None and learner is None

    choice = ColumnSelection(features, ignore, categorical, text)
    roles: dict[str, Any] = {
        "propensity": propensity,
        "weight": weight,
        "out_of": out_of,
        "success": success,
        "default_reward": default_reward,
        "time": time,
        "slot": slot,
    }
    if served.is_url(log):
        served.warn_of_unused(arm=arm, reward=reward, **roles)
        settings = {"model": model, "half_life": half_life, "minimize": minimize}
        learner = fit_service(log, (since, until), choice, learner, settings | {"seed": fit_seed})
        return _ready_to_decide(learner, is_seed_lent)
    if arm is None or reward is None:
        raise ValueError("name the log's columns with --arm and --reward")
    described = Description(arm, reward, since=since, until=until, **roles)
    outcomes = read_outcomes(log, described, names_of(learner) + choice.verbatim_columns)
    table = outcomes.table
    taken = outcomes.taken
    rewards = outcomes.rewards
    model = outcomes.model(model)
    catalogue = read_items(items, learner, arm)
    arms = read_arms(table, outcomes.names["arm"], learner, catalogue)
    if learner is None:
        learner = new_policy(distinct(arms), catalogue, model, fit_seed)
        learner.half_life = half_life
    seconds = _read_times(table, outcomes.names.get("time"), learner)
    if learner._context_features.width is None:  # The policy has no features yet.
        learner._adopt(*choose_columns(learner, table, taken, catalogue, choice))
        if features is None:
            _expect_new_keys(learner._context_features, table)
            if catalogue:
                _expect_new_keys(learner._item_features, catalogue.table)
    elif any(names is not None for names in choice):
        logger.warning("the policy keeps its features, whichever columns are chosen now")
    if minimize:
        learner._change(minimize=True)
    inputs = Inputs.of(learner, table, taken, catalogue, learning=True)
    confounders = diagnostics.of_comparison(outcomes, inputs, pd.factorize(arms)[0])
    for warning in diagnostics.of_fit(outcomes, inputs) + confounders:
        logger.warning(f"warning: {warning}")
    rows = Log(
        np.arange(table.rows), arms, rewards, inputs, outcomes.counts, seconds, outcomes.slots
    )
    if catalogue:
        learner._notes[ID_COLUMN] = catalogue.column
    if isinstance(learner, ThompsonSampling):
        _add_arms(learner, distinct(arms))

    hashes = fingerprints.row_hashes(rows)
    if fingerprints.remember(learner, hashes):
        logger.warning(f"the policy has learned rows of {table.name} before: they now count twice")
    # A lower slot's propensity holds only given the slots above it, so it makes no weight.
    propensities = outcomes.propensities if slot is None else None
    certain = int(np.sum(propensities == 1))  # This is 0 if `propensities` is None.
    if certain:
        logger.warning(
            f"the propensity is 1 in {counted(certain, 'row')}: nothing shows what other arms "
            "would have earned there"
        )
    rows = balanced(rows, propensities, learner)
    with progress("Fitting", table.rows) as bar:
        for batch in ordering.batches(rows, hashes.whole, learner.half_life):
            rows.teach(learner, batch)
            bar.update(len(batch))
    for wild_reward in learner._layout.core.set_aside():
        notices.reward_set_aside([wild_reward])
    logger.info(f"learned from {counted(table.rows, 'row')}")
    return _ready_to_decide(learner, is_seed_lent)


def _ready_to_decide(policy: Policy, is_seed_lent: bool) -> Policy:
    """A fitted policy may make any number of decisions before its next update."""
    if is_seed_lent:
        policy.reseed()
    policy._waiting_elsewhere = VERY_MANY
    return policy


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
