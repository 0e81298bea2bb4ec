// The quadratic of a new row: its loss, expanded at the posterior mode of its η.
#pragma once

#include "ulmc/gradients/control_variate.hpp"
#include "ulmc/models/glm/families/likelihood.hpp"

namespace ulmc {

// Before the row, its η is N(mean, variance). The mode solves  η = mean - variance w ℓ'(η).
// Newton's method finds it, safeguarded by bisection, since a large Poisson count would otherwise
// overshoot by thousands.
inline Quadratic expand_new_row(const Likelihood& likelihood, double mean, double variance,
                                double reward, double weight) {
  if (likelihood.is_gaussian()) return {-reward, 1};
  const double weighted_variance = variance * weight;
  constexpr int kMostIterations = 100;
  double eta = mean;
  double low = -INFINITY, high = INFINITY;  // the bracket of the mode
  double longest_step = 2;
  for (int iteration = 0;; ++iteration) {
    const auto [slope, curvature] = likelihood.derivatives_at(eta, reward);
    const double residual = eta - mean + weighted_variance * slope;
    const double step = -residual / (1 + weighted_variance * curvature);
    // The step is short, both in η and in posterior sds.
    const bool has_converged = std::abs(step) < 0.05 && -residual * step <= variance;
    if (has_converged || iteration == kMostIterations) {
      return Quadratic::at(eta, slope, curvature);
    }
    if (residual > 0) {
      high = eta;
    } else {
      low = eta;
    }
    // If Newton's method is slow, every other step widens the search or bisects the bracket.
    const bool is_slow = iteration >= 4 && iteration % 2 == 0;
    if (std::isinf(high - low)) {
      // The mode is not yet bracketed.
      eta += is_slow || std::abs(step) > longest_step ? std::copysign(longest_step, step) : step;
      longest_step *= 2;
    } else {
      const bool is_inside = low < eta + step && eta + step < high;
      eta = !is_slow && is_inside ? eta + step : (low + high) / 2;
    }
  }
}

}  // namespace ulmc
