"""The one Thompson policy behind both public classes: settings, the core, features and saving."""

import io
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from ulmc import _core
from ulmc.features.encoding import Encoding
from ulmc.models.base import Model, Spec, spec_of
from ulmc.policies import forks
from ulmc.policies.answers import Decision as Decision  # pickles name it here
from ulmc.policies.answers import Question
from ulmc.policies.settings import Setting, Settings
from ulmc.posterior.cores import make_core
from ulmc.posterior.draws import Posterior, check_draws, collect
from ulmc.samplers import ULMC, Exact, Laplace, Sampler, resolve_sampler, sampler_settings
from ulmc.storage import container, descriptions
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.files import atomic_write
from ulmc.support.locks import make_lock

FLOAT64 = np.dtype(np.float64)
_SCALARS = (float, bool, np.bool_, np.integer, np.floating)

T = TypeVar("T")
Answer = Callable[[_core.Policy, Question, Any], T]


class Layout(NamedTuple):
    """A core, and the features that it takes. The first row seen fixes all three."""

    core: Any
    width: int
    encoding: Encoding | None


class ThompsonBase:
    """Calls work on a `Layout` and store it only once they succeed, so that neither a refused call
    nor a look fixes the number of features.
    """

    _SHARED: ClassVar[bool]
    # A subclass may assign a setting before it calls __init__, which then replaces these.
    _settings, _lock, _layout = Settings(), make_lock(), Layout(None, 0, None)
    _sampler: Sampler = ULMC()
    explore = Setting[float | None]()
    half_life = Setting[float | None]()
    max_history = Setting[int | None]()

    def __init__(self, model: Model, sampler: Sampler | None, settings: Settings) -> None:
        self._model, self._spec = model, spec_of(model)
        self._sampler = resolve_sampler(sampler, self._spec)
        self._blank = self._spec.blank_context
        self._lock = make_lock()
        self._layout = Layout(None, 0, None)
        self._notes: dict[str, Any] = {}
        self._settings = settings
        self._change()
        forks.watch(self, settings.seed is None)

    @property
    def sampler(self) -> Sampler:
        return self._sampler

    def reseed(self, seed: int | None = None) -> None:
        """Start a new random stream, from the system's entropy unless there is a `seed`."""
        with self._lock:
            self._settings = replace(self._settings, seed=(fresh := checks.seed(seed)))
            if self._layout.core is not None:
                self._layout.core.reseed(fresh)
            forks.watch(self, seed is None)

    def _change(self, **changes: Any) -> None:
        with self._lock:
            settings = replace(self._settings, **changes).checked()
            if settings.smoothing and isinstance(self._sampler, Exact | Laplace):
                raise ValueError(f"smoothing=True needs a Langevin sampler, not {self._sampler}")
            self._settings = settings
            if self._layout.core is not None:
                self._layout.core.configure(self._options(self._layout.width))

    def _question(
        self, asked: Any, eligible: Any, values: Any, costs: Any
    ) -> tuple[Layout, Question]:
        raise NotImplementedError

    def _questions(
        self, batch: Any, eligible: Any, values: Any, costs: Any
    ) -> tuple[Layout, list[Question]]:
        """Return a question for each item of the batch, or refuse them all."""
        raise NotImplementedError

    def _ask(
        self,
        answer: Answer[T],
        option: Any,
        asked: Any,
        eligible: Any,
        values: Any,
        costs: Any,
        look: bool = False,
    ) -> T:
        with self._lock:
            layout, question = self._question(asked, eligible, values, costs)
            result = answer(layout.core, question, option)
            if not look:
                self._layout = layout
            return result

    def _ask_each(
        self, answer: Answer[T], option: Any, batch: Any, eligible: Any, values: Any, costs: Any
    ) -> list[T]:
        with self._lock:
            layout, questions = self._questions(batch, eligible, values, costs)
            results = [answer(layout.core, question, option) for question in questions]
            if results:
                self._layout = layout
            return results

    def _options(self, width: int) -> dict[str, Any]:
        """Return the core's settings that do not depend on the model."""
        shape = {"shared": self._SHARED, "features": width or len(self._blank)}
        options = vars(self._settings) | sampler_settings(self._sampler) | shape | {"seed": None}
        if self._settings.smoothing and self._settings.explore is None:
            options["explore"] = 1
        return options

    def _models(self) -> Any:
        return self._model

    def _runs(self) -> list[tuple[Spec, int]]:
        """Return the posteriors' models, each with how many in a row have it."""
        return [(self._spec, 1)]

    def _layout_for(self, width: int, encoding: Encoding | None = None) -> Layout:
        layout = self._layout
        encoding = layout.encoding or encoding
        if layout.core is None and (encoding is None or encoding.width == width):
            features, seed = width or len(self._blank), self._settings.seed or 0
            core = make_core(self._runs(), features, seed, self._options(width))
            return Layout(core, width, encoding)
        wanted = layout.width if encoding is None else encoding.width
        if width != wanted:
            given = f"{width} were given" if width else "no context was given"
            raise ValueError(f"this policy takes {wanted} features, but {given}")
        return layout

    def _encoding_for(self, names: Any) -> Encoding:
        if self._layout.encoding is not None:
            return self._layout.encoding
        if self._layout.core is not None and len(names) > 0:
            raise ValueError(
                "this policy's first features had no names, so it cannot match any by name: "
                "pass a list or an array"
            )
        return Encoding.numeric(names)

    def _row(self, features: Any, name: str) -> tuple[Layout, Floats]:
        """Return one row of features: a sequence, a mapping, or a data frame's row."""
        encoding = None
        if type(features) is np.ndarray and features.dtype is FLOAT64:
            row = features
        elif hasattr(features, "columns"):
            layout, rows = self._rows(features, name)
            if len(rows) != 1:
                raise ValueError(f"{name} must be one row, not {len(rows)}")
            return layout, rows[0]
        elif isinstance(features, Mapping) or (
            hasattr(features, "keys") and self._are_names(features.keys())
        ):
            encoding = self._encoding_for(features.keys())
            row = encoding.row(features)
        else:
            row = checks.floats(name, features)
        if row.ndim != 1:
            raise ValueError(f"{name} must be one row of features, not of shape {row.shape}")
        layout = self._layout
        if layout.core is None or len(row) != layout.width:
            layout = self._layout_for(len(row), encoding)
        return layout, row

    def _are_names(self, labels: Any) -> bool:
        """Return whether a frame's labels name features, and do not just count them from 0."""
        return self._layout.encoding is not None or list(labels) != list(range(len(labels)))

    def _rows(self, features: Any, name: str) -> tuple[Layout, Floats]:
        """Return rows of features: an array, a data frame, or a sequence of rows."""
        encoding = None
        if hasattr(features, "columns") and self._are_names(features.columns):
            encoding = self._encoding_for(features.columns)
        elif isinstance(features, list | tuple) and features and hasattr(features[0], "keys"):
            encoding = self._encoding_for(features[0].keys())
        rows = checks.floats(name, features) if encoding is None else encoding.rows(features)
        if rows.shape == (0,):
            rows = rows.reshape(0, self._known_width())
        if rows.ndim != 2:
            raise ValueError(f"{name} must have shape (rows, features), not {rows.shape}")
        return self._layout_for(rows.shape[1], encoding), rows

    def _known_width(self) -> int:
        layout = self._layout
        if layout.encoding is not None:
            return layout.encoding.width
        if layout.core is not None:
            return layout.width
        return max((size for spec, _ in self._runs() for size in spec.lengths.values()), default=0)

    def _reward(self, reward: Any) -> float | Floats:
        if isinstance(reward, _SCALARS) or (type(reward) is int and abs(reward) < 2**1000):
            return float(reward)
        if reward is None:
            raise TypeError("the reward must be a number, not None")
        values = checks.floats("the reward", reward)
        if values.ndim > self._spec.vector_rewards:
            raise ValueError(f"the reward has shape {values.shape}, which this model cannot take")
        return values

    def _posterior(self, position: int, draws: int) -> Posterior:
        layout = self._layout_for(self._known_width())
        named = layout.encoding.feature_names if layout.encoding else ()
        names = self._spec.names(layout.width or len(self._blank), named)
        draws = check_draws(draws, 1, len(names))
        chain = layout.core.chain(position, None, None)
        return collect(lambda *run: chain.draw(*run, None), draws, 1, names)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole policy to `path`, atomically. `ulmc.load` restores it."""
        state = self._state()
        with atomic_write(path) as file:
            container.write(file, *state)

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        container.write(file, *self._state())
        return self._unpickle, (file.getvalue(), self._models() if self._spec.holds_code else None)

    # Pickles name this method.
    @classmethod
    def _unpickle(cls, data: bytes, model: Any) -> Self:
        policy = object.__new__(cls)
        policy._restore(*container.read(data), model)
        return policy

    def _state(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        with self._lock:
            core, width, encoding = self._layout
            header = {
                "written_by": _core.version,
                "shared": self._SHARED,
                "model": descriptions.model_to_json(self._model),
                "sampler": descriptions.sampler_to_json(self._sampler),
                "settings": asdict(self._settings),
                "features": None if core is None else width,
                "encoding": None if encoding is None else encoding.to_json(),
                "notes": self._notes,
                "unseeded": forks.is_watched(self),
            }
            return header, {} if core is None else core.save()

    def _restore(self, header: dict[str, Any], arrays: dict[str, Floats], model: Any) -> None:
        model = descriptions.model_from_json(header["model"], model)
        sampler = descriptions.sampler_from_json(header["sampler"])
        ThompsonBase.__init__(self, model, sampler, Settings(**header["settings"]))
        self._notes = header["notes"]
        forks.watch(self, header["unseeded"])
        if header["encoding"] is not None:
            self._layout = Layout(None, 0, Encoding.from_json(header["encoding"]))
        if header["features"] is not None:
            self._layout = self._layout_for(checks.count("features", header["features"], low=0))
            self._layout.core.restore(arrays)
