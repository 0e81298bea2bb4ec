// Positive amounts of mean e^η, whose sd is in proportion to it:  ℓ = η + y e^-η. The best mean is
// the plain average, whatever the amounts' true distribution.
#pragma once

#include "ulmc/models/glm/families/likelihood.hpp"

namespace ulmc {

struct Gamma final : Likelihood {
  void loss(Column eta, Column y, Output out) const override { out = eta + y * inverse_mean(eta); }
  void slope(Column eta, Column y, Output out) const override { out = 1 - y * inverse_mean(eta); }
  void curvature(Column eta, Column y, Output out) const override { out = y * inverse_mean(eta); }
  void mean_rewards(Output eta) const override { eta = eta.min(kSaturated).exp(); }
  double level(const RewardSummary& r) const override { return r.mean > 0 ? std::log(r.mean) : 0; }
  double pearson(double slope, double, double) const override { return square(slope); }
  double least_dispersion() const override { return 0; }

 private:
  // Beyond every legal amount, and near enough that sums stay finite.
  static constexpr double kSaturated = 120;
  static constexpr auto inverse_mean = [](const Column& eta) {
    return (-eta).min(kSaturated).max(-kSaturated).exp();
  };
};

}  // namespace ulmc
