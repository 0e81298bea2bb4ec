"""Restoring a saved policy."""

import json
import os
from typing import Any

from ulmc.models import FAMILIES, CustomModel, Model, model_to_json
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.policies.thompson import ThompsonSampling
from ulmc.samplers import SAMPLERS
from ulmc.storage import container


def load(path: str | os.PathLike[str], *, model: CustomModel | None = None) -> Any:
    """Return the ThompsonSampling or SharedThompsonSampling that was saved at `path`.

    A file holds no code, so a policy with a `CustomModel` needs it handed back as `model`.
    """
    with open(os.fspath(path), "rb") as file:
        data = file.read()
    try:
        return unpickle(None, data, model)
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None


# Pickles refer to this function by name, so it must keep its name, module and arguments.
def unpickle(kind: Any, data: bytes, custom: CustomModel | None) -> Any:
    try:
        header, arrays = container.read(data)
        model = _model(header["model"], custom)
        sampler = SAMPLERS[header["sampler"].pop("name")](**header["sampler"])
        settings = header["settings"] | {"sampler": sampler}
        base: Any = SharedThompsonSampling if header["shared"] else ThompsonSampling
        policy = base.__new__(kind or base)
        if header["shared"]:
            del settings["smoothing"]
            base.__init__(policy, model, **settings)
        else:
            features = arrays.pop("arm_features", None)
            if features is not None:
                features = features.reshape(len(header["arms"]), -1)
            base.__init__(policy, header["arms"], model, arm_features=features, **settings)
        return policy._restore(header, arrays)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"its header is malformed ({error!r})") from None


def _model(saved: dict[str, Any], custom: CustomModel | None) -> Model:
    if custom is not None:
        if json.loads(json.dumps(model_to_json(custom))) != saved:
            raise ValueError(f"model= differs from the model that was saved, {saved}")
        return custom
    if saved["name"] == "CustomModel":
        raise ValueError("its CustomModel's functions are not in the file: pass it as model=")
    model: Model = FAMILIES[saved.pop("name")](**saved)
    return model
