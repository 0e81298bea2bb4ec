"""The survey's cases in Python: policies, samplers, simulations and logs."""

import copy
import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

import ulmc
from survey_inputs import FEATURES, ROLES, Case, Inputs

BATCH = 500  # the rows of a call that decides for many
ROUNDS = 1000  # of a simulation


def _draws(choices: int, count: int = 256) -> tuple[str, Callable[[], object]]:
    """Return the yardstick of a choice: how often each wins, among normal draws."""
    rng = np.random.default_rng(0)
    name = f"NumPy's winners of {count:,} draws"
    return name, lambda: np.bincount(rng.normal(size=(count, choices)).argmax(axis=1))


def _least_squares(X: np.ndarray) -> tuple[str, Callable[[], object]]:
    return "NumPy's least squares", partial(np.linalg.lstsq, X, X.sum(axis=1))


def _each(call: Callable[..., object], *columns: object) -> Callable[[], object]:
    return lambda: list(map(call, *columns))


def policies(inputs: Inputs) -> Iterator[Case]:
    policy = ulmc.load(inputs.policy_file)
    contexts = inputs.contexts[:BATCH]
    context = contexts[0]
    arm = inputs.labels[0]
    few = _draws(inputs.arms, 16)
    many = _draws(inputs.arms)
    yield Case("select", partial(policy.select, context), *few)
    yield Case("decide", partial(policy.decide, context), *few)
    yield Case("rank", partial(policy.rank, context), *few)
    yield Case("slate of 3", partial(policy.slate, context, k=3), *few)
    yield Case("expected_rewards", partial(policy.expected_rewards, context), *few)
    yield Case("probabilities", partial(policy.probabilities, context), *many)
    yield Case("summary", partial(policy.summary, context), *_draws(inputs.arms, 16_384))
    yield Case("posterior", partial(policy.posterior, arm), *_least_squares(inputs.array))
    for one, batch in [(policy.select, policy.select_many), (policy.decide, policy.decide_many)]:
        loop = f"a loop of {one.__name__}"
        yield Case(batch.__name__, partial(batch, contexts), loop, _each(one, contexts))
    yield Case("update", partial(policy.update, arm, 0, context), *few)

    columns = inputs.log["offer"][:BATCH].tolist(), inputs.log["bought"][:BATCH].tolist(), contexts
    loop = _each(policy.update, *columns)
    yield Case("update_many", partial(policy.update_many, *columns), "a loop of update", loop)

    def add_and_remove() -> None:
        policy.add_arm("new")
        policy.remove_arm("new")

    yield Case("add_arm and remove_arm", add_and_remove, *few)
    yield Case("reseed", partial(policy.reseed, 0), "NumPy's default_rng", np.random.default_rng)
    new = partial(ulmc.ThompsonSampling, inputs.labels, ulmc.Logistic())
    yield Case("ThompsonSampling", new, "NumPy's default_rng", np.random.default_rng)
    limited = new(limits={"cost": 1})
    limited.update(arm, 1, usage={"cost": 1})
    table = partial(pd.DataFrame, {"limit": [1.0], "mean": [1.0], "price": [0.0]})
    yield Case("spending", limited.spending, "a data frame", table)


def shared(inputs: Inputs) -> Iterator[Case]:
    policy = ulmc.load(inputs.shared_file)
    items = inputs.items
    catalogue = policy.catalogue(items)
    context = inputs.contexts[0]
    few = _draws(len(items), 16)
    frame = "a data frame of the items", partial(pd.DataFrame, items)
    yield Case("catalogue", partial(policy.catalogue, items), *frame)
    yield Case("decide among dicts", partial(policy.decide, items, context=context), *frame)
    for call in policy.select, policy.decide, policy.rank, policy.expected_rewards:
        yield Case(call.__name__, partial(call, catalogue, context=context), *few)
    yield Case("slate of 10", partial(policy.slate, catalogue, context=context, k=10), *few)
    for call, count in (policy.probabilities, 256), (policy.summary, 2048):
        asking = partial(call, catalogue, context=context)
        yield Case(call.__name__, asking, *_draws(len(items), count))
    contexts = inputs.contexts[:20]
    for one, batch in [(policy.select, policy.select_many), (policy.decide, policy.decide_many)]:
        loop = _each(lambda context, one=one: one(catalogue, context=context), contexts)
        asking = partial(batch, [catalogue] * len(contexts), contexts=contexts)
        yield Case(batch.__name__, asking, f"a loop of {one.__name__}", loop)
    update = partial(policy.update, reward=0, context=context)
    yield Case("update", partial(update, items[0]), *_draws(1, 16))
    shown = items[:20]
    teaching = partial(policy.update_many, shown, [0] * 20, contexts=[context] * 20)
    yield Case("update_many", teaching, "a loop of update", _each(update, shown))


