"""What a policy can be asked, in terms of its labels. Both kinds of policy answer alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ulmc._core import Policy as Core
from ulmc.features.rows import Rows
from ulmc.support import checks
from ulmc.support.checks import Floats, Label

FLOOR = 0.001

# As the core takes them: the features, the eligible positions, and a row of values over a row of
# costs. Then the label of each entry of an answer.
Question: TypeAlias = tuple[Rows, list[int] | None, Floats | None, Sequence[Any]]


class Decision(NamedTuple):
    """An arm, and the probability with which it was drawn.

    >>> import ulmc
    >>> ulmc.ThompsonSampling(["hat"], ulmc.Logistic()).decide()
    Decision(arm='hat', probability=1.0)
    """

    arm: Label
    probability: float


def checked_floor(floor: Any) -> float:
    return FLOOR if floor is None else checks.number("floor", floor, low=0, high=1)


def select(core: Core, question: Question, _: None) -> Any:
    features, positions, terms, labels = question
    return labels[core.select(features, positions, terms)]


def decide(core: Core, question: Question, floor: float) -> Decision:
    features, positions, terms, labels = question
    index, probability = core.decide(features, positions, terms, floor)
    return Decision._make((labels[index], probability))


def rank(core: Core, question: Question, k: int | None) -> list[Any]:
    return [question[3][index] for index in core.rank(*question[:3])[:k]]


def probabilities(core: Core, question: Question, floor: float) -> dict[Any, float]:
    return dict(zip(question[3], core.probabilities(*question[:3], floor).tolist(), strict=True))


def expected_rewards(core: Core, question: Question, _: None) -> dict[Any, float]:
    return dict(zip(question[3], core.expected_rewards(*question[:3]).tolist(), strict=True))


def slate(core: Core, question: Question, options: tuple[int, float]) -> list[Decision]:
    """Decide `k` times, each among the choices that are left."""
    (features, positions, terms, labels), (k, floor) = question, options
    if k > len(labels):
        raise ValueError(f"k is {k}, but there are only {len(labels)} eligible choices")
    labels, positions, decisions = list(labels), list(positions or range(len(labels))), []
    for _ in range(k):
        index, probability = core.decide(features, positions, terms, floor)
        decisions.append(Decision(labels.pop(index), probability))
        del positions[index]
        if features.ndim == 2 and len(decisions) < k:
            features = features[np.arange(len(features)) != index]
        terms = None if terms is None else np.delete(terms, index, axis=1)
    return decisions
