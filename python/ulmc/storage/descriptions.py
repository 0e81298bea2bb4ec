"""Models and samplers as a file's header holds them: a name and arguments, and never code."""

import json
from dataclasses import asdict, fields
from typing import Any

from ulmc.models import FAMILIES, Model
from ulmc.models.base import CODE, spec_of
from ulmc.samplers import SAMPLERS, Sampler


def model_to_json(model: Any) -> dict[str, Any]:
    name = spec_of(model).family
    kept = [item.name for item in fields(FAMILIES[name]) if item.metadata != CODE]
    values = {key: getattr(model, key) for key in kept}
    return {"name": name} | {
        k: model_to_json(v) if isinstance(v, Model) else v for k, v in values.items()
    }


def model_from_json(saved: dict[str, Any], given: Model | None) -> Model:
    """Return the saved model. If there is a `given` one, it has to match, and is returned."""
    if given is not None:
        # The round trip turns tuples into lists, as saving did.
        if json.loads(json.dumps(model_to_json(given))) != saved:
            raise ValueError(f"model= differs from the model that was saved, {saved}")
        return given
    kind = FAMILIES[saved["name"]]
    if holds_code(saved):
        raise ValueError(f"its {kind.__name__}'s functions are not in the file: pass it as model=")
    values = {key: value for key, value in saved.items() if key != "name"}
    return kind(
        **{k: model_from_json(v, None) if isinstance(v, dict) else v for k, v in values.items()}
    )


def holds_code(saved: dict[str, Any]) -> bool:
    """Return whether a saved model needs functions, which the file does not have."""
    return any(item.metadata == CODE for item in fields(FAMILIES[saved["name"]]))


def sampler_to_json(sampler: Sampler) -> dict[str, Any]:
    name = next(name for name, kind in SAMPLERS.items() if isinstance(sampler, kind))
    return {"name": name} | asdict(sampler)


def sampler_from_json(saved: dict[str, Any]) -> Sampler:
    sampler: Sampler = SAMPLERS[saved.pop("name")](**saved)
    return sampler
