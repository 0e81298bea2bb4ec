// Real rewards with Gaussian noise:  ℓ = (η - y)²/2, which the posterior divides by the variance.
#pragma once

#include "ulmc/models/likelihood.hpp"

namespace ulmc {

struct Linear final : Likelihood {
  void loss(Column eta, Column y, Output out) const override { out = (eta - y).square() / 2; }
  void slope(Column eta, Column y, Output out) const override { out = eta - y; }
  void curvature(Column, Column, Output out) const override { out.setOnes(); }
  double mean_reward(double eta) const override { return eta; }
  double level(const RewardSummary& rewards) const override { return rewards.typical; }
  double curvature_bound() const override { return 1; }
  bool is_gaussian() const override { return true; }
};

}  // namespace ulmc
