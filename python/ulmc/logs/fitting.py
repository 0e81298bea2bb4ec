"""Learning a policy from a log."""

import copy
from typing import Any

from ulmc.features.encoding import listing
from ulmc.logs import fingerprints
from ulmc.logs.log import Contexts, Log, PolicySource, as_policy, encoding_of
from ulmc.policies.tabular import Tabular
from ulmc.policies.thompson import ThompsonSampling
from ulmc.support.checks import distinct
from ulmc.tables.features import Names, choose_features
from ulmc.tables.notices import chunks, counted, logger
from ulmc.tables.rewards import FAMILIES, read_propensities, read_rewards
from ulmc.tables.table import Source, read_table


def fit(
    log: Source,
    *,
    arm: str,
    reward: str,
    propensity: str | None = None,
    features: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    model: Any = None,
    policy: PolicySource | None = None,
    seed: int | None = 0,
) -> ThompsonSampling:
    """Return a policy that has learned from a log, given as a path or a data frame.

    `arm`, `reward` and `propensity` name columns; the propensities are checked but not needed.
    The features are the other columns, narrowed by `features` and `ignore`, and `categorical`
    names numbers to one-hot encode. `model` is "logistic", "poisson", "linear" or a model, and is
    inferred if left out. The policy keeps the encoding, and takes contexts as dicts or frames.

    With `policy`, a copy of that policy goes on learning. It keeps its model, features and random
    stream, and gains any arm that is new in the log.
    """
    roles = [arm, reward] if propensity is None else [arm, reward, propensity]
    learner = None if policy is None else as_policy(policy)
    if learner is not None:
        own = Tabular(learner).model
        if model not in (None, own) and FAMILIES.get(model) is not type(own):
            raise ValueError(f"the policy's model is {own}, and cannot be changed")
        model = own
        learner = copy.deepcopy(learner) if isinstance(policy, ThompsonSampling) else learner

    table = read_table(log, roles)
    roles = table.find(*roles)
    arms = table.labels(roles[0], learner.arms if learner else ())
    rewards, model = read_rewards(table, roles[1], model)
    if propensity is not None:
        read_propensities(table, roles[2])

    learner = learner or ThompsonSampling(distinct(arms), model, seed=seed)
    view = Tabular(learner)
    if view.encoding is None and view.width is None:
        view.adopt(choose_features(table, roles, features, ignore, categorical))
    elif (features, ignore, categorical) != (None, None, None):
        logger.warning("the policy keeps its features, whichever columns are chosen now")
    rows = Log(table, arms, rewards, Contexts(table, encoding_of(learner, table, roles)))
    known = set(learner.arms)
    if new := [label for label in distinct(arms) if label not in known]:
        logger.warning(f"added {counted(len(new), 'arm')} to the policy: {listing(new)}")
    for label in new:
        learner.add_arm(label)

    hashes = fingerprints.row_hashes(rows)
    if fingerprints.has_learned(learner, hashes):
        logger.warning(f"the policy has learned rows of {table.name} before: they now count twice")
    for chunk in chunks(table.rows, "Fitting"):
        rows.teach(learner, chunk)
    fingerprints.remember(learner, hashes)
    logger.info(f"learned from {counted(table.rows, 'row')}")
    return learner
