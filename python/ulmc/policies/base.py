"""What both Thompson policies share: settings, the compiled core, features by name, and saving."""

import io
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ulmc.features.encoding import Encoding
from ulmc.models import CustomModel, GaussianLocation, Model, model_to_json
from ulmc.posterior.cores import make_core
from ulmc.posterior.draws import Posterior, check_draws, collect, default_names
from ulmc.samplers import Exact, Laplace, Sampler, resolve_sampler, sampler_to_json
from ulmc.storage import container
from ulmc.support import checks
from ulmc.support.backend import VERSION
from ulmc.support.checks import Floats, Label
from ulmc.support.files import atomic_write
from ulmc.support.locks import make_lock

_FLOAT64 = np.dtype(np.float64)
_SCALARS = (float, bool, np.bool_, np.integer, np.floating)


class Decision(NamedTuple):
    """An arm, and the probability with which it was drawn."""

    arm: Label
    probability: float


@dataclass(frozen=True)
class Settings:
    temperature: float | None
    explore: float | None
    smoothing: bool
    half_life: float | None
    max_history: int | None
    seed: int | None

    def checked(self) -> "Settings":
        def optional(check: Any, name: str, **limits: float) -> Any:
            value = getattr(self, name)
            return None if value is None else check(name, value, **limits)

        smoothing = checks.flag("smoothing", self.smoothing)
        explore = optional(checks.number, "explore", low=0, high=1)
        return Settings(
            optional(checks.positive, "temperature"),
            1.0 if smoothing and explore is None else explore,
            smoothing,
            optional(checks.number, "half_life", low=0.1, high=1e15),
            optional(checks.count, "max_history"),
            checks.seed(self.seed),
        )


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

    def __init__(self, model: Model, sampler: Sampler | None, settings: Settings) -> None:
        self._sampler = resolve_sampler(sampler, model)
        self._model = model
        self._settings = settings.checked()
        if self._settings.smoothing and isinstance(self._sampler, Exact | Laplace):
            raise ValueError(f"smoothing=True needs a Langevin sampler, not {self._sampler}")
        self._lock = make_lock()
        self._layout = Layout(None, 0, None)
        self._notes: dict[str, Any] = {}

    @property
    def model(self) -> Model:
        return self._model

    @property
    def _encoding(self) -> Encoding | None:
        return self._layout.encoding

    @_encoding.setter
    def _encoding(self, encoding: Encoding | None) -> None:
        self._layout = self._layout._replace(encoding=encoding)

    def _posteriors(self) -> int:
        return 1

    def _layout_for(self, width: int, encoding: Encoding | None = None, **options: Any) -> Layout:
        layout = self._layout
        encoding = layout.encoding or encoding
        if layout.core is None and (encoding is None or encoding.width == width):
            # A location has at least one coordinate, which a plain bandit's pulls pay.
            features = width or int(isinstance(self._model, GaussianLocation))
            arguments = self._model, self._sampler, features, self._posteriors(), self._SHARED
            return Layout(
                make_core(*arguments, **asdict(self._settings) | options), width, encoding
            )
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
        if type(features) is np.ndarray and features.dtype is _FLOAT64:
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
        return self._encoding is not None or list(labels) != list(range(len(labels)))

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
        return layout.width if layout.core is not None else self._model._width() or 0

    def _reward(self, reward: Any) -> float | Floats:
        if isinstance(reward, _SCALARS) or (type(reward) is int and abs(reward) < 2**1000):
            return float(reward)
        if reward is None:
            raise TypeError("the reward must be a number, not None")
        values = checks.floats("the reward", reward)
        if values.ndim > isinstance(self._model, GaussianLocation):
            raise ValueError(f"the reward has shape {values.shape}, which this model cannot take")
        return values

    def _posterior(self, position: int, draws: int) -> Posterior:
        layout = self._layout_for(self._known_width())
        features = layout.width or int(isinstance(self._model, GaussianLocation))
        named = layout.encoding.feature_names if layout.encoding else ()
        names = self._model._names(named or default_names(features))
        draws = check_draws(draws, 1, len(names))
        walker = layout.core.walker(position)
        return collect(lambda *run: walker.draw(*run, None)[None], draws, 1, names)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole policy to `path`, atomically. `ulmc.load` restores it."""
        state = self._state()
        with atomic_write(path) as file:
            container.write(file, *state)

    def __reduce__(self) -> tuple[Any, ...]:
        from ulmc.policies.loading import unpickle

        file = io.BytesIO()
        container.write(file, *self._state())
        custom = self._model if isinstance(self._model, CustomModel) else None
        return unpickle, (type(self), file.getvalue(), custom)

    def _state(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        with self._lock:
            core, width, encoding = self._layout
            header = {
                "written_by": VERSION,
                "shared": self._SHARED,
                "model": model_to_json(self._model),
                "sampler": sampler_to_json(self._sampler),
                "settings": asdict(self._settings),
                "features": None if core is None else width,
                "encoding": None if encoding is None else encoding.to_json(),
                "notes": self._notes,
            }
            return header, {} if core is None else core.save()

    def _restore(self, header: dict[str, Any], arrays: dict[str, Floats]) -> Self:
        self._notes = header["notes"]
        if header["encoding"] is not None:
            self._encoding = Encoding.from_json(header["encoding"])
        if header["features"] is not None:
            self._layout = self._layout_for(checks.count("features", header["features"], low=0))
            self._layout.core.restore(arrays)
        return self
