"""What a policy can be asked, in terms of its labels. Both kinds of policy answer alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ulmc._core import Policy as Core
from ulmc.support.checks import Floats, Label

# The features and the eligible positions as the core takes them, and each answer's label.
Question: TypeAlias = tuple[Floats, list[int] | None, Sequence[Any]]


class Decision(NamedTuple):
    """An arm, and the probability with which it was drawn."""

    arm: Label
    probability: float


def select(core: Core, question: Question) -> Any:
    features, positions, labels = question
    return labels[core.select(features, positions)]


def decide(core: Core, question: Question) -> Decision:
    index, probability = core.decide(*question[:2])
    return Decision(question[2][index], probability)


def rank(core: Core, question: Question) -> list[Any]:
    return [question[2][index] for index in core.rank(*question[:2])]


def probabilities(core: Core, question: Question) -> dict[Any, float]:
    return dict(zip(question[2], core.probabilities(*question[:2]).tolist(), strict=True))


def expected_rewards(core: Core, question: Question) -> dict[Any, float]:
    return dict(zip(question[2], core.expected_rewards(*question[:2]).tolist(), strict=True))
