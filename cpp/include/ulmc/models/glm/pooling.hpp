// What the arms say about each other's prior: how far their intercepts and slopes lie apart, and
// which slopes they have in common. Each spread is a high estimate from the Laplace evidence,
// since one that is too small locks a policy in and one that is too large only slows it.
#pragma once

#include "ulmc/models/glm/given_prior.hpp"

namespace ulmc {

// Coefficients that share a prior variance, as their data alone would have them, in prior sds.
class Spreads {
 public:
  // `count` coefficients, with the sums of their squared deviations and of the shares of their
  // prior variances that the data have removed.
  void add(double count, double squares, double known) {
    const double left = std::max(1 - known / count, 1e-9);
    if (known > 1e-9) groups_.push_back({count, known / count / left, squares / square(left)});
  }

  // The factor for the variance, by MacKay's iteration, `margin` standard errors above the best.
  double factor(double margin, double least, double most) const {
    double scale = 1;
    for (int iteration = 0; iteration < 12 && !groups_.empty(); ++iteration) {
      double squares = 0, known = 0, information = 0;
      for (const auto& [count, precision, pulls] : groups_) {
        const double left = 1 / (1 + scale * precision), share = scale * precision * left;
        squares += scale * pulls * square(left), known += count * share,
            information += count * square(share);
      }
      const double ratio = (squares + margin * std::sqrt(2 * information)) / known;
      scale = std::clamp(scale * (ratio > 0.1 ? std::min(ratio, 10.0) : 0.1), std::min(least, most),
                         most);
    }
    return scale;
  }

 private:
  struct Group {
    double count, precision, pulls;
  };
  std::vector<Group> groups_;
};

struct Pooling {
  // Shares of the widest priors' variances. Where the slopes are large, wide ones cost little.
  double level(bool is_new) const { return is_new ? new_share : level_share; }
  double slopes() const { return std::min(1.0, slope_share * (1 + slope_share / kLarge)); }
  double slope(Index j) const { return own.empty() ? slopes() : std::max(slopes(), own[j]); }

  void measure(const std::vector<GlmArm>& arms, Index first_slope, const RewardSummary& rewards) {
    measured = true;
    double rows = 0;
    for (const GlmArm& arm : arms) rows += arm.data().count;
    // A policy that is mostly right sees only its wins, in which features seem to say nothing.
    const double least = std::max(kLeast, std::pow(kRows / (rows * shortfall(rewards) + 1), 3));
    if (first_slope > 0) measure_levels(arms, least);
    // The estimate is rough far from the present prior, so it falls only as fast as rows come.
    const double fall = std::min(0.6, std::pow(std::exchange(last_rows, rows) / (rows + 1), 3));
    if (arms[0].dimension() > first_slope)
      measure_slopes(arms, first_slope, std::max(least, fall * slope_share));
  }

  void keep(const Snapshot& snapshot, Index dimension) {
    snapshot.unless_zero("measured", measured);
    if (!measured) return;
    snapshot("level_share", level_share), snapshot("slope_share", slope_share);
    snapshot("rows", last_rows), snapshot("level_shift", level_shift),
        snapshot("new_shift", new_shift), snapshot("new_share", new_share),
        snapshot("idleness", idleness), snapshot("common", common), snapshot("own", own);
    snapshot.require(level_share > 0 && new_share > 0 && slope_share > 0 &&
                         (common.empty() || std::ssize(common) == dimension) &&
                         (own.empty() || std::ssize(own) == dimension),
                     "common");
  }

  bool measured = false;
  double last_rows = 0;
  double level_share = 1, slope_share = 1;               // of the widest priors' variances
  double level_shift = 0, new_shift = 0, new_share = 1;  // from the η that fits all the rewards
  double idleness = 0;                                   // 1 if the features seem to say nothing
  std::vector<double> common;  // the slopes' prior mean, if it is not zero
  std::vector<double> own;     // the shares of the features that stand out, if any do

 private:
  // Standard errors above the best estimate. With less, a slope or an arm that began badly stays
  // hidden; with more, useless features cost more and a new arm takes too much of the traffic.
  static constexpr double kMargin = 0.2, kLevelMargin = 1;
  static constexpr double kFewSlopes =
      20;  // so many get one more, since narrowing saves them little
  // Rows that fell short before a prior may narrow. With fewer, sharp classes are lost for a while.
  static constexpr double kRows = 90;
  static constexpr double kLeast = 1e-8, kLeastNew = 1 / 400.0, kLeastPlayed = 1 / 12.0,
                          kLarge = 0.05, kManyArms = 100;

