"""Reading a grid, refusing its mistakes, and expanding it into jobs."""

import json
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from inspect import Parameter, signature
from itertools import product
from pathlib import Path
from typing import Any

from ulmc.experiments import imports, problems, registry
from ulmc.experiments.jobs import Job, Settings, build_problem
from ulmc.experiments.sources import file_digest, source_digest
from ulmc.simulation import regret
from ulmc.support import checks

Grid = str | os.PathLike[str] | Mapping[str, Any]

_TOP_KEYS = ("rounds", "seeds", "checkpoints", "environments", "policies")
# An axis is a list of values to sweep over. These keys take a list as one value, so for them only
# a list of lists is an axis.
_LIST_KEYS = ("means", "features", "ignore", "categorical")
_RESULT_COLUMNS = ("environment", "policy", "round", "regret", "error", "version")


def expand(grid: Grid) -> list[tuple[Settings, Job]]:
    """Return each run of a TOML file, or a dict like it: its columns in the table, and its job."""
    if isinstance(grid, Mapping):
        with _errors_at("the grid"):
            return _expand(json.loads(json.dumps(dict(grid), default=_as_toml_value)), Path())
    with _errors_at(os.fspath(grid)):
        return _expand(tomllib.loads(Path(grid).read_text("utf-8-sig")), Path(grid).parent)


def _expand(grid: Settings, folder: Path) -> list[tuple[Settings, Job]]:
    _refuse_unknown("key", grid, _TOP_KEYS)
    rounds = checks.count("rounds", grid.get("rounds", 2000))
    seeds, points = grid.get("seeds", 20), grid.get("checkpoints", 20)
    if not isinstance(seeds, list):
        seeds = range(checks.count("seeds", seeds, high=10**6))
    if not isinstance(points, list):
        points = regret.checkpoints(rounds, checks.count("checkpoints", points, high=10**6))
    seeds = [checks.count("a seed", seed, low=0) for seed in _axis("seeds", list(seeds))]
    points = sorted({rounds, *(checks.count("a checkpoint", at, high=rounds) for at in points)})
    environments = list(_variants(grid, "environments", problems.KINDS))
    policies = list(_variants(grid, "policies", registry.KINDS))
    folders = tuple(dict.fromkeys([os.path.abspath(folder), os.getcwd()]))
    policy_sources = [_sources(f"[policies.{name}]", policy, folders) for name, policy in policies]
    # These keys' columns get the prefix "environment_" or "policy_".
    ambiguous = (_keys(environments) & _keys(policies)).union(_RESULT_COLUMNS)

    runs = []
    build_errors: dict[int, list[ValueError]] = {index: [] for index in range(len(policies))}
    for name, as_written in environments:
        environment, digest = dict(as_written), None
        environment_sources = _sources(f"[environments.{name}]", as_written, folders)
        with _errors_at(f"[environments.{name}]"):
            if "file" in as_written:
                file = Path(as_written["file"]).expanduser()
                environment["file"] = os.path.abspath(folder / file)
                digest = file_digest(environment["file"])
            problem = build_problem(environment, digest, seeds[0])
        for index, (policy_name, policy) in enumerate(policies):
            try:
                with _errors_at(f"[policies.{policy_name}]"):
                    registry.build(problem, 0, **policy)
            except ValueError as error:
                build_errors[index].append(error)
            columns = _columns("environment", name, as_written, ambiguous)
            columns |= _columns("policy", policy_name, policy, ambiguous)
            sources = environment_sources | policy_sources[index]
            job = partial(Job, environment, digest, policy, sources=sources, folders=folders)
            runs += [(columns, job(seed, points)) for seed in seeds]
    # A policy that cannot be built for any environment is a mistake in the grid. If it suits some
    # environments, only its other runs fail.
    for errors in build_errors.values():
        if len(errors) == len(environments):
            raise errors[0]
    return runs


def _variants(grid: Settings, section: str, kinds: Iterable[str]) -> Iterator[tuple[str, Settings]]:
    """Yield each table of a section once for every combination of its lists."""
    tables = grid.get(section)
    if not isinstance(tables, dict) or not tables:
        raise ValueError(f"at least one table [{section}.NAME] is needed")
    for name, table in tables.items():
        with _errors_at(f"[{section}.{name}]"):
            if not isinstance(table, dict):
                raise ValueError(f"must be a table of settings, not {table!r}")
            table = {"kind": name} | table
            for values in product(*(_axis(key, value) for key, value in table.items())):
                settings = dict(zip(table, values, strict=True))
                kind = settings["kind"]
                if imports.is_path(kind):
                    if "seed" in settings:
                        raise ValueError("seed cannot be set here: the grid's seeds give it")
                    yield name, settings
                    continue
                _refuse_unknown("kind", [kind], [*kinds, imports.FORM])
                if section == "policies":
                    _refuse_unknown("key", settings, ["kind", *registry.keys(kind)])
                    yield name, settings
                else:
                    yield name, _with_defaults(settings)


def _sources(place: str, settings: Settings, folders: tuple[str, ...]) -> dict[str, str]:
    """Return the digest of each import path in a table."""
    paths = [settings[key] for key in ("kind", "model") if imports.is_path(settings.get(key))]
    with _errors_at(place):
        imports.look_in(folders, paths)
        return {path: source_digest(path) for path in paths}


def _with_defaults(environment: Settings) -> Settings:
    """Return an environment's settings with the defaults filled in, and None values dropped."""
    _seed, *parameters = signature(problems.KINDS[environment["kind"]]).parameters.values()
    settings = {"kind": None} | {parameter.name: parameter.default for parameter in parameters}
    _refuse_unknown("key", environment, settings)
    settings |= environment
    if missing := [key for key, value in settings.items() if value is Parameter.empty]:
        raise ValueError(f"the key {missing[0]!r} is missing")
    return {key: value for key, value in settings.items() if value is not None}


def _axis(key: str, value: Any) -> list[Any]:
    """Return the values to sweep over for one setting."""
    if not isinstance(value, list):
        return [value]
    if key in _LIST_KEYS and not any(isinstance(item, list) for item in value):
        return [value]
    if not value:
        raise ValueError(f"{key} is an empty list")
    if len(set(map(repr, value))) < len(value):
        raise ValueError(f"{key} lists a value twice")
    return value


def _keys(variants: list[tuple[str, Settings]]) -> set[str]:
    return {key for _, settings in variants for key in settings}


def _columns(role: str, name: str, settings: Settings, ambiguous: set[str]) -> Settings:
    columns = {role: name}
    for key, value in settings.items():
        nested = key in _LIST_KEYS or isinstance(value, list | dict)
        cell = json.dumps(value, default=str) if nested else value
        columns[f"{role}_{key}" if key in ambiguous else key] = cell
    return columns


def _refuse_unknown(what: str, found: Iterable[Any], known: Iterable[str]) -> None:
    known = list(known)
    for word in found:
        if word not in known:
            close = get_close_matches(str(word), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
            raise ValueError(f"unknown {what} {word!r}; {hint}")


def _as_toml_value(value: Any) -> Any:
    """Return a path, a range or a NumPy value as TOML would hold it."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike | range):
        return list(value) if isinstance(value, range) else os.fspath(value)
    raise TypeError(f"a setting must be a number, a string or a list, not {value!r}")


@contextmanager
def _errors_at(place: str) -> Iterator[None]:
    """Put `place` before the message of a TypeError or a ValueError, and raise a ValueError."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from None
