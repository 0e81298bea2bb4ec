// A sampler's settings, and the choice of those that were left open.
#pragma once

#include <algorithm>
#include <optional>

#include "ulmc/integrators/schemes.hpp"
#include "ulmc/posterior/target.hpp"

namespace ulmc {

enum class Estimator { kAutomatic, kFull, kMinibatch, kControlVariate };

inline Estimator estimator_named(std::string_view name) {
  if (name == "automatic") return Estimator::kAutomatic;
  if (name == "full") return Estimator::kFull;
  if (name == "minibatch") return Estimator::kMinibatch;
  if (name == "control_variate") return Estimator::kControlVariate;
  fail("unknown gradient ", name);
}

struct Sampler {
  Scheme scheme = Scheme::kSplit;
  Estimator estimator = Estimator::kAutomatic;
  std::optional<double> step_size, noise_amplitude;
  std::optional<Index> steps, batch_size;
  double friction = 2;
  bool precondition = true;

  bool is_plain() const { return estimator == Estimator::kMinibatch; }

  // Whether its draws are exactly those of the Gaussian part.
  bool draws_gaussian(const Target auto& target) const {
    return scheme == Scheme::kGaussian ||
           (scheme == Scheme::kSplit && target.is_gaussian() && (!is_plain() || !target.rows()));
  }
};

struct Tuning {
  double step_size, noise_amplitude;
  Index batch_size;
  Index steps;       // for each decision
  Index relaxation;  // steps after which a draw is nearly independent of the last
};

// The batch whose noise adds about 2% to the variance of the draws.
inline double quiet_batch(Roughness roughness, double step_size) {
  return 8 + step_size * roughness.noise;
}

Index choose_batch(const Sampler& sampler, const Target auto& target, double step_size) {
  if (sampler.estimator == Estimator::kFull) return kAllRows;
  if (sampler.batch_size) return *sampler.batch_size;
  if (sampler.is_plain()) return 32;
  // The cap bounds a step's cost. Rows read in order are four times cheaper than drawn ones.
  const double cap = 64 + 30000.0 / (target.centre().size() + 16);
  const auto batch = static_cast<Index>(std::min(cap, quiet_batch(target.roughness(), step_size)));
  return target.rows() <= 4 * batch ? kAllRows : batch;
}

// For a target of unit curvature: a step that leaves the sd within about 3%.
inline double unit_step(const Sampler& sampler) {
  switch (sampler.scheme) {
    case Scheme::kExponential:
      return 0.25 * std::min(1.0, sampler.friction / 2);
    case Scheme::kOverdamped:
      return 0.125;
    case Scheme::kSplit:
      return (sampler.is_plain() ? 0.5 : 1.5) * std::min(1.0, 2 / sampler.friction);
    default:
      return 0.5 * std::min(1.0, 2 / sampler.friction);
  }
}

Tuning tune(const Sampler& sampler, const Target auto& target) {
  const bool overdamped = sampler.scheme == Scheme::kOverdamped;
  // The extreme curvatures that the chain meets, noise amplitude included.
  double u = sampler.noise_amplitude.value_or(1), top, bottom;
  if (sampler.precondition) {
    top = u * std::min(1 + 3 * target.roughness().stiffness, 1e4);
    bottom = u;
  } else {
    const double bound = target.curvature_bound();
    u = sampler.noise_amplitude.value_or(1 / bound);
    top = u * bound;
    bottom = u / target.variance_bound();
  }
  const double relaxation_time =
      overdamped ? 2 / bottom : std::max(2 * sampler.friction / bottom, 8 / sampler.friction);

  double step = unit_step(sampler) / (overdamped ? top : std::sqrt(top));
  if (sampler.draws_gaussian(target)) step = 2 * relaxation_time;  // the flow alone is exact
  step = sampler.step_size.value_or(step);
  const auto steps_for = [&](double time, double most) {
    return static_cast<Index>(std::clamp(std::ceil(time / step - 1e-9), 1.0, most));
  };
  // A preconditioned chain moves with its posterior. The paper's has to catch up with it.
  const Index steps = sampler.scheme == Scheme::kSplit
                          ? steps_for(relaxation_time / 4, 4)
                          : steps_for(relaxation_time * 0.625, sampler.precondition ? 32 : 250);
  return {step, u, choose_batch(sampler, target, step), sampler.steps.value_or(steps),
          steps_for(relaxation_time, 250)};
}

}  // namespace ulmc
