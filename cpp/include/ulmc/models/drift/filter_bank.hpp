// Drift in the base rate, b(t), and in each arm's level, u_k(t). Time counts observations.
//
// Both start at zero and revert to it (Ornstein-Uhlenbeck). Nobody knows how fast or how far they
// move, so a bank of Kalman filters runs on the regression's residuals, one for each guess, "no
// drift" among them. Each is weighted by how well it has predicted.
//
// A filter keeps the arms independent given the base:  u_k = intercept_k + slope_k b + noise_k.
// An observation then changes only b and its own arm, and keeps that form exactly. A step in time
// keeps each arm's variance and its covariance with b.
#pragma once

#include "ulmc/models/glm/families/likelihood.hpp"
#include "ulmc/support/defaults.hpp"

namespace ulmc {

class FilterBank {
 public:
  // One arm's rows at one moment, and the regression's η for each.
  struct Rows {
    std::vector<double> eta, reward, weight;  // the weight is over the dispersion
    double variance;                          // of the error that their η have in common
  };

  // Starts after so many observations. They were learned as if nothing drifted, so a drift that is
  // much faster than they are many starts out less likely.
  void begin(double observations) {
    elapsed_ = observations;
    const auto odds = [&](int rung, double even) {
      const double span = std::min(1.0, time_scale(rung, doublings()) / observations);
      return rung < 0 ? 1 : even * square(span);
    };
    for (Index lane = 0; lane < kLanes; ++lane) {
      // A base rate drifts more often than an arm does, and at less cost to decisions.
      weight_[lane] = odds(kOwnRung[lane], defaults::kDriftOdds) *
                      odds(kBaseRung[lane], std::cbrt(defaults::kDriftOdds));
    }
    weight_ /= weight_.sum();
  }

  bool has_begun() const { return elapsed_ > 0; }
  void add_arms(Index count) { arms_.resize(arms_.size() + count); }
  void remove_arm(Index arm) { arms_.erase(arms_.begin() + arm); }

  // The mean of b + u_k.
  double mean(Index arm) const { return (weight_ * lane_means(arms_[arm])).sum(); }
  // Its variance given b, and the variance that it owes to b.
  double own_variance(Index arm) const { return (weight_ * arms_[arm].variance).sum(); }
  double base_variance(Index arm) const {
    return (weight_ * (1 + arms_[arm].slope).square() * base_variance_).sum();
  }

  // Lets `time` pass. `unit` is that of η.
  void advance(double time, double unit) {
    elapsed_ += time;
    if (time != step_.time || doublings() != step_.doublings) step_ = Step(time, doublings());
    const Lanes mean = step_.base.kept * base_mean_;
    const Lanes fresh = square(unit) * step_.base.fresh;
    const Lanes variance = step_.base.kept.square() * base_variance_ + fresh;
    // The old b, given the new one, has this slope and this variance.
    const Lanes ratio = base_variance_ / variance.max(1e-300);
    const Lanes back = step_.base.kept * ratio;
    const Lanes unexplained = fresh * ratio;
    const Lanes& kept = step_.own.kept;
    for (Arm& arm : arms_) {
      arm.intercept = kept * (arm.intercept + arm.slope * (base_mean_ - back * mean));
      arm.variance = kept.square() * (arm.variance + arm.slope.square() * unexplained) +
                     square(unit) * step_.own.fresh;
      arm.slope *= kept * back;
      // Numbers that decay for ever would turn subnormal, which is slow.
      arm.intercept = (arm.intercept + 1e-100) - 1e-100;
      arm.slope = (arm.slope + 1e-30) - 1e-30;
    }
    base_mean_ = mean;
    base_variance_ = variance;
  }

  // The Kalman update, with the rows' loss expanded where it leads.
  void observe(Index position, const Rows& rows, const Likelihood& likelihood) {
    Arm& arm = arms_[position];
    const Lanes loading = 1 + arm.slope;
    const Lanes apart = arm.variance + rows.variance;
    const Lanes variance = apart + loading.square() * base_variance_;
    const auto [loss, slope, curvature] = expand(rows, likelihood, lane_means(arm), variance);
    const Lanes widening = 1 + curvature * variance;
    const Lanes fit = slope.square() * variance / widening / 2 - loss;
    if (!std::isfinite(fit.sum() + widening.sum())) return;
    const Lanes evidence = (fit - fit.maxCoeff()).max(-300.0).exp() / widening.sqrt();

    const Lanes trust = (1 + curvature * apart).inverse();
    const Lanes pull = trust * slope;
    const Lanes precision = trust * curvature;
    arm.intercept -= arm.variance * (pull - precision * loading * base_mean_);
    arm.slope -= arm.variance * precision * loading;
    arm.variance *= trust * (1 + curvature * rows.variance);
    base_variance_ /= 1 + precision * loading.square() * base_variance_;
    base_mean_ -= base_variance_ * loading * pull;

    const double most = std::min(100.0, defaults::kMostEvidence * rows.eta.size());
    weight_ *= (evidence / evidence.maxCoeff()).max(std::exp(-most));
    weight_ = (weight_ / weight_.sum()).max(defaults::kLeastWeight);
    weight_ /= weight_.sum();
  }

  // Forgetting the rows forgets what they said of the drift.
  void decay(double factor) {
    base_mean_ *= factor;
    for (Arm& arm : arms_) arm.intercept *= factor;
  }

