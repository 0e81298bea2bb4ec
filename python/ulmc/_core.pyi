"""The types of the compiled module, cpp/bindings/module.cpp."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ulmc.features.rows import Beside, Placement, Rows
from ulmc.policies.answers import Decision
from ulmc.support.checks import Label

_Floats: TypeAlias = NDArray[np.float64]
_Eligible: TypeAlias = Sequence[int] | NDArray[np.int64] | None
_Terms: TypeAlias = _Floats | None  # a row of values over a row of costs
# Numbers, arrays, words and functions by name. None leaves a setting to the core.
_Settings: TypeAlias = dict[str, Any]
# The dense rows, the entries' ids and values, and where each row's entries start.
_Written: TypeAlias = tuple[_Floats, NDArray[np.int64], _Floats, NDArray[np.int64]]

version: str
cores: dict[str, Core]

def moment_levels(value: object, /) -> list[str]: ...
def open_rows(
    count: int, eligible: Any, exclude: Any, checked: Callable[..., int], /
) -> NDArray[np.int64]: ...
def is_array(row: object, length: int | None, /) -> bool: ...
def token_hash(token: str, key_of: Callable[[str], bytes], /) -> int: ...

class Vocabulary:
    def __init__(
        self,
        first: int,
        most: int,
        learned: list[Any],
        keys_of: Callable[[object], tuple[str, ...]],
        checksum: Callable[[str], int],
        /,
    ) -> None: ...
    def knows(self, value: object, /) -> bool: ...
    def fix(self, key: str, place: int, /) -> None: ...
    def add(self, place: int, name: str, key: str | None, /) -> None: ...
    def add_all(self, first: int, saved: list[str | None], /) -> None: ...
    def names(self, first: int, /) -> list[str | None]: ...
    def forget(self, place: int, /) -> None: ...
    def places(self) -> list[int]: ...
    def name(self, place: int, /) -> str | None: ...

class RowReader:
    def __init__(
        self,
        width: int,
        dense_only: bool,
        refuses_unknown: bool,
        keys: dict[Any, tuple[int, ...]],
        fields: dict[str, dict[str, str]],
        convert: Callable[..., object],
        refuse: Callable[..., object],
        token_key: Callable[[str], bytes],
        as_moment: Callable[[object], object],
        /,
    ) -> None: ...
    def set_column(self, number: int, placement: Placement, names: Vocabulary, /) -> None: ...
    def remove_last(self) -> None: ...
    def read_records(
        self, records: list[dict[Any, Any]], learn: bool, numbered: bool, /
    ) -> _Written: ...
    def read_columns(self, columns: dict[Any, Any], count: int, learn: bool, /) -> _Written: ...

class ArmReader:
    def __init__(self, positions: dict[Any, int], tidy: Callable[..., Any], /) -> None: ...
    def read(
        self, eligible: Any, values: Any, costs: Any, minimize: bool, /
    ) -> tuple[list[int], _Floats]: ...

class Cancel:
    def __init__(self) -> None: ...
    def request(self) -> None: ...

class Chain:
    def draw(self, count: int, thinning: int, cancel: Cancel | None, /) -> _Floats: ...
    def gradients(self) -> int: ...
    def step_size(self) -> float: ...

class Policy:
    def configure(self, options: _Settings, /) -> None: ...
    def set_limits(self, limits: list[float | None], usage: _Settings, /) -> None: ...
    def add_arms(self, model: _Settings, count: int, /) -> None: ...
    def remove_arm(self, arm: int, /) -> None: ...
    def update(
        self,
        arm: int,
        reward: float | _Floats,
        reader: RowReader | None,
        context: Rows | Beside | dict[Any, Any],
        weight: float,
        time: float,
        slot: float,
        usage: list[float] | None,
        /,
    ) -> None: ...
    def update_many(
        self,
        arms: NDArray[np.int64],
        rewards: _Floats,
        contexts: Rows | Beside,
        weights: _Floats,
        times: _Floats,
        slots: _Floats | None,
        usages: list[list[float]] | None,
        of_rewards: bool,
        of_usage: bool,
        /,
    ) -> None: ...
    def select(self, features: Rows | Beside, eligible: _Eligible, terms: _Terms, /) -> int: ...
    def select_arm(
        self,
        reader: RowReader | None,
        context: Any,
        arms: ArmReader,
        eligible: Any,
        values: Any,
        costs: Any,
        minimize: bool,
        labels: tuple[Label, ...],
        /,
    ) -> Label: ...
    def decide_arm(
        self,
        reader: RowReader | None,
        context: Any,
        arms: ArmReader,
        eligible: Any,
        values: Any,
        costs: Any,
        minimize: bool,
        labels: tuple[Label, ...],
        floor: float,
        /,
    ) -> Decision: ...
    def select_many(
        self,
        features: Rows | Beside,
        eligible: _Eligible,
        terms: _Terms,
        count: int,
        is_fixed: bool,
        /,
    ) -> list[int]: ...
    def rank(self, features: Rows | Beside, eligible: _Eligible, terms: _Terms, /) -> list[int]: ...
    def decide(
        self, features: Rows | Beside, eligible: _Eligible, terms: _Terms, floor: float, /
    ) -> tuple[int, float]: ...
    def slate(
        self,
        features: Rows | Beside,
        eligible: _Eligible,
        terms: _Terms,
        floor: float,
        slots: int,
        choose: Callable[[_Floats], int] | None,
        /,
    ) -> list[tuple[int, float]]: ...
    def probabilities(
        self,
        features: Rows | Beside,
        eligible: _Eligible,
        terms: _Terms,
        floor: float,
        /,
    ) -> _Floats: ...
    def expected_rewards(
        self, features: Rows | Beside, eligible: _Eligible, terms: _Terms, /
    ) -> _Floats: ...
    def reward_table(self, contexts: Rows, choices: Rows | None, /) -> _Floats: ...
    def probability_table(
        self,
        contexts: Rows,
        choices: Rows | None,
        is_shared: bool,
        eligible: NDArray[np.bool_],
        terms: _Floats | None,
        floor: float,
        /,
    ) -> _Floats: ...
    def spending(self, name: int, /) -> tuple[float, float, float, bool]: ...
    def count_decisions(self, count: int, /) -> None: ...
    def take_over(self, older: Policy, /) -> None: ...
    def has_learned(self) -> bool: ...
    def first_medians(self) -> list[float]: ...
    def has_slots(self) -> bool: ...
    def slot_names(self) -> list[str]: ...
    def withdraw_decision(self) -> None: ...
    def waiting_elsewhere(self) -> float: ...
    def set_waiting_elsewhere(self, count: float, /) -> None: ...
    def set_aside(self) -> list[float]: ...
    def observations(
        self, features: Rows | Beside, eligible: _Eligible, terms: _Terms, /
    ) -> _Floats: ...
    def worth_draws(
        self, features: Rows | Beside, eligible: _Eligible, terms: _Terms, draws: int, /
    ) -> _Floats: ...
    def sparse_names(self) -> _Floats: ...
    def free_forgotten(self) -> _Floats | None: ...
    def reseed(self, seed: int, /) -> None: ...
    def chain(self, arm: int, seed: int | None, cancel: Cancel | None, /) -> Chain: ...
    def save(self, with_rows: bool = True) -> dict[str, _Floats]: ...
    def restore(self, arrays: dict[str, _Floats], /) -> None: ...

class Core:
    def policy(self, settings: _Settings, seed: int, /) -> Policy: ...
    def integrate(self, settings: _Settings, x: _Floats, v: _Floats, seed: int, /) -> None: ...
    def inspect(self, kernel: str, arguments: ArrayLike, /) -> _Floats: ...
