// The distribution of one candidate's score in a draw, by three moments.
#pragma once

#include <array>

#include "ulmc/support/vector.hpp"

namespace ulmc {

struct ScoreLaw {
  // Quantiles are taken at the normal scores 3.75, 3.25, ..., -3.75.
  static constexpr Index kQuantiles = 16;
  static constexpr double normal_score(Index k) { return 3.75 - 0.5 * k; }

  static ScoreLaw of(const auto& draws) {
    const double mean = draws.sum() / draws.size();
    const auto gaps = draws.array() - static_cast<decltype(+draws[0])>(mean);
    const double variance = gaps.square().sum() / draws.size(), sd = std::sqrt(variance);
    return {mean, sd, sd * variance > 0 ? gaps.cube().sum() / draws.size() / (sd * variance) : 0};
  }

  ScoreLaw times(double factor) const {
    if (factor < 0) return {factor * mean, -factor * sd, -skew};
    return {factor * mean, factor * sd, skew, shape};
  }

  // With an independent normal part.
  ScoreLaw plus(double variance) const {
    if (variance == 0) return *this;
    const double total = std::sqrt(square(sd) + variance);
    return {mean, total, skew != 0 ? skew * std::pow(sd / total, 3) : 0};
  }

  // Those of a shifted log-normal, the highest first, unless the `shape` is known.
  void quantiles(double* out) const {
    if (shape) {
      for (Index k = 0; k < kQuantiles; ++k) out[k] = mean + sd * shape[k];
      return;
    }
    if (std::abs(skew) < 1e-3) {
      for (Index k = 0; k < kQuantiles; ++k) out[k] = mean + sd * normal_score(k);
      return;
    }
    // A log-normal whose sd is r times its mean has the skew r³ + 3r.
    const double ratio = 2 * std::sinh(std::asinh(skew / 2) / 3);
    const double sigma = std::copysign(std::sqrt(std::log1p(square(ratio))), skew);
    const double fall = std::exp(sigma * (normal_score(1) - normal_score(0)));
    double value = std::exp(sigma * (normal_score(0) - sigma / 2));
    for (Index k = 0; k < kQuantiles; ++k, value *= fall) out[k] = mean + sd * (value - 1) / ratio;
  }

  double mean, sd, skew = 0;
  const double* shape = nullptr;  // the quantiles at mean 0 and sd 1
};

}  // namespace ulmc
