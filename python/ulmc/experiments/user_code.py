"""Making a user's own policy, model or environment from a class, a factory or an instance."""

from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from typing import Any, cast

from ulmc import models
from ulmc.environments import Environment
from ulmc.experiments import imports
from ulmc.models.base import spec_of
from ulmc.simulation import Policy
from ulmc.support import checks
from ulmc.tables.rewards import FAMILIES


def policy(
    path: str,
    arms: Any,
    model: models.Model,
    seed: int,
    settings: dict[str, Any],
    options: dict[str, Any],
) -> Policy:
    """Return a fresh policy from the class or factory at `path`.

    It gets those of the problem's `options` that its signature names. It gets `model` if `settings`
    has a model, or if its own `model` parameter has no default.
    """
    maker = imports.find(path)
    if _is_policy(maker):
        raise ValueError(f"{path!r} is one policy, but each run needs a new one: name its class")
    model_parameter = _parameters(maker).get("model")
    if "model" in settings or (model_parameter and model_parameter.default is Parameter.empty):
        settings = settings | {"model": model}
    named = {key: value for key, value in options.items() if key in _parameters(maker)}
    keywords = named | settings | _seed_for(maker, seed)
    return cast(Policy, _make(path, "a policy", maker, checks.labels(arms), **keywords))


def environment(source: Any, seed: int, settings: dict[str, Any]) -> Environment:
    """Return an environment. `source` is an instance, a class, a factory or an import path."""
    found = imports.find(source) if isinstance(source, str) else source
    if not _is_environment(found):
        found = _make(source, "an environment", found, **settings, **_seed_for(found, seed))
    elif settings:
        raise ValueError(f"{source!r} is ready made, so it takes no {next(iter(settings))!r}")
    with imports.reported(f"{source!r} has bad arms"):
        checks.labels(found.arms)
    return cast(Environment, found)


def model(source: Any, usual: Callable[[], Any]) -> models.Model:
    """Return a model. `source` is a family's name, or any of the forms that `environment` takes.

    `usual` makes the problem's default model, which is also the family of a "network".
    """
    if source is None:
        return cast(models.Model, usual())
    if isinstance(source, str) and not imports.is_path(source):
        checks.choice("model", source.lower(), [*FAMILIES, "network", imports.FORM])
        if source.lower() == "network":
            if spec_of(family := usual()).vector_rewards:
                raise ValueError(
                    "a network needs a table or --environment, whose rewards are numbers"
                )
            return models.Network(family)
        source = FAMILIES[source.lower()]
    found = imports.find(source) if isinstance(source, str) else source
    if not _is_model(found):
        found = _make(source, "a model", found)
    return cast(models.Model, found)


def _make(source: Any, sort: str, maker: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call `maker` if it is callable, and check that the result is of the right sort."""
    is_valid, requirement = _SORTS[sort]
    made = maker
    if callable(maker):
        with imports.reported(f"cannot make {sort} from {source!r}"):
            made = maker(*arguments, **keywords)
    if not is_valid(made):
        raise ValueError(f"{source!r} gives {made!r:.60}, but {sort} needs {requirement}")
    return made


def _is_policy(found: Any) -> bool:
    return _is_instance_with(found, "select", "update")


def _is_environment(found: Any) -> bool:
    return _is_instance_with(found, "arms", "rounds") and callable(found.rounds)


def _is_model(found: Any) -> bool:
    return isinstance(found, models.Model)


def _is_instance_with(found: Any, *members: str) -> bool:
    return not isinstance(found, type) and all(hasattr(found, member) for member in members)


# For each sort of object: its test, and what an error message says that it needs.
_SORTS = {
    "a policy": (_is_policy, "select and update"),
    "an environment": (_is_environment, "arms and rounds"),
    "a model": (_is_model, "to be one of ulmc's, such as ulmc.Logistic()"),
}


def _seed_for(maker: Any, seed: int) -> dict[str, int]:
    parameters = _parameters(maker)
    takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
    return {"seed": seed} if takes_any or "seed" in parameters else {}


def _parameters(maker: Any) -> Mapping[str, Parameter]:
    # A Protocol's subclass inherits an __init__ whose signature shows **kwargs, but takes none.
    if maker.__init__ in (Policy.__init__, Environment.__init__):
        return {}
    try:
        return signature(maker).parameters
    except (TypeError, ValueError):
        return {}
