// An arm of a generalised linear model: its fit, and what the user said of its prior and noise.
#pragma once

#include "ulmc/models/glm/fit/arm_fit.hpp"
#include "ulmc/support/defaults.hpp"

namespace ulmc {

struct GivenPrior {
  explicit GivenPrior(const Settings& model)
      : slope_mean(model.vector("prior_mean")),
        slope_sd(model.vector("prior_sd")),
        intercept_mean(model.number("intercept_mean")),
        intercept_sd(model.number("intercept_sd")),
        noise_sd(model.number("noise_sd")),
        has_slopes(model.numbers.contains("prior_sd")) {}

  bool is_empty() const { return !has_slopes && !intercept_sd; }

  std::vector<double> slope_mean, slope_sd;
  std::optional<double> intercept_mean, intercept_sd, noise_sd;
  bool has_slopes;
};

struct GlmArm {
  // Whether it is a member of the hierarchy that has rows to show.
  bool informs_hierarchy() const { return in_hierarchy && fit.data().count > 0; }

  // Outside the hierarchy, only a Gaussian's variance is learned.
  bool learns_noise() const {
    const Likelihood& likelihood = *fit.data().likelihood;
    if (given.noise_sd || !likelihood.has_dispersion()) return false;
    return in_hierarchy || likelihood.is_gaussian();
  }

  // What divides its loss.
  double noise() const { return learns_noise() ? dispersion : square(given.noise_sd.value_or(1)); }

  ArmFit fit;
  GivenPrior given;
  bool in_hierarchy;                         // otherwise it has the plain family's posterior
  double unusual = defaults::kUnusualShare;  // the chance that its level is unlike the others'
  double dispersion = 1;                     // as its residuals show it
};

}  // namespace ulmc