def files(inputs: Inputs) -> Iterator[Case]:
    for kind, path in ("arms", inputs.policy_file), ("shared", inputs.shared_file):
        policy = ulmc.load(path)
        array = np.zeros(path.stat().st_size // 8)
        archive = inputs.folder / "array.npz"
        writing = "np.savez of as many bytes", partial(np.savez, archive, array)
        reading = "np.load of as many bytes", lambda archive=archive: np.load(archive)["arr_0"]
        yield Case(f"save, {kind}", partial(policy.save, inputs.folder / "copy.ulmc"), *writing)
        yield Case(f"load, {kind}", partial(ulmc.load, path), *reading)
        yield Case(f"pickle, {kind}", partial(pickle.dumps, policy), *writing)
        yield Case(f"deepcopy, {kind}", partial(copy.deepcopy, policy), *reading)


def sampling(inputs: Inputs) -> Iterator[Case]:
    X = inputs.array
    y = inputs.log["bought"][: len(X)].to_numpy()
    models = ulmc.Logistic(), ulmc.Poisson(), ulmc.Linear(), ulmc.Revenue()
    for model in models:
        drawing = partial(ulmc.sample, model, X, y, seed=0)
        yield Case(f"sample, {type(model).__name__}", drawing, *_least_squares(X))
    posterior = ulmc.sample(ulmc.Linear(), X, y, seed=0)
    quantiles = partial(np.quantile, posterior.draws, [0.05, 0.95], axis=(0, 1))
    yield Case("Posterior.summary", posterior.summary, "NumPy's quantiles", quantiles)
    posterior.to_arviz()  # The first call imports ArviZ.
    yield Case("Posterior.to_arviz", posterior.to_arviz, "NumPy's quantiles", quantiles)
    start = X[:100]
    normals = partial(np.random.default_rng(0).normal, size=(100, 2, *start.shape))
    for name, target in ("Quadratic", ulmc.Quadratic(1.0)), ("a function", np.tanh):
        stepping = partial(ulmc.integrate, target, start, start, step_size=0.1, steps=100)
        yield Case(f"integrate, {name}", stepping, "NumPy's normals", normals)


def _play(new_policy: Callable[[], ulmc.Policy], environment: ulmc.Environment) -> None:
    """Play as `simulate` does, but with no checks and no record."""
    policy = new_policy()
    positions = {arm: position for position, arm in enumerate(environment.arms)}
    for context, pull in itertools.islice(environment.rounds(np.random.default_rng(0)), ROUNDS):
        arm = policy.select(context)
        policy.update(arm, pull(positions[arm])[1], context)


def _simulate(new_policy: Callable[[], ulmc.Policy], environment: ulmc.Environment) -> None:
    ulmc.simulate(environment, new_policy(), ROUNDS, seed=0)


def simulations(inputs: Inputs) -> Iterator[Case]:
    arms = inputs.arms
    slopes = inputs.array[:arms] / inputs.width
    log = inputs.log
    environments = [
        ulmc.BernoulliBandit(np.linspace(0.1, 0.2, arms)),
        ulmc.GaussianBandit(slopes, slopes),
        ulmc.RecordedBandit(dict(list(log.groupby("offer")["bought"]))),
        ulmc.LabelledBandit(inputs.array, log["offer"][: len(inputs.array)]),
        ulmc.PoissonBandit(slopes),
        ulmc.LinearBandit(slopes),
        ulmc.LogisticBandit(slopes),
    ]
    for environment in environments:
        new = partial(ulmc.ThompsonSampling, environment.arms, ulmc.Linear(), seed=0)
        running = partial(_simulate, new, environment)
        bare = "a bare loop", partial(_play, new, environment)
        yield Case(f"simulate, {type(environment).__name__}", running, *bare)

    # These all play the last environment.
    others = {kind.__name__: partial(kind, arms) for kind in (ulmc.UCB, ulmc.EpsilonGreedy)}
    others["Uniform"] = partial(ulmc.Uniform, arms)
    # A shared policy has features for each arm, which is too many at the large size.
    if arms * inputs.width < 100:
        others["a shared policy"] = partial(ulmc.SharedThompsonSampling, ulmc.Linear())
    for name, other in others.items():
        yield Case(f"simulate, {name}", partial(_simulate, other, environment), *bare)

    frame = log[FEATURES]
    replaying = partial(ulmc.ReplayBandit, log["offer"], log["bought"], frame)
    yield Case("ReplayBandit", replaying, "pandas' to_dict", partial(frame.to_dict, "records"))


def experiments(inputs: Inputs) -> Iterator[Case]:
    environment = ulmc.BernoulliBandit(np.linspace(0.1, 0.2, inputs.arms))
    new = partial(ulmc.ThompsonSampling, inputs.arms, ulmc.Logistic(), seed=0)
    seeds = inputs.arms
    runs = "simulate for each seed", _each(_simulate, [new] * seeds, [environment] * seeds)
    sizes = {"rounds": ROUNDS, "seeds": seeds}
    running = partial(ulmc.run, policies=["ulmc"], model="logistic", **sizes)
    yield Case("run", partial(running, environment=environment), *runs)
    yield Case("run, recorded", partial(running, inputs.csv, arm="offer", reward="bought"), *runs)
    means = np.linspace(0.1, 0.2, inputs.arms).tolist()
    grid = sizes | {"environments": {"bernoulli": {"means": means}}, "policies": {"ulmc": {}}}

    def sweep() -> None:
        with tempfile.TemporaryDirectory() as folder:
            ulmc.sweep(grid, folder, workers=1)

    yield Case("sweep", sweep, *runs)


def formats(inputs: Inputs) -> Iterator[Case]:
    log = inputs.log
    lines = {"orient": "records", "lines": True}
    nested = log[list(ROLES.values())].assign(visitor=inputs.contexts)
    european = {"sep": ";", "decimal": ","}
    kinds = {
        "plain.csv": (partial(log.to_csv, index=False), pd.read_csv),
        "zipped.csv.gz": (partial(log.to_csv, index=False), pd.read_csv),
        "commas.csv": (
            partial(log.to_csv, index=False, **european),
            partial(pd.read_csv, **european),
        ),
        "log.parquet": (log.to_parquet, pd.read_parquet),
        "flat.jsonl": (partial(log.to_json, **lines), partial(pd.read_json, **lines)),
        "nested.jsonl": (partial(nested.to_json, **lines), partial(pd.read_json, **lines)),
        "tenth.xlsx": (
            partial(log[::10].to_excel, index=False),
            partial(pd.read_excel, engine="calamine"),
        ),
    }
    for name, (write, read) in kinds.items():
        path = inputs.folder / name
        write(path)
        fitting = partial(ulmc.fit, path, **ROLES)
        yield Case(f"fit, {name}", fitting, "pandas reads it", partial(read, path))


def logs(inputs: Inputs) -> Iterator[Case]:
    path = inputs.folder / "rich.csv"
    inputs.rich_log.to_csv(path, index=False)
    reading = "read_csv", partial(pd.read_csv, path)
    fit = partial(ulmc.fit, path, **ROLES)
    yield Case("fit, with times", partial(fit, time="at", features=FEATURES), *reading)
    yield Case("fit, a date", partial(fit, features=["at"]), *reading)
    yield Case("fit, ids", partial(fit, features=["visitor"], categorical=["visitor"]), *reading)
    yield Case("fit, text", partial(fit, features=["query"], text=["query"]), *reading)

    reading = "read_csv", partial(pd.read_csv, inputs.csv)
    fit = partial(ulmc.fit, inputs.csv, **ROLES)
    yield Case("fit, a data frame", partial(ulmc.fit, inputs.log, **ROLES), *reading)
    yield Case("fit, continued", partial(fit, policy=inputs.policy_file), *reading)
    yield Case("evaluate", partial(ulmc.evaluate, inputs.csv, **ROLES), *reading)
    yield Case("report", partial(ulmc.report, inputs.csv, **ROLES), *reading)

    items = pd.DataFrame(inputs.items)
    item_path = inputs.folder / "item_log.csv"
    inputs.item_log.to_csv(item_path, index=False)
    fitting = partial(ulmc.fit, item_path, arm="id", reward="bought", items=items)
    yield Case("fit, items", fitting, "read_csv", partial(pd.read_csv, item_path))

    contexts = inputs.log[FEATURES][: inputs.rows // 20]
    policy = ulmc.load(inputs.policy_file)
    deciding = partial(ulmc.decide, inputs.policy_file)
    batch = "decide_many", partial(policy.decide_many, contexts)
    yield Case("decide", partial(deciding, contexts), *batch)
    yield Case("decide, slates of 3", partial(deciding, contexts, k=3), *batch)
    offered = contexts.assign(offers="|".join(inputs.labels[1:]))
    yield Case("decide, eligible", partial(deciding, offered, eligible="offers"), *batch)
    policy = ulmc.load(inputs.shared_file)
    contexts = contexts[:200]
    catalogues = [policy.catalogue(items)] * len(contexts)
    batch = "decide_many", partial(policy.decide_many, catalogues, contexts=contexts)
    deciding = partial(ulmc.decide, inputs.shared_file, contexts, items=items)
    yield Case("decide, items", deciding, *batch)
