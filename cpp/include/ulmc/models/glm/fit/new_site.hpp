// Where to expand a new observation: at the centre that it leads to.
#pragma once

#include "ulmc/gradients/control_variate.hpp"
#include "ulmc/models/glm/families/likelihood.hpp"

namespace ulmc {

// The row's predictor is N(mean, variance) before it. Solves  η = mean - variance w ℓ'(η)  by
// Newton's method, kept safe by a bracket: a large count would otherwise overshoot by thousands.
inline Site new_site(const Likelihood& likelihood, double mean, double variance, double reward,
                     double weight) {
  if (likelihood.is_gaussian()) return {-reward, 1};
  const double pull = variance * weight;
  double eta = mean, high = INFINITY, low = -high, reach = 2;
  for (int iteration = 0;; ++iteration) {
    const double slope = likelihood.slope_at(eta, reward);
    const double curvature = likelihood.curvature_at(eta, reward);
    const double gap = eta - mean + pull * slope;
    const double step = -gap / (1 + pull * curvature);
    if ((std::abs(step) < 0.05 && -gap * step <= variance) || iteration == 100) {
      return Site::at(eta, slope, curvature);
    }
    (gap > 0 ? high : low) = eta;
    const bool crawling = iteration >= 4 && iteration % 2 == 0;
    if (std::isinf(high - low)) {
      eta += crawling || std::abs(step) > reach ? std::copysign(reach, step) : step;
      reach *= 2;
    } else {
      eta = !crawling && low < eta + step && eta + step < high ? eta + step : (low + high) / 2;
    }
  }
}

}  // namespace ulmc
