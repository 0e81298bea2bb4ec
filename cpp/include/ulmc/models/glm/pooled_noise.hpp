// The noise variance of a Gaussian likelihood, learned from all the arms that were not given one.
#pragma once

#include "ulmc/models/glm/adaptive_prior.hpp"

namespace ulmc {

struct PooledNoise {
  void measure(const std::vector<GlmArm>& arms) {
    std::vector<std::pair<double, double>> estimates;  // a variance, and its degrees of freedom
    for (const GlmArm& arm : arms) {
      const double spare = arm.given.learns_noise && arm.data().count > 0 ? spare_rows(arm) : 0;
      if (spare >= 0.5) estimates.emplace_back(arm.residual_squares() / spare, spare);
    }
    // One arm's wild reward must not set the others' noise: cap at 25 times the median.
    std::ranges::sort(estimates);
    const auto varied =
        std::ranges::find_if(estimates, [&](auto e) { return e.first > 1e-6 * square(unit); });
    const double cap = varied == estimates.end()
                           ? square(unit)
                           : 25 * varied[(estimates.end() - varied - 1) / 2].first;
    double squares = 0, freedom = 0;
    for (const auto& [own, spare] : estimates)
      squares += spare * std::min(own, cap), freedom += spare;
    variance = freedom > 0 ? squares / freedom : 0;
  }

  double fresh(const GivenPrior& given) const {
    return given.learns_noise ? variance + square(unit) : square(given.noise_sd.value_or(1));
  }

  // An arm's noise variance is the pooled one, raised while the arm has few rows to spare or if its
  // own residuals are larger: too little noise locks a policy onto one arm, too much only slows it.
  double of(const GlmArm& arm) const {
    if (!arm.given.learns_noise) return fresh(arm.given);
    const double spare = spare_rows(arm),
                 own = (arm.residual_squares() + 20 * variance) / (spare + 20);
    return std::max(own, variance) + square(unit) * (std::pow(3, -spare) + 1e-12);
  }

  // The rows beyond one for each coefficient that the data, not the prior, determine.
  static double spare_rows(const GlmArm& arm) {
    const Prior& prior = arm.data().prior;
    const Eigen::VectorXd variances = arm.current().gaussian().root().rowwise().squaredNorm();
    const double slopes = (prior.precision.array() > 0).count() - variances.dot(prior.precision);
    return std::max(0.0, arm.data().count - std::max(0.0, slopes) - (prior.pivot[0] != 0));
  }

  double unit = 1, variance = 0;  // `unit` is the rewards' scale
};

}  // namespace ulmc
