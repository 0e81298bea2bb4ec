// Positive amounts whose mean is e^η and whose sd is proportional to the mean:  ℓ = η + y e^-η.
// With no features, the fitted mean is the sample mean, whatever the amounts' true distribution.
#pragma once

#include "ulmc/models/glm/families/likelihood.hpp"

namespace ulmc {

struct Gamma final : Likelihood {
  void loss(Column eta, Column y, Output out) const override { out = eta + y * inverse_mean(eta); }
  void slope(Column eta, Column y, Output out) const override { out = 1 - y * inverse_mean(eta); }
  void curvature(Column eta, Column y, Output out) const override { out = y * inverse_mean(eta); }
  void mean_rewards(Output eta) const override { eta = eta.min(kLargestEta).exp(); }
  double baseline_eta(const RewardSummary& r) const override {
    return r.mean > 0 ? std::log(r.mean) : 0;
  }
  double pearson(double slope, double, double) const override { return square(slope); }
  double least_dispersion() const override { return 0; }

 private:
  // Above the log of every allowed amount (`kLargest`), and low enough that sums stay finite.
  static constexpr double kLargestEta = 120;
  static constexpr auto inverse_mean = [](const Column& eta) {
    return (-eta).min(kLargestEta).max(-kLargestEta).exp();
  };
};

}  // namespace ulmc
