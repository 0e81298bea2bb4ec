"""Tables as the data of bandit problems."""

import pandas as pd

from ulmc.support.checks import Floats, Label, distinct
from ulmc.tables.features import Names, choose_features, feature_frame
from ulmc.tables.rewards import reward_values
from ulmc.tables.table import Source, read_table


def labelled_table(
    source: Source,
    label: str,
    *,
    features: Names = None,
    ignore: Names = None,
    categorical: Names = None,
) -> tuple[Floats, list[Label]]:
    """Return each row's encoded features, and its class."""
    table = read_table(source, [label])
    (label,) = table.find(label)
    labels = table.labels(label)
    encoding = choose_features(table, [label], features, ignore, categorical)
    return encoding.rows(feature_frame(table, encoding)), labels.tolist()


def recorded_rewards(source: Source, arm: str, reward: str) -> dict[Label, Floats]:
    """Return each arm's rewards."""
    table = read_table(source, [arm, reward])
    arm, reward = table.find(arm, reward)
    arms = table.labels(arm)
    groups = pd.Series(reward_values(table, reward)).groupby(arms, sort=False)
    return {label: groups.get_group(label).to_numpy() for label in distinct(arms)}
