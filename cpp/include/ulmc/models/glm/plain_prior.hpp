// The prior of an arm outside the hierarchy: what the user gave, and a wide one for the rest.
#pragma once

#include "ulmc/models/glm/arm.hpp"
#include "ulmc/models/glm/frame.hpp"

namespace ulmc {

inline Prior plain_prior(const GivenPrior& given, const Frame& frame) {
  // The sds of η, in units, from one scale of one feature and from all the features together.
  constexpr double kSlopeSd = 1.5, kTotalSd = 6;
  const Coordinates& coordinates = frame.coordinates;
  const Index first = coordinates.first_slope();
  const Index slopes = coordinates.features();
  const double widening = square(std::max(1.0, given.noise_sd.value_or(0) / frame.unit));
  const double slope_variance = std::min(square(kSlopeSd), square(kTotalSd) / frame.energy());
  // A network's features have sizes that add up to about 1, so they need no sharing out.
  Eigen::ArrayXd variances = Eigen::ArrayXd::Constant(slopes, square(defaults::kMedianSd));
  variances.head(frame.given_features()) = widening * slope_variance;
  Prior prior = frame.prior(widening * square(defaults::kWideLevelSd), variances);
  for (Index j = 0; given.has_slopes && j < frame.given_features(); ++j) {
    prior.mean[first + j] = given.slope_mean[j];
    prior.precision[first + j] = 1 / square(given.slope_sd[j]);
  }
  if (!coordinates.has_intercept()) return prior;
  double level = frame.level;
  if (given.intercept_sd) {
    // The user's intercept is η where every feature is zero.
    prior.pivot = -coordinates.origin();
    prior.pivot[0] = 1;
    prior.pivot /= *given.intercept_sd;
    level = *given.intercept_mean - coordinates.reward_origin();
  }
  prior.mean[0] = level - dot(prior.pivot, prior.mean) / prior.pivot[0];
  return prior;
}

}  // namespace ulmc
