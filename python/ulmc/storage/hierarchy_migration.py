"""Migrates format 2 to format 3, which adds the hierarchical prior.

The arms keep their posteriors, so expected rewards do not change. The hierarchy starts from the
arms' priors, and the next update learns it from their fits.
"""

import re
from typing import Any

import numpy as np

from ulmc.support.checks import Floats

_DROPPED = re.compile(
    r"exploration\..*|pooled\.(spreads|wild|features|rewards)\..*|pooled\.noise"
    r"|pooled\.scales\.(weight|reward_sum)|sparse\.raw|sparse\.fields\.\d+\.(gain|information)"
)
_GAIN = 2.25  # the variance of a sparse coefficient whose field had a gain of 1


def from_2(header: dict[str, Any], arrays: dict[str, Floats]) -> dict[str, Floats]:
    added: dict[str, Any] = {}
    if "pooled.origin" in arrays:
        # A network names its regression's model as its family. A shared policy has one posterior.
        model = header["model"].get("family", header["model"])
        arms = [f"arms.{arm}." for arm in range(len(header.get("arms", [0])))]
        added |= _scales(arrays, model["intercept"])
        added |= _rewards(arrays, arms, model["name"])
        added |= _hierarchy(arrays | added, arms, model["intercept"])
        added |= _residuals(arrays, arms, model["name"])
        added |= _sparse(arrays, len(arms))
    kept = {name: values for name, values in arrays.items() if not _DROPPED.fullmatch(name)}
    return kept | {name: np.array(values, float, ndmin=1) for name, values in added.items()}


def _scales(arrays: dict[str, Floats], centred: bool) -> dict[str, Any]:
    """Estimate the features' scales roughly, for an arm that is added before the next update."""
    sample = arrays["pooled.scales.sample.values"].reshape(-1, len(arrays["pooled.scales.range"]))
    centre = np.median(sample, axis=0) if centred and len(sample) else np.zeros(sample.shape[1])
    deviations = np.abs(sample - centre)
    scale = deviations.sum(axis=0) / np.maximum(1, np.count_nonzero(deviations, axis=0))
    scale = np.where(scale > 1e-50, scale, 1)
    return {
        "pooled.scales.centre": centre,
        "pooled.scales.scale": scale,
        "pooled.scales.energy": ((deviations / scale) ** 2).sum(axis=0) / max(1, len(sample)),
        "pooled.scales.reach": np.zeros_like(scale),
    }


def _rewards(arrays: dict[str, Floats], arms: list[str], family: str) -> dict[str, Any]:
    """Return the pooled rewards' moments, the base value of η, its unit and the dispersion."""
    weight = arrays["pooled.scales.weight"][0]
    total = arrays["pooled.scales.reward_sum"][0]
    mean = total / weight if weight > 0 else 0.0
    unit = arrays["pooled.unit"][0] if family == "Linear" else 1.0
    squares = sum(arrays[f"{arm}data.reward_squares"][0] for arm in arms) - total * mean
    level = mean if family == "Linear" else 0.0
    if family == "Logistic":
        level = np.log((total + 0.5) / (max(0, weight - total) + 0.5))
    if family == "Poisson":
        level = np.log((total + 0.5) / (weight or 0.5))
    return {
        "pooled.rewards.weight": weight,
        "pooled.rewards.mean": mean,
        "pooled.rewards.squares": weight * unit**2 if family == "Linear" else max(0, squares),
        "pooled.level": level,
        "pooled.unit": unit,
        "pooled.dispersion": unit**2,
    }


def _hierarchy(arrays: dict[str, Any], arms: list[str], intercept: bool) -> dict[str, Any]:
    """Return the hierarchy's starting state. The slopes' variance comes from the arms' priors."""
    slopes = slice(int(intercept), len(arrays["pooled.origin"]))
    scale, energy = (arrays[f"pooled.scales.{name}"][slopes] for name in ("scale", "energy"))
    precisions = np.array([arrays[f"{arm}data.prior.precision"][slopes] for arm in arms])
    variances = (scale / arrays["pooled.unit"]) ** 2 / precisions
    arm_variance = np.median(variances) * max(1, energy.sum()) if variances.size else 1
    return {f"{arm}unusual": 0.1 for arm in arms} | {
        "pooled.hierarchy.shared": np.zeros_like(arrays["pooled.origin"]),
        "pooled.hierarchy.level_variance": 1,
        "pooled.hierarchy.own_variance": np.clip(arm_variance, 1e-4, 1e4),
        "pooled.hierarchy.shared_variance": 1,
        "pooled.hierarchy.scales": np.ones_like(scale),
        "pooled.next_adaptation": 0,
    }


def _residuals(arrays: dict[str, Floats], arms: list[str], family: str) -> dict[str, Any]:
    """Rebuild Pearson's statistic, which format 2 lacks, from each arm's dispersion."""
    added: dict[str, Any] = {"pooled.residuals.squares": 0, "pooled.residuals.freedom": 0}
    for arm in arms:
        count = arrays[f"{arm}data.count"][0]
        squares = arrays[f"{arm}data.noise"][0] * count
        added[f"{arm}dispersion"] = arrays[f"{arm}data.noise"]
        added["pooled.residuals.squares"] += squares
        added["pooled.residuals.freedom"] += count
        if family != "Poisson" or squares == 0:
            continue
        added[f"{arm}fit.total.pearson"] = squares
        stored = arrays[f"{arm}fit.sites.values"].size / 2  # A row's site is two numbers.
        if f"{arm}data.folded.linear" in arrays and stored < count:
            added[f"{arm}data.folded.pearson"] = squares * (1 - stored / count)
    return added


def _sparse(arrays: dict[str, Floats], arms: int) -> dict[str, Any]:
    if "sparse.seen" not in arrays:
        return {}
    added: dict[str, Any] = {f"sparse.arms.{arm}.raw": arrays["sparse.raw"] for arm in range(arms)}
    for name, gain in arrays.items():
        if found := re.fullmatch(r"(sparse\.fields\.\d+\.)gain", name):
            added[f"{found[1]}own.variance"] = _GAIN * gain
            added[f"{found[1]}own.information"] = arrays[f"{found[1]}information"]
            # The arms shared no sparse slope. A tiny variance, unlike zero, lets them learn one.
            added[f"{found[1]}shared.variance"] = 1e-14
            added[f"{found[1]}shared.information"] = 0
    return added
