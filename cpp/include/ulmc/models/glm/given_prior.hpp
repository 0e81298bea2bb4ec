// An arm, with the parts of its prior and noise that the user gave.
#pragma once

#include "ulmc/models/glm/regression.hpp"

namespace ulmc {

struct GivenPrior {
  explicit GivenPrior(const Settings& model)
      : slope_mean(model.vector("prior_mean")),
        slope_sd(model.vector("prior_sd")),
        intercept_mean(model.number("intercept_mean")),
        intercept_sd(model.number("intercept_sd")),
        noise_sd(model.number("noise_sd")),
        learns_slopes(!model.numbers.contains("prior_sd")),
        learns_intercept(*model.number("intercept") && !intercept_sd),
        learns_noise(*model.number("learns_noise")) {}

  bool learns_location() const { return learns_slopes && learns_intercept; }

  std::vector<double> slope_mean, slope_sd;
  std::optional<double> intercept_mean, intercept_sd, noise_sd;
  bool learns_slopes, learns_intercept, learns_noise;
};

struct GlmArm : Regression {
  GivenPrior given;
};

}  // namespace ulmc
