// Counts, or counts over an exposure:  ℓ = e^η - y η.
#pragma once

#include "ulmc/models/glm/families/likelihood.hpp"

namespace ulmc {

struct Poisson final : Likelihood {
  void loss(Column eta, Column y, Output out) const override {
    // Beyond `kLargestEta`, e^η continues along its tangent, which agrees with `slope`.
    out = rate(eta) * (1 + (eta - kLargestEta).max(0.0)) - y * eta;
  }
  void slope(Column eta, Column y, Output out) const override { out = rate(eta) - y; }
  void curvature(Column eta, Column, Output out) const override { out = rate(eta); }
  void mean_rewards(Output eta) const override { eta = eta.min(kLargestEta).exp(); }
  double baseline_eta(const RewardSummary& r) const override {
    // The pseudo-count of a half keeps the logarithm finite.
    return std::log((r.weight * r.mean + 0.5) / (r.weight > 0 ? r.weight : 0.5));
  }
  void check_reward(double y) const override {
    if (y < 0) fail("a Poisson reward is a count and cannot be negative, not ", y);
  }
  double widest_dispersion(const RewardSummary& r) const override {
    return r.mean > 0 ? std::max(1.0, r.variance / r.mean) : 1;
  }

 private:
  // Above the log of every allowed count (`kLargest`), and low enough that sums of rates stay
  // finite.
  static constexpr double kLargestEta = 120;
  static constexpr auto rate = [](const Column& eta) {
    return eta.min(kLargestEta).max(-kLargestEta).exp();
  };
};

}  // namespace ulmc
