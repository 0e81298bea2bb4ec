// Clicks, or click rates:  ℓ = log(1 + e^η) - y η.
#pragma once

#include "ulmc/models/glm/families/likelihood.hpp"

namespace ulmc {

struct Logistic final : Likelihood {
  void loss(Column eta, Column y, Output out) const override {
    // log(1 + e^η) = max(η, 0) + log(1 + e^-|η|), which cannot overflow.
    out = eta.max(0.0) + (1 + (-eta.abs()).max(-kLargestEta).exp()).log() - y * eta;
  }
  void slope(Column eta, Column y, Output out) const override {
    out = (1 + (-eta).min(kLargestEta).max(-kLargestEta).exp()).inverse() - y;
  }
  void curvature(Column eta, Column, Output out) const override {
    out = (-eta.abs()).max(-kLargestEta).exp();
    out /= (1 + out).square();
  }
  void expand(Column eta, Column y, Output losses, Output slopes,
              Output curvatures) const override {
    // `curvatures` first holds e^-|η|, the odds of the rarer outcome.
    curvatures = (-eta.abs()).max(-kLargestEta).exp();
    losses = eta.max(0.0) + (1 + curvatures).log() - y * eta;
    for (Index i = 0; i < eta.size(); ++i) {
      std::tie(slopes[i], curvatures[i]) = derivatives(eta[i], y[i], curvatures[i]);
    }
  }
  std::pair<double, double> derivatives_at(double eta, double y) const override {
    return derivatives(eta, y, std::exp(std::max(-std::abs(eta), -kLargestEta)));
  }
  // Only a rate strictly between 0 and 1 can show overdispersion. A 0 or a 1 with a weight may
  // stand for that many equal rows, so it is left out.
  double pearson(double slope, double curvature, double y) const override {
    return y > 0 && y < 1 ? square(slope) / curvature : 0;
  }
  // A double holds e^700.
  void mean_rewards(Output eta) const override { eta = (1 + (-eta).min(700.0).exp()).inverse(); }
  double baseline_eta(const RewardSummary& r) const override {
    // The log odds, with half a click and half a miss added to keep them finite.
    return std::log((r.weight * r.mean + 0.5) / (r.weight * std::max(0.0, 1 - r.mean) + 0.5));
  }
  void check_reward(double y) const override {
    if (y < 0 || y > 1) fail("a Logistic reward must be between 0 and 1, not ", y);
  }
  double curvature_bound() const override { return 0.25; }

  // ℓ' and ℓ'', given the odds of the rarer outcome.
  static std::pair<double, double> derivatives(double eta, double y, double odds) {
    const double likelier = 1 / (1 + odds);
    const double rarer = odds * likelier;
    return {(eta > 0 ? likelier : rarer) - y, likelier * rarer};
  }

  // Clamping |η| here keeps e^-|η| clear of subnormal numbers, which are slow.
  static constexpr double kLargestEta = 200;
};

}  // namespace ulmc
