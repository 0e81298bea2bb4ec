"""The options that the commands for a service share."""

import argparse
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ulmc.cli.table_options import numbers_by_name

DEFAULT_URL = "sqlite:///ulmc.db"

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def add_url(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "url", nargs="?", default=DEFAULT_URL, metavar="URL", help=f"(default: {DEFAULT_URL})"
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Add the settings of a service and of its policy. One that is left out is not in `args`."""
    group = parser.add_argument_group("settings", 'The word "none" unsets one.')

    def add(name: str, read: Callable[[str], object], metavar: str, description: str) -> None:
        def read_or_none(text: str) -> object:
            return None if text.lower() == "none" else read(text)

        read_or_none.__name__ = metavar.lower()  # for argparse's message
        group.add_argument(
            name, type=read_or_none, default=argparse.SUPPRESS, metavar=metavar, help=description
        )

    add("--items", str, "FILE", "a shared policy's catalogue: a table with an id for each item")
    add("--wait", amount_or_duration, "SECONDS", "for a reward; also as 30m or 2d (at first: 600)")
    add(
        "--default-reward",
        float,
        "NUMBER",
        "of a decision without one (at first: 0, unless it minimises)",
    )
    add("--rewards", str, "last|sum", "which of a decision's rewards count (at first: last)")
    add("--floor", float, "SHARE", "the share of probability that is spread evenly")
    group.add_argument(
        "--control",
        default=argparse.SUPPRESS,
        metavar="ARM",
        help='the arm that the others are compared with; if one is named none, "" unsets it',
    )
    add("--holdout", float, "SHARE", "the share of decisions that get the control")
    add("--keep", amount_or_duration, "AGE", "of learned decisions, as in 90d (at first: for ever)")
    add("--durable", _yes_or_no, "yes|no", "whether an answer waits for the disk (at first: yes)")
    add("--half-life", amount_or_duration, "AGE", "halves a row's weight: 7d, or a row count")
    add("--max-history", int, "ROWS", "the rows that are kept for an arm")
    add("--temperature", float, "NUMBER", "scales the variance of each draw")
    add("--explore", float, "CHANCE", "of a whole draw; 1 is textbook Thompson sampling")
    add("--drift", _yes_or_no, "yes|no", "whether to follow changes in the rates")
    group.add_argument(
        "--limits",
        nargs="+",
        action="extend",
        default=argparse.SUPPRESS,
        metavar="NAME=NUMBER",
        help="the most that a decision may use on average; replaces all the earlier limits",
    )


def given_settings(args: argparse.Namespace, arms: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings that were given: first the service's, and then the policy's."""
    from ulmc.serving.settings import POLICY_NAMES, SERVICE_NAMES

    service_settings = {name: getattr(args, name) for name in SERVICE_NAMES if name in args}
    policy_settings = {name: getattr(args, name) for name in POLICY_NAMES if name in args}
    if (control := service_settings.get("control")) is not None:
        is_unset = control.lower() in ("none", "") and control not in arms
        service_settings["control"] = None if is_unset else label_of(control, arms)
    if pairs := policy_settings.get("limits"):
        is_unset = [pair.lower() for pair in pairs] == ["none"]
        policy_settings["limits"] = None if is_unset else numbers_by_name("limits", pairs)
    return service_settings, policy_settings


def label_of(text: str, arms: Any = ()) -> Any:
    """Return the arm that is written as `text`, or else a new label.

    A new label is an integer if the text is a plain whole number and no arm is a string.
    """
    by_text = {str(arm): arm for arm in arms}
    if text in by_text:
        return by_text[text]
    is_whole = text.removeprefix("-").isdecimal() and str(int(text)) == text
    return int(text) if is_whole and not any(isinstance(arm, str) for arm in arms) else text


def amount_or_duration(text: str) -> float | timedelta:
    try:
        unit = _UNITS.get(text[-1:])
        return timedelta(**{unit: float(text[:-1])}) if unit else float(text)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a number nor a duration such as 90s, 30m, 36h, 7d or 2w"
        ) from None


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("yes", "no", "true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither yes nor no")
    return text.lower() in ("yes", "true")