  // An arm that has rows is centred on the pooled rewards. These are mostly the best arms', so one
  // that began badly gets another turn. A new arm, or one of very many, is centred among the
  // others.
  void measure_levels(const std::vector<GlmArm>& arms, double least) {
    std::vector<std::array<double, 3>> found;  // a deviation in prior sds, its known share, 1 / sd
    Vector whitened(arms[0].dimension());
    double gaps = 0, known = 0;
    for (const GlmArm& arm : arms) {
      if (arm.data().count == 0) continue;
      const Prior& prior = arm.data().prior;
      const Gaussian& fit = arm.current().gaussian();
      fit.carry(prior.pivot, 1, whitened);
      found.push_back({dot(prior.pivot, fit.centre) - dot(prior.pivot, prior.mean),
                       1 - dot(whitened, whitened), prior.pivot[0]});
      gaps += found.back()[0] / prior.pivot[0], known += found.back()[1];
    }
    const double step = known > 1e-9 ? gaps / known : 0;
    new_shift = level_shift + step;
    level_shift = new_shift * found.size() / (found.size() + kManyArms);
    Spreads played, centred;
    for (const auto& [gap, share, sharpness] : found)
      played.add(1, square(gap), share),
          centred.add(1, square(gap - share * step * sharpness), share);
    const auto estimate = [&, used = level_share](const Spreads& spreads, double floor) {
      return used * spreads.factor(kLevelMargin, std::max(least, floor) / used, 1 / used);
    };
    new_share = estimate(centred, kLeastNew), level_share = estimate(played, kLeastPlayed);
  }

  void measure_slopes(const std::vector<GlmArm>& arms, Index first, double least) {
    const Index size = arms[0].dimension();
    Spreads spreads;
    Vector known(size), shift(size), scores(size), precisions(size);
    double count = 0;
    for (const GlmArm& arm : arms) {
      if (arm.data().count == 0) continue;
      const Prior& prior = arm.data().prior;
      const Gaussian& fit = arm.current().gaussian();
      const Eigen::VectorXd variances = fit.root().rowwise().squaredNorm();
      double squares = 0, shares = 0;
      for (Index j = first; j < size; ++j) {
        const double share = std::max(0.0, 1 - variances[j] * prior.precision[j]);
        const double deviation = (fit.centre[j] - prior.mean[j]) * std::sqrt(prior.precision[j]);
        if (slope(j) == slopes()) squares += square(deviation), shares += share;
        if (const double left = std::max(1 - share, 1e-9); share > 1e-12)
          scores[j] += square(deviation) / (share * left), precisions[j] += share / left;
        known[j] += share, shift[j] += deviation;
      }
      // Few rows determine few directions, however many features there are.
      spreads.add(std::min<double>(size - first, std::max(1.0, arm.data().count)), squares, shares);
      count += 1;
    }
    if (count > 1) find_common(arms, known, shift);
    find_own(scores, precisions, count);
    const double used = slopes(), unknown = 1 - known.sum() / std::max(1.0, count * (size - first));
    slope_share = used * spreads.factor(kMargin + kFewSlopes / (count * (size - first)),
                                        least / used, 1 / used);
    const double widest = own.empty() ? slopes() : std::max(slopes(), std::ranges::max(own));
    idleness = std::pow(1 - widest, 8) * square(unknown);
  }

  // The share of the rewards' range by which their mean falls short of the best.
  static double shortfall(const RewardSummary& rewards) {
    if (rewards.sample.empty()) return 0;
    const auto [low, high] = std::ranges::minmax(rewards.sample);
    return rewards.mean > high ? 1
           : high > low        ? std::min(1.0, (high - rewards.mean) / (high - low))
                               : 0;
  }

  // A feature whose slopes are too large to be chance keeps a variance of its own, or many useless
  // ones would drown it. `scores` are its χ² statistics over the arms.
  void find_own(const Vector& scores, const Vector& precisions, double arms) {
    const double rarity = std::log(scores.size()),
                 chance = arms + 2 * std::sqrt(arms * rarity) + 2 * rarity;
    std::vector<double> found;
    for (Index j = 0; j < scores.size(); ++j) {
      if (!(scores[j] > chance)) continue;
      found.resize(scores.size());
      found[j] = std::min(1.0, slope(j) * 2 * (scores[j] - arms) / precisions[j]);
    }
    own = std::move(found);
  }

  // One step towards the mean of the arms' slopes, shrunk to nothing unless it is clearly there.
  void find_common(const std::vector<GlmArm>& arms, const Vector& known, const Vector& shift) {
    const Index size = known.size();
    const Prior& prior = arms[0].data().prior;
    Vector root(size), now(size), step(size), pushed(size), whitened(size);
    root = prior.precision.cwiseSqrt();
    if (!common.empty()) now = root.cwiseProduct(view(common));
    Spreads spreads;
    for (Index j = 0; j < size; ++j)
      spreads.add(1, square((shift[j] + known[j] * now[j]) / (1 + known[j])),
                  known[j] / (1 + known[j]));
    const double variance = spreads.factor(-2, kLeast, 1 / slopes());
    if (variance < 1e-6) return common.clear();
    double assumed = 0, actual = 0;
    for (Index j = 0; j < size; ++j) {
      if (root[j] == 0) continue;
      step[j] = (shift[j] - now[j] / variance) / (known[j] + 1 / variance);
      assumed += square(step[j]) * (known[j] + 1 / variance), actual += square(step[j]) / variance;
    }
    // Correlated features would all take the same step, and overshoot together.
    pushed = root.cwiseProduct(step);
    for (const GlmArm& arm : arms) {
      if (arm.data().count == 0) continue;
      arm.current().gaussian().carry(pushed, 1, whitened);
      actual += dot(step, step) - dot(whitened, whitened);
    }
    const double length = actual > assumed ? assumed / actual : 1;
    common.resize(size);
    for (Index j = 0; j < size; ++j) common[j] += root[j] > 0 ? length * step[j] / root[j] : 0;
  }
};

}  // namespace ulmc
