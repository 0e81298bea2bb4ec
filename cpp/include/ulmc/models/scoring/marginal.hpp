// The posterior of a single coefficient, such as that of an arm with no features, by quadrature on
// its whitened axis.
//
// Among many arms the upper tails decide which wins, and the Gaussian part's tail is far too heavy
// for an arm that has had no click. Quadrature costs much less than enough draws from the chain.
#pragma once

#include "ulmc/models/scoring/score_law.hpp"
#include "ulmc/sampling/force.hpp"

namespace ulmc {

class Marginal {
 public:
  Marginal(const Posterior auto& posterior, const Tuning& tuning, std::uint64_t seed) {
    Workspace work(1);
    Vector y(1), force(1);
    const double scale = std::sqrt(tuning.temperature);
    // The potential U is the integral of its slope, by the trapezoidal rule. `masses_` first holds
    // U, and then exp(-U), normalised.
    double potential = 0, previous_slope = 0;
    for (Index k = 0; k < kNodes; ++k) {
      Random random(seed);  // the same rows at every node, so that the curve is smooth
      y[0] = node(k);
      posterior.gaussian().unwhiten(y, scale, work.theta);
      posterior.remainder(work.theta, tuning.batch_size, work, random, work.a);
      posterior.gaussian().pull_back(work.a, 1 / scale, force);
      // Without the clamp, a steep side would make U so large that rounding hid its minimum.
      const double slope = std::clamp(force[0] + y[0], -1e3, 1e3);
      potential += (std::exchange(previous_slope, slope) + slope) * kSpacing / 2;
      masses_[k] = potential;
    }
    masses_ = (masses_.minCoeff() - masses_).max(-200.0).exp();
    masses_ /= masses_.sum();
  }

  // Fills `shape` with the standardised quantiles. The result points to it.
  ScoreLaw law(double* shape) const {
    const Nodes nodes = Nodes::LinSpaced(node(0), node(kNodes - 1));
    const double mean = (masses_ * nodes).sum();
    const double variance = std::max((masses_ * (nodes - mean).square()).sum(), 1e-6);
    const double sd = std::sqrt(variance);
    Cursor cursor;
    for (Index k = ScoreLaw::kQuantiles - 1; k >= 0; --k) {
      const double probability = std::erfc(-ScoreLaw::normal_score(k) / std::sqrt(2)) / 2;  // Φ
      shape[k] = (quantile(probability, cursor) - mean) / sd;
    }
    return {mean, sd, (masses_ * (nodes - mean).cube()).sum() / (sd * variance), shape};
  }

  // `count` equally likely values, in a random order.
  void quantiles(Index count, Random& random, Eigen::MatrixXf& out) const {
    out.resize(count, 1);
    Cursor cursor;
    for (Index i = 0; i < count; ++i) {
      out(i) = quantile((i + 0.5) / count, cursor);
      std::swap(out(i), out(random.below(i + 1)));
    }
  }

 private:
  static constexpr Index kNodes = 64;
  static constexpr double kSpacing = 0.2;  // in sds of the Gaussian part
  using Nodes = Eigen::Array<double, kNodes, 1>;

  static double node(Index k) { return kSpacing * (k - (kNodes - 1) / 2.0); }

  struct Cursor {
    Index node = 0;
    double below = 0;  // the mass of the earlier nodes
  };

  // The search resumes from `cursor`, so successive probabilities must not fall.
  double quantile(double probability, Cursor& cursor) const {
    auto& [k, below] = cursor;
    while (k + 1 < kNodes && below + masses_[k] < probability) below += masses_[k++];
    return node(k) + kSpacing * (std::min(1.0, (probability - below) / masses_[k]) - 0.5);
  }

  Nodes masses_;
};

}  // namespace ulmc