  void serialize(const Snapshot& snapshot) {
    snapshot.unless_zero("elapsed", elapsed_);
    if (!has_begun()) return;
    snapshot("weight", weight_);
    snapshot("base_mean", base_mean_);
    snapshot("base_variance", base_variance_);
    for (std::size_t arm = 0; arm < arms_.size(); ++arm) {
      snapshot.at(arm)("intercept", arms_[arm].intercept);
      snapshot.at(arm)("slope", arms_[arm].slope);
      snapshot.at(arm)("variance", arms_[arm].variance);
    }
  }

 private:
  // A lane is a filter. It pairs two rungs of a ladder that runs from fast and large drift to slow
  // and small drift, in equal ratios. The rung -1 is no drift.
  static constexpr Index kLanes = 16, kTopRung = 3;
  using Lanes = Eigen::Array<double, kLanes, 1>;
  using Rungs = std::array<int, kLanes>;
  static constexpr Rungs kOwnRung{-1, -1, -1, -1, 3, 3, 3, 3, 2, 2, 2, 2, 1, 1, 1, 0};
  static constexpr Rungs kBaseRung{-1, 3, 2, 1, -1, 3, 2, 1, -1, 3, 2, 1, -1, 2, 1, -1};

  struct Arm {
    Lanes intercept = Lanes::Zero(), slope = Lanes::Zero(), variance = Lanes::Zero();
  };

  // The slowest rung keeps up with the data, by doubling.
  double doublings() const {
    return std::max(0, std::ilogb(4 * elapsed_ / defaults::kSlowestTime));
  }

  static double time_scale(int rung, double doublings) {
    const double span = std::exp2(doublings) * defaults::kSlowestTime / defaults::kFastestTime;
    return defaults::kFastestTime * std::pow(span, 1.0 * rung / kTopRung);
  }

  // Over a step, a process keeps the share `kept` of its value and gains the variance `fresh`.
  struct Transition {
    Transition(const Rungs& rungs, double time, double doublings) {
      for (Index lane = 0; lane < kLanes; ++lane) {
        const double place = 1.0 * rungs[lane] / kTopRung;
        const double reversions = time / time_scale(rungs[lane], doublings);
        const double sd =
            defaults::kFastestSd * std::pow(defaults::kSlowestSd / defaults::kFastestSd, place);
        kept[lane] = std::exp(-std::min(reversions, 50.0));
        fresh[lane] = rungs[lane] < 0 ? 0 : -square(sd) * std::expm1(-2 * reversions);
      }
    }

    Lanes kept, fresh;
  };

  struct Step {
    Step(double time, double doublings)
        : time(time),
          doublings(doublings),
          own(kOwnRung, time, doublings),
          base(kBaseRung, time, doublings) {}

    double time, doublings;
    Transition own, base;
  };

  // A loss as a quadratic in the shift of η.
  struct Expansion {
    Lanes loss, slope, curvature;
  };

  Lanes lane_means(const Arm& arm) const { return arm.intercept + (1 + arm.slope) * base_mean_; }

  static Expansion loss_at(const Rows& rows, const Likelihood& likelihood, const Lanes& shift) {
    constexpr Index kRun = 16;
    Eigen::Array<double, kLanes, kRun> eta, reward, loss, slope, curvature;
    Expansion total{Lanes::Zero(), Lanes::Zero(), Lanes::Zero()};
    for (Index first = 0; first < std::ssize(rows.eta); first += kRun) {
      const Index count = std::min(kRun, std::ssize(rows.eta) - first);
      const Index size = count * kLanes;
      Heartbeat::report(40.0 * size);
      for (Index i = 0; i < count; ++i) {
        eta.col(i) = rows.eta[first + i] + shift;
        reward.col(i).setConstant(rows.reward[first + i]);
      }
      likelihood.expand({eta.data(), size}, {reward.data(), size}, {loss.data(), size},
                        {slope.data(), size}, {curvature.data(), size});
      for (Index i = 0; i < count; ++i) {
        total.loss += rows.weight[first + i] * loss.col(i);
        total.slope += rows.weight[first + i] * slope.col(i);
        total.curvature += rows.weight[first + i] * curvature.col(i);
      }
    }
    return total;
  }

  // Finds each filter's posterior mode by Newton's method. Returns the quadratic that fits the loss
  // there, about the filter's prior `mean`.
  static Expansion expand(const Rows& rows, const Likelihood& likelihood, const Lanes& mean,
                          const Lanes& variance) {
    Lanes shift = mean;
    for (int iteration = 0;; ++iteration) {
      auto [loss, slope, curvature] = loss_at(rows, likelihood, shift);
      const Lanes gap = mean - shift;
      loss += gap * (slope + curvature * gap / 2);
      slope += curvature * gap;
      const Lanes step = gap - slope * variance / (1 + curvature * variance);
      // The quadratic's error is about curvature × step³.
      const bool is_near = (curvature * step.abs().cube() < 0.05 && step.abs() < 1).all();
      if (is_near || likelihood.is_gaussian() || iteration == 20) return {loss, slope, curvature};
      shift += step.min(1.5).max(-1.5);
    }
  }

  double elapsed_ = 0;
  Lanes weight_ = Lanes::Zero();
  Lanes base_mean_ = Lanes::Zero(), base_variance_ = Lanes::Zero();
  std::vector<Arm> arms_;
  Step step_{1, 0};
};

}  // namespace ulmc
