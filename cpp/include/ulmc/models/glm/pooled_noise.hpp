// What divides each arm's loss: a Gaussian's variance, or how far counts vary beyond a Poisson's.
// It is learned from all the arms that were not given one.
#pragma once

#include "ulmc/models/glm/adaptive_prior.hpp"

namespace ulmc {

struct PooledNoise {
  void measure(const std::vector<GlmArm>& arms) {
    double squares = 0, freedom = 0;
    for (const GlmArm& arm : arms) {
      const double spare = learns(arm.given) && arm.data().count > 0 ? spare_rows(arm) : 0;
      if (spare >= 0.5) squares += residual_squares(arm), freedom += spare;
    }
    variance = freedom > 0 ? squares / freedom : 0;
  }

  bool learns(const GivenPrior& given) const { return given.learns_noise || disperses; }

  double fresh(const GivenPrior& given) const {
    if (disperses) return std::max(1.0, variance) + kBurst;
    return given.learns_noise ? variance + square(unit) : square(given.noise_sd.value_or(1));
  }

  // An arm's noise variance is the pooled one, raised while the arm has few rows to spare or if its
  // own residuals are larger: too little noise locks a policy onto one arm, too much only slows it.
  // Rewards that fill a scale up to its `limit`, as ratings do, hide no rare large one.
  double of(const GlmArm& arm, double limit) const {
    if (!learns(arm.given)) return fresh(arm.given);
    const double spare = spare_rows(arm),
                 own = (residual_squares(arm) + 20 * variance) / (spare + 20);
    if (disperses)
      return std::max({own, variance, 1.0}) +
             kBurst / (1 + std::max(spare, arm.data().total_weight - arm.data().count) / 4);
    const bool bounded = limit > 0 && variance > square(limit / 10);
    const double doubt = cautious && !bounded
                             ? kUnseen / (kUnseen + spare) * std::exp(-spare / kSeen)
                             : std::pow(3, -spare);
    return std::max(own, variance) + square(unit) * (doubt + 1e-12);
  }

  // The rows beyond one for each coefficient that the data, not the prior, determine.
  static double spare_rows(const GlmArm& arm) {
    const Prior& prior = arm.data().prior;
    const Eigen::VectorXd variances = arm.current().gaussian().root().rowwise().squaredNorm();
    const double slopes = (prior.precision.array() > 0).count() - variances.dot(prior.precision);
    return std::max(0.0, arm.data().count - std::max(0.0, slopes) - (prior.pivot[0] != 0));
  }

  // The rewards' sd, or 0 if it is not known. A robust scale would hide the rare large rewards that
  // may be all that matters.
  static double reward_spread(const std::vector<GlmArm>& arms) {
    double squares = 0, weight = 0, withheld = 0, low = INFINITY, high = -low;
    for (const GlmArm& arm : arms) {
      const double total = arm.data().total_weight;
      if (!(total > 0)) continue;
      const double mean = -arm.current().expansion.total.linear()[0] / total;
      squares += arm.data().reward_squares - total * square(mean), weight += total;
      withheld += arm.data().withheld, low = std::min(low, mean), high = std::max(high, mean);
    }
    // Where sparse features take their part, these sums are of what they leave.
    if (!(weight > 0 && (squares > 0 || high > low)) || withheld > weight / 20) return 0;
    // Rewards that hardly vary within an arm show nothing of how large one can be.
    const double variance = std::max(0.0, squares) / weight, gap = square(high - low);
    return std::max(
        1 / kLargest,
        std::sqrt(variance + gap * (1 + kQuiet * square(gap / (gap + 100 * variance)))));
  }

  // Pearson's statistic, which for a Gaussian is the sum of squares. The latest rows stand for all.
  static double residual_squares(const GlmArm& arm) {
    const Evidence& data = arm.data();
    if (data.likelihood->is_gaussian()) return arm.residual_squares();
    const Vector& centre = arm.current().gaussian().centre;
    const Index size = centre.size(), count = std::min<Index>(data.rows.size(), 2000);
    double squares = 0;
    for (Index i = data.rows.end() - count; i < data.rows.end(); ++i) {
      const double* row = data.rows[i];
      const double mean =
          data.likelihood->curvature_at(dot(row, centre.data(), size) + data.offsets[i], 0);
      // A count where hardly any was expected says that the mean is wrong, more than the variance.
      squares += row[size + 1] * square(row[size] - mean) / std::max(mean, row[size] / 30 + 1e-30);
    }
    return count > 0 ? squares * std::max(1.0, data.count / count) : 0;
  }

  // Few rows may not yet have shown a rare large reward. With less, a policy never finds one;
  // with more, it explores for too long. These are rows twice, a dispersion, and a factor of a
  // variance.
  static constexpr double kUnseen = 8, kSeen = 100, kBurst = 4, kQuiet = 45;

  double unit = 1, variance = 0;  // `unit` is the rewards' scale
  bool cautious = false, disperses = false;
};

}  // namespace ulmc
