// The parts of each arm's prior and noise that the user left to be learned from all the arms.
#pragma once

#include "ulmc/models/glm/pooling.hpp"
#include "ulmc/models/glm/scales.hpp"

namespace ulmc {

// One measurement of the pooled rows, from which each arm takes what it was not given.
class AdaptivePrior {
 public:
  AdaptivePrior(const Scales& scales, const Coordinates& coordinates, const Likelihood& likelihood,
                bool needs_level, const Pooling& pooling, double unit)
      : coordinates_(coordinates), pooling_(pooling), gaussian_(likelihood.is_gaussian()) {
    for (Index j = 0; j <= coordinates.dimension(); ++j)
      spreads_.push_back(scales.measure(j, coordinates));
    if (unit > 0) spreads_.back().scale = unit;
    if (needs_level) level_ = likelihood.level(scales.rewards(spreads_.back().centre));
  }

  double reward_scale() const { return spreads_.back().scale; }

  Prior prior(const GivenPrior& given, bool is_new) const {
    // η is in the rewards' units for a Gaussian likelihood, and has none otherwise.
    const double unit = gaussian_ ? std::max(reward_scale(), given.noise_sd.value_or(0)) : 1;
    const Index dimension = coordinates_.dimension(), first = coordinates_.first_slope();
    Prior prior(dimension);
    Vector pivot(dimension);  // the features at which the intercept's prior holds
    double energy = 0;
    for (Index j = first; j < dimension; ++j) {
      pivot[j] = given.learns_intercept ? spreads_[j].centre : -coordinates_.origin()[j];
      if (given.learns_slopes) {
        prior.precision[j] = square(spreads_[j].scale / (kSlopeSd * unit));
        energy += spreads_[j].energy;
        if (!pooling_.common.empty()) prior.mean[j] = pooling_.common[j];
      } else {
        prior.mean[j] = given.slope_mean[j - first];
        prior.precision[j] = 1 / square(given.slope_sd[j - first]);
      }
    }
    // Many features share one budget, or together they would explain any rewards at all.
    prior.precision *= std::max(1.0, energy * square(kSlopeSd / kTotalSd));
    for (Index j = first; j < dimension; ++j) prior.precision[j] /= pooling_.slope(j);
    if (!coordinates_.has_intercept()) return prior;
    const double level = given.learns_intercept
                             ? level_ + (is_new ? pooling_.new_shift : pooling_.level_shift)
                             : *given.intercept_mean - coordinates_.reward_origin();
    prior.mean[0] = level - dot(pivot, prior.mean);
    pivot[0] = 1;
    prior.pivot = pivot / given.intercept_sd.value_or(kInterceptSd * unit *
                                                      std::sqrt(pooling_.level(is_new)));
    return prior;
  }

 private:
  // Prior sds of η: at the features' centre, for one scale of one feature, and from all features.
  // Narrower ones cannot reach rare clicks or sharp classes; wider ones explore for too long.
  static constexpr double kInterceptSd = 2, kSlopeSd = 1.5, kTotalSd = 6;

  const Coordinates& coordinates_;
  const Pooling& pooling_;
  bool gaussian_;
  std::vector<Spread> spreads_;  // the features', then the reward's
  double level_ = 0;
};

}  // namespace ulmc
