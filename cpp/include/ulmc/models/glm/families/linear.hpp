// Real rewards with Gaussian noise:  ℓ = (η - y)²/2, which the posterior divides by the variance.
#pragma once

#include "ulmc/models/glm/families/likelihood.hpp"

namespace ulmc {

struct Linear final : Likelihood {
  void loss(Column eta, Column y, Output out) const override { out = (eta - y).square() / 2; }
  void slope(Column eta, Column y, Output out) const override { out = eta - y; }
  void curvature(Column, Column, Output out) const override { out.setOnes(); }
  void mean_rewards(Output) const override {}
  double baseline_eta(const RewardSummary& rewards) const override { return rewards.mean; }
  double pearson(double slope, double, double) const override { return square(slope); }
  double least_dispersion() const override { return 0; }
  double curvature_bound() const override { return 1; }
  bool is_gaussian() const override { return true; }
};

}  // namespace ulmc
