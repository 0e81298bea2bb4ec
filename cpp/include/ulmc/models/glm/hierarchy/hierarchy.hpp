// The priors that the arms give each other. In the frame's units, for the level and for each slope,
//
//   level_k = c + a_k         c ~ N(the rewards' level, wide)   a_k ~ N(0, σ_a² + unusual_k wide)
//   slope_kj = β_j + γ_kj     β_j ~ N(0, s_j σ_β² / d)          γ_kj ~ N(0, s_j σ_γ² / d)
//
// Each arm keeps its own posterior, given the shared part (c, β), which is its prior mean. `learn`
// moves the shared part to its joint mode, and then learns the variances (variances.hpp). The one
// arm of a shared policy has nobody to share with, so it keeps a wide level and has no β.
//
// A network adds two groups of features, its waves and its output. Each has its own σ_β and σ_γ.
#pragma once

#include "ulmc/models/glm/arm.hpp"
#include "ulmc/models/glm/frame.hpp"
#include "ulmc/models/glm/hierarchy/variances.hpp"

namespace ulmc {

class Hierarchy {
 public:
  Hierarchy(const Frame& frame, bool pools, Index slot_features)
      : pools_(pools),
        slot_features_(slot_features),
        shared_(frame.dimension()),
        scales_(Eigen::ArrayXd::Ones(frame.coordinates.features())) {
    const Index given = frame.given_features();
    groups_.push_back({0, given, {}});
    if (scales_.size() == given) return;
    const Index waves = scales_.size() - given - 1;
    groups_.push_back({given, waves, {defaults::kWaveVariance, defaults::kWaveVariance}});
    groups_.push_back({given + waves, 1, {defaults::kOwnOutputVariance, 1}});
  }

  Prior prior(const GlmArm& arm, const Frame& frame) const {
    const double level = pools_ ? level_variance(arm.unusual) : square(defaults::kWideLevelSd);
    const Eigen::ArrayXd own = variances(&GroupVariances::own, frame);
    Prior prior = frame.prior(level, pools_ ? own : with_wide_slots(own));
    prior.mean = shared_;
    if (frame.coordinates.has_intercept()) prior.mean[0] += frame.level;
    return prior;
  }

  // The posterior of the shared part, with the arms' own parts integrated out. With Λ the precision
  // of an arm's prior and C its posterior covariance, the arm adds Λ - ΛCΛ to the precision.
  std::optional<Gaussian> shared_posterior(std::span<const GlmArm> arms, const Frame& frame) const {
    if (!pools_) return std::nullopt;
    const Index size = frame.dimension();
    const Prior top = frame.prior(square(defaults::kWideLevelSd),
                                  with_wide_slots(variances(&GroupVariances::shared, frame)));
    Matrix precision = Matrix::Zero(size, size);
    top.add_precision(precision);
    Vector pull(size), base(size), mean(size);
    if (frame.coordinates.has_intercept()) base[0] = frame.level;
    for (const GlmArm& arm : arms) {
      if (!arm.informs_hierarchy()) continue;
      Heartbeat::report(std::pow(size, 3));
      const Prior& prior = arm.fit.data().prior;
      prior.add_precision(precision);
      subtract_square(precision, prior.precision_times(arm.fit.gaussian().root()));
      mean_given(base, arm, mean);
      pull += prior.precision_times(mean - base);
    }
    Gaussian posterior(size);
    if (!posterior.assign(std::move(precision), pull)) return std::nullopt;
    return posterior;
  }

  // One round of empirical Bayes. The arms then need their new priors.
  void learn(std::span<GlmArm> arms, const Frame& frame) {
    std::vector<GlmArm*> members;
    for (GlmArm& arm : arms) {
      if (arm.informs_hierarchy()) members.push_back(&arm);
    }
    if (members.empty()) return;
    if (const auto posterior = shared_posterior(arms, frame)) shared_ = posterior->centre;
    const auto [levels, slopes] = estimates(members, frame);
    if (pools_ && frame.coordinates.has_intercept()) learn_levels(levels, members);
    if (scales_.size() == 0) return;
    const Eigen::ArrayXd each = shares(frame);
    for (auto& [first, count, variances] : groups_) {
      if (count > 0) variances.learn(slopes.part(first, count), each.segment(first, count), pools_);
    }
    if (scales_.size() > 1) learn_scales(slopes, frame);
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("shared", shared_);
    snapshot("level_variance", level_variance_);
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      groups_[i].variances.serialize(i == 0 ? snapshot : snapshot.at(i));
    }
    snapshot("scales", scales_);
    snapshot.require(level_variance_ > 0 && (scales_ > 0).all(), "scales");
  }

 private:
  // Features whose slopes have the same σ_β and σ_γ.
  struct Group {
    Index first, count;
    GroupVariances variances;
  };

  double level_variance(double unusual) const {
    return level_variance_ + unusual * square(defaults::kUnusualSd);
  }

  // Each slope's share of its group's variance: s_j / d. A network's features come with d = 1.
  Eigen::ArrayXd shares(const Frame& frame) const {
    Eigen::ArrayXd shares = scales_;
    shares.head(frame.given_features()) /= std::max(1.0, frame.energy());
    return shares;
  }

  // Each slope's own variance, or its shared one.
  Eigen::ArrayXd variances(double GroupVariances::* part, const Frame& frame) const {
    Eigen::ArrayXd each = shares(frame);
    for (const Group& group : groups_) {
      each.segment(group.first, group.count) *= group.variances.*part;
    }
    return each;
  }

