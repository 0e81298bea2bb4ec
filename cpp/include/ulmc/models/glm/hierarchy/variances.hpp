// Empirical Bayes for one group of coefficients, such as the levels or the slopes.
//
// Arm k's coefficient j is β_j + γ_kj, with β_j ~ N(0, shared) and γ_kj ~ N(0, own). The arm's rows
// say exp(pull θ - precision θ²/2) of it. Taking the features to be independent gives the evidence
// in closed form. Each variance is then set to its posterior mean under a log-normal hyperprior.
// The mode would collapse to zero on few rows, and a policy would lock in.
#pragma once

#include "ulmc/support/defaults.hpp"
#include "ulmc/support/snapshot.hpp"

namespace ulmc {

// A row for each feature, and a column for each arm.
struct Estimates {
  using Table = Eigen::ArrayXXd;

  Estimates(Index features, Index arms)
      : precision(Table::Zero(features, arms)),
        pull(Table::Zero(features, arms)),
        origin(Eigen::ArrayXd::Zero(features)) {}

  // The rows of some features.
  Estimates part(Index first, Index count) const {
    Estimates part(0, 0);
    part.precision = precision.middleRows(first, count);
    part.pull = pull.middleRows(first, count);
    part.origin = origin.segment(first, count);
    return part;
  }

  // What the arms say together of each β_j, once their own parts are integrated out.
  Estimates pooled(const Table& own) const {
    const Table kept = (1 + precision * own).inverse();
    Estimates total(precision.rows(), 1);
    total.precision = (precision * kept).rowwise().sum();
    total.pull = (pull * kept).rowwise().sum();
    total.origin = origin;
    return total;
  }

  // The log evidence of pooled estimates, up to a constant.
  double log_evidence(const Eigen::ArrayXd& shared) const {
    const Eigen::ArrayXd widening = 1 + precision * shared;
    const auto fit = shared * pull.square() - 2 * origin * pull - precision * origin.square();
    return (fit / widening - widening.log()).sum() / 2;
  }

  // The log evidence of each estimate, if β_j is at its origin.
  Table log_evidence_of_each(const Table& own) const {
    Heartbeat::report(50.0 * own.size());
    const Table widening = 1 + precision * own;
    return (own * pull.square() / widening - widening.log()) / 2;
  }

  double log_evidence(const Table& own, const Eigen::ArrayXd& shared) const {
    return log_evidence_of_each(own).sum() + pooled(own).log_evidence(shared);
  }

  Table precision, pull;
  Eigen::ArrayXd origin;  // the value of β_j from which θ is measured, which spares rounding
};

// The posterior mean of a group's variance, given its log evidence as a function of that variance.
// If the evidence cannot be worked out, the variance stays as it was.
double posterior_variance(double before, auto log_evidence) {
  constexpr Index kNodes = 13;
  using Grid = Eigen::Array<double, kNodes, 1>;
  const auto variance_at = [](double score) {
    return square(defaults::kMedianSd) * std::exp(2 * defaults::kLogSdSpread * score);
  };
  // The grid is in sds of the hyperprior. It closes in while the mass falls between its nodes.
  double centre = 0, spacing = 0.75;
  for (;;) {
    const Grid scores = centre + spacing * Grid::LinSpaced(-(kNodes / 2), kNodes / 2);
    const Grid variances = scores.unaryExpr(variance_at);
    Grid masses = variances.unaryExpr(log_evidence) - scores.square() / 2;
    if (!masses.allFinite()) return before;
    masses = (masses - masses.maxCoeff()).max(-100.0).exp();
    masses /= masses.sum();
    if (masses.maxCoeff() < 0.6 || spacing < 0.2) return (masses * variances).sum();
    centre = (masses * scores).sum();
    spacing /= 5;
  }
}

// The two variances of a group: of what its features add to η together, in squared units.
struct GroupVariances {
  // `shares` divides them among the features. Unless `pools`, there is no shared part.
  void learn(const Estimates& estimates, const Eigen::ArrayXd& shares, bool pools) {
    const Estimates::Table each = shares.replicate(1, estimates.precision.cols());
    if (!pools) shared = 0;
    own = halfway(own, [&](double variance) {
      return estimates.log_evidence(variance * each, shared * shares);
    });
    if (!pools) return;
    const Estimates pooled = estimates.pooled(own * each);
    shared =
        halfway(shared, [&](double variance) { return pooled.log_evidence(variance * shares); });
  }

  // Correlated features each claim the whole of an effect, so a full step would overshoot.
  static double halfway(double before, auto log_evidence) {
    return std::sqrt(before * posterior_variance(before, log_evidence));
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("own_variance", own);
    snapshot("shared_variance", shared);
    snapshot.require(own > 0, "own_variance");
  }

  double own = 1, shared = 1;
};

}  // namespace ulmc
