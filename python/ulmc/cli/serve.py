"""Serve decisions over HTTP, and learn from their rewards.

A new database starts from --arms, --items or --policy. An existing one keeps its policy, its items
and its settings: change those with `ulmc configure`. To listen on any address but loopback, set
ULMC_TOKEN.
"""

import argparse
from contextlib import closing
from importlib.util import find_spec
from typing import Any

from ulmc.cli.service_options import add_settings, add_url, given_settings, label_of
from ulmc.cli.table_options import MODELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_url(parser)
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--arms", nargs="+", metavar="ARM", help="what to choose among")
    start.add_argument("--policy", metavar="FILE", help="a saved policy to start from")
    add("--model", type=str.lower, choices=MODELS, help="for --arms or --items (default: logistic)")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    add("--workers", type=int, default=1, metavar="COUNT", help="processes that answer")
    add("--every", type=float, default=5.0, metavar="SECONDS", help="between learning (default: 5)")
    add_settings(parser)


def main(args: argparse.Namespace) -> None:
    if not all(map(find_spec, ("fastapi", "uvicorn", "httptools", "prometheus_client"))):
        raise ImportError('a server needs FastAPI: install ulmc with the extra "service"')
    from ulmc.serving import server
    from ulmc.support import checks

    checks.count("--workers", args.workers, high=1024)
    checks.count("--port", args.port, low=0, high=65535)
    checks.number("--every", checks.positive("--every", args.every), high=1e9)
    with server.listen(args.host, args.port) as listener, _open(args) as service:
        host, port = listener.getsockname()[:2]
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

        def announce() -> None:
            print(f"Serving on {address}", flush=True)

        server.serve(args.url, service, listener, args.workers, args.every, announce)


def _open(args: argparse.Namespace) -> Any:
    """Open the service, or create it. An existing one warns of the flags that differ from it."""
    from ulmc.policies.loading import load
    from ulmc.policies.shared import SharedThompsonSampling
    from ulmc.policies.thompson import ThompsonSampling
    from ulmc.serving import migration
    from ulmc.serving.database import Database
    from ulmc.serving.service import Service
    from ulmc.serving.settings import described, in_seconds, warn_of_differences

    if args.policy and args.model:
        raise ValueError("--policy has its own model, so it takes no --model")
    items = getattr(args, "items", None)
    if args.arms and items is not None:
        raise ValueError("give either --arms or --items to choose among, not both")
    with closing(Database(args.url)) as database:
        if database.is_in_memory:
            raise ValueError("a server's processes cannot share a database in memory: name a file")
        exists = migration.has_service(database)
    policy = load(args.policy) if args.policy else None
    if not exists:
        model = _model(args.model or "logistic")
        if args.arms:
            policy = ThompsonSampling(_labels(args.arms), model)
        elif policy is None and items is not None:
            policy = SharedThompsonSampling(model)
        elif policy is None:
            raise ValueError(
                f"{database} has no policy yet: start it with --arms, --items or --policy"
            )
        service_settings, policy_settings = given_settings(args, getattr(policy, "arms", ()))
        for name, value in policy_settings.items():
            setattr(policy, name, value)
        return Service(args.url, policy, items=items, **service_settings)

    service = Service(args.url, policy, items=items)
    stored = described(service.policy) | service.settings
    service_settings, policy_settings = given_settings(args, stored["arms"] or ())
    service_settings = in_seconds(service_settings)
    if args.arms and {*args.arms} != {*map(str, stored["arms"] or ())}:
        service_settings["arms"] = args.arms
    if args.model:
        service_settings["model"] = _model(args.model)
    warn_of_differences(service_settings | policy_settings, stored)
    return service


def _labels(texts: list[str]) -> list[Any]:
    """Arms are integers if all of them are plain whole numbers, as in a table."""
    labels = [label_of(text) for text in texts]
    return labels if all(isinstance(label, int) for label in labels) else texts


def _model(name: str) -> Any:
    from ulmc import models

    if name == "network":
        return models.Network(models.Logistic())
    return getattr(models, name.title())()
