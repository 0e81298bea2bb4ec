// The distribution of one candidate's score: its mean, sd and skewness, and its quantiles if known.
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
    // The cast gives the mean the draws' own type, which may be float.
    const auto deviations = draws.array() - static_cast<decltype(+draws[0])>(mean);
    const double variance = deviations.square().sum() / draws.size();
    const double sd = std::sqrt(variance);
    return {mean, sd,
            sd * variance > 0 ? deviations.cube().sum() / draws.size() / (sd * variance) : 0};
  }

  // The law of factor × score. A negative factor discards the known quantiles.
  ScoreLaw times(double factor) const {
    if (factor < 0) return {factor * mean, -factor * sd, -skew};
    return {factor * mean, factor * sd, skew, shape};
  }

  // The law of the score plus an independent normal of mean zero.
  ScoreLaw plus(double variance) const {
    if (variance == 0) return *this;
    const double total = std::sqrt(square(sd) + variance);
    return {mean, total, skew != 0 ? skew * std::pow(sd / total, 3) : 0};
  }

  // Writes the quantiles, the highest first. Unless `shape` gives them, they are those of the
  // shifted log-normal with these three moments.
  void quantiles(double* out) const {
    if (shape) {
      for (Index k = 0; k < kQuantiles; ++k) out[k] = mean + sd * shape[k];
      return;
    }
    if (std::abs(skew) < 1e-3) {
      for (Index k = 0; k < kQuantiles; ++k) out[k] = mean + sd * normal_score(k);
      return;
    }
    const auto [ratio, sigma] = log_normal();
    const double step_factor = std::exp(sigma * (normal_score(1) - normal_score(0)));
    double value = std::exp(sigma * (normal_score(0) - sigma / 2));
    for (Index k = 0; k < kQuantiles; ++k, value *= step_factor)
      out[k] = mean + sd * (value - 1) / ratio;
  }

  // Turns standard normals into draws of that shifted log-normal.
  void from_normals(Eigen::Ref<Eigen::ArrayXd> values) const {
    if (std::abs(skew) >= 1e-3) {
      const auto [ratio, sigma] = log_normal();
      values = ((sigma * (values - sigma / 2)).exp() - 1) / ratio;
    }
    values = mean + sd * values;
  }

  // A log-normal whose sd is r times its mean has the skew r³ + 3r. Returns r, and its log's sd.
  std::pair<double, double> log_normal() const {
    const double ratio = 2 * std::sinh(std::asinh(skew / 2) / 3);
    return {ratio, std::copysign(std::sqrt(std::log1p(square(ratio))), skew)};
  }

  double mean, sd, skew = 0;
  const double* shape = nullptr;  // the quantiles at mean 0 and sd 1
};

}  // namespace ulmc