  // A slot is known to matter, however useless the other features have proved.
  Eigen::ArrayXd with_wide_slots(Eigen::ArrayXd variances) const {
    auto slots = variances.head(groups_[0].count).tail(slot_features_);
    slots = slots.max(1.0);
    return variances;
  }

  // Takes R Rᵀ from the lower triangle of `total`.
  static void subtract_square(Matrix& total, const Matrix& root) {
    total.selfadjointView<Eigen::Lower>().rankUpdate(root, -1);
  }

  // The arm's posterior mean if its prior mean were `shared`:  m + CΛ (shared - prior mean).
  static void mean_given(const Vector& shared, const GlmArm& arm, Vector& mean) {
    const Prior& prior = arm.fit.data().prior;
    Vector whitened(mean.size());
    mean = prior.precision_times(shared - prior.mean);
    arm.fit.gaussian().pull_back(mean, 1, whitened);
    arm.fit.gaussian().unwhiten(whitened, 1, mean);
  }

  // What each arm's rows alone say of its level and its slopes: its posterior over its prior.
  std::pair<Estimates, Estimates> estimates(std::span<GlmArm*> members, const Frame& frame) const {
    const Index first = frame.coordinates.first_slope();
    Estimates levels(1, members.size()), slopes(scales_.size(), members.size());
    Vector shared = shared_, gap = shared_, whitened = shared_;
    if (first > 0) shared[0] += frame.level;
    for (Index k = 0; k < std::ssize(members); ++k) {
      const Prior& prior = members[k]->fit.data().prior;
      const Gaussian& fit = members[k]->fit.gaussian();
      mean_given(shared, *members[k], gap);
      gap -= shared;
      const Eigen::VectorXd variances = fit.variances();
      for (Index j = first; j < frame.dimension(); ++j) {
        const double unit = frame.unit_slope(j);
        const double precision = std::max(0.0, 1 / variances[j] - prior.precision[j]);
        slopes.precision(j - first, k) = precision * square(unit);
        slopes.pull(j - first, k) = gap[j] / variances[j] * unit;
        slopes.origin[j - first] = shared_[j] / unit;
      }
      if (first == 0) continue;
      // The pivot measures the level in its prior's sds.
      fit.pull_back(prior.pivot, 1, whitened);
      const double variance = dot(whitened, whitened);
      const double unit = frame.unit * prior.pivot[0];
      levels.precision(0, k) = std::max(0.0, 1 / variance - 1) * square(unit);
      levels.pull(0, k) = dot(prior.pivot, gap) / variance * unit;
      levels.origin[0] = dot(prior.pivot, shared_) / unit;
    }
    return {levels, slopes};
  }

  void learn_levels(const Estimates& levels, std::span<GlmArm*> members) {
    Estimates::Table extra(1, members.size());
    for (Index k = 0; k < extra.size(); ++k) {
      extra(k) = members[k]->unusual * square(defaults::kUnusualSd);
    }
    const Eigen::ArrayXd wide = Eigen::ArrayXd::Constant(1, square(defaults::kWideLevelSd));
    level_variance_ = posterior_variance(level_variance_, [&](double variance) {
      return levels.log_evidence(variance + extra, wide);
    });
    const auto each_at = [&](double unusual) {
      return levels.log_evidence_of_each(
          Estimates::Table::Constant(1, extra.size(), level_variance(unusual)));
    };
    const Estimates::Table odds =
        (1 / defaults::kUnusualShare - 1) * (each_at(0) - each_at(1)).min(200.0).exp();
    for (Index k = 0; k < odds.size(); ++k) {
      if (odds(k) >= 0) members[k]->unusual = 1 / (1 + odds(k));
    }
  }

  // MacKay's step under a Student-t prior of ν degrees of freedom:
  //   s_j = (ν + Σ mean² / variance at s_j = 1) / (ν + Σ the share of each that the rows determine)
  void learn_scales(const Estimates& slopes, const Frame& frame) {
    const Eigen::ArrayXd own = variances(&GroupVariances::own, frame);
    const Eigen::ArrayXd shared = variances(&GroupVariances::shared, frame);
    const Estimates::Table each = own.replicate(1, slopes.pull.cols());
    const Estimates::Table kept = (1 + slopes.precision * each).inverse();
    Eigen::ArrayXd squares = own * (slopes.pull * kept).square().rowwise().sum();
    Eigen::ArrayXd known = (1 - kept).rowwise().sum();
    if (pools_) {
      // Part of what the arms' own slopes seem to determine is the shared one.
      const Eigen::ArrayXd pooled = slopes.pooled(each).precision;
      const Eigen::ArrayXd variance = shared / (1 + pooled * shared);
      squares += slopes.origin.square() / shared;
      known += variance * (pooled - own * (slopes.precision * kept).square().rowwise().sum());
    }
    const double freedom = defaults::kScaleFreedom;
    const Eigen::ArrayXd scales = (freedom + scales_ * squares) / (freedom + known);
    if (scales.allFinite()) scales_ = scales.min(1e12);
  }

  bool pools_;
  Index slot_features_;
  Vector shared_;  // as θ, less the frame's level
  double level_variance_ = 1;
  std::vector<Group> groups_;
  Eigen::ArrayXd scales_;  // s_j
};

}  // namespace ulmc
