"""Tables as the data of bandit problems."""

import pandas as pd

from ulmc.features.encoding import Encoding
from ulmc.features.planning import Capacity
from ulmc.features.rows import dense_part
from ulmc.support.checks import Floats, Label, distinct
from ulmc.support.types import Source
from ulmc.tables.features import Choice, Names, announce, choose_features
from ulmc.tables.labels import read_labels
from ulmc.tables.raw import RawRows
from ulmc.tables.reading import read_table
from ulmc.tables.rewards import rewarded


def labelled_table(
    source: Source,
    label: str,
    *,
    features: Names = None,
    ignore: Names = None,
    categorical: Names = None,
) -> tuple[Floats, list[Label]]:
    """Return each row's class, and its features: all dense, as the baselines take no others."""
    choice = Choice(features, ignore, categorical)
    table = read_table(source, [label, *choice.spelled])
    (label,) = table.find(label)
    labels = read_labels(table, label)
    columns = choose_features(table, [label], choice, closed=True)
    announce("features", columns)
    encoding = Encoding.planned(columns, Capacity("a comparison of policies"), strict=False)
    return dense_part(RawRows(table, encoding).encoded(slice(None), encoding)), labels.tolist()


def recorded_rewards(source: Source, arm: str, reward: str) -> dict[Label, Floats]:
    """Return each arm's rewards."""
    table = read_table(source, [arm, reward])
    arm, reward = table.find(arm, reward)
    table, rewards = rewarded(table, reward)
    arms = read_labels(table, arm)
    groups = pd.Series(rewards).groupby(arms, sort=False)
    return {label: groups.get_group(label).to_numpy() for label in distinct(arms)}
