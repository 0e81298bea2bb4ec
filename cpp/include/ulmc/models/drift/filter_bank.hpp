// Drift in the base rate, b(t), and in each arm's intercept, u_k(t). Time is the total weight of
// the observations.
//
// Both are Ornstein-Uhlenbeck processes that start at zero and revert to it. Their time scales and
// sds are unknown, so a bank of Kalman filters runs on the regression's residuals, one for each
// hypothesis, "no drift" among them. The filters are averaged, each weighted by how well it has
// predicted.
//
// Late rewards set a horizon H (policy/waiting.hpp). A filter follows a change within about √τ / sd
// rows, which is far sooner than its time scale τ. So each time scale is raised to (sd × H)².
//
// Each filter treats the arms as independent given b:
//
//   b ~ N(base_mean, base_variance)        u_k | b ~ N(intercept_k + slope_k b, variance_k)
//
// An observation then changes only b and its own arm, and keeps that form exactly. A step in time
// is approximate: it matches each arm's mean, variance and covariance with b.
#pragma once

#include "ulmc/models/glm/families/likelihood.hpp"
#include "ulmc/support/defaults.hpp"

namespace ulmc {

class FilterBank {
 public:
  // One arm's rows at one moment, and the regression's η for each.
  struct Rows {
    std::vector<double> eta, reward;
    std::vector<double> weight;  // divided by the dispersion
    double variance;             // of the error that the rows' η have in common
  };

  // The earlier `observations` were learned as if nothing drifted.
  void begin(double observations) {
    elapsed_ = observations;
    set_prior_weights(observations);
  }

  // Forgets the drift and the filters' weights.
  void forget() {
    base_mean_ = base_variance_ = Lanes::Zero();
    std::ranges::fill(arms_, Arm());
    set_prior_weights(/*calm_rows=*/1);
  }

  bool has_begun() const { return elapsed_ > 0; }
  void add_arms(Index count) { arms_.resize(arms_.size() + count); }
  void remove_arm(Index arm) { arms_.erase(arms_.begin() + arm); }

  // The mean of b + u_k.
  [[gnu::flatten]] double mean(Index arm) const { return (weight_ * lane_means(arms_[arm])).sum(); }
  // Within a filter, the variance of b + u_k has two parts: that of u_k given b, and that which
  // comes from b. Each is averaged over the filters.
  double independent_variance(Index arm) const { return (weight_ * arms_[arm].variance).sum(); }
  double base_variance(Index arm) const {
    return (weight_ * (1 + arms_[arm].slope).square() * base_variance_).sum();
  }

  // The Kalman prediction step, over `time`. `unit` is the frame's unit of η.
  [[gnu::flatten]] void advance(double time, double horizon, double unit) {
    elapsed_ += time;
    // The horizon is rounded down to a power of √2, so that the cached step usually serves.
    const double rounded = horizon < 1 ? 0 : std::sqrt(std::ldexp(1, std::ilogb(square(horizon))));
    const Pace pace{time, doublings(), rounded};
    if (pace != step_.pace) step_ = Step(pace);
    const Lanes mean = step_.base.persistence * base_mean_;
    const Lanes innovation = square(unit) * step_.base.innovation;
    const Lanes variance = step_.base.persistence.square() * base_variance_ + innovation;
    // The regression of the old b on the new one: its slope, and its residual variance.
    const Lanes ratio = base_variance_ / variance.max(1e-300);
    const Lanes backward_slope = step_.base.persistence * ratio;
    const Lanes backward_variance = innovation * ratio;
    const Lanes& persistence = step_.arm.persistence;
    for (Arm& arm : arms_) {
      arm.intercept =
          persistence * (arm.intercept + arm.slope * (base_mean_ - backward_slope * mean));
      arm.variance =
          persistence.square() * (arm.variance + arm.slope.square() * backward_variance) +
          square(unit) * step_.arm.innovation;
      arm.slope *= persistence * backward_slope;
      // Adding and subtracting a constant rounds tiny values to zero. They would otherwise decay
      // into subnormal numbers, which are slow.
      arm.intercept = (arm.intercept + 1e-100) - 1e-100;
      arm.slope = (arm.slope + 1e-30) - 1e-30;
    }
    base_mean_ = mean;
    base_variance_ = variance;
  }

  // The Kalman update for one arm's rows, with their loss expanded at each filter's posterior mode.
  [[gnu::flatten]] void observe(Index position, const Rows& rows, const Likelihood& likelihood) {
    Arm& arm = arms_[position];
    // The rows see b + u_k, plus the regression's error. `loading` is the slope of that sum in b.
    const Lanes loading = 1 + arm.slope;
    const Lanes variance_given_base = arm.variance + rows.variance;
    const Lanes variance = variance_given_base + loading.square() * base_variance_;
    const auto [loss, slope, curvature] = expand(rows, likelihood, lane_means(arm), variance);
    // Each filter's marginal likelihood of the rows, by Laplace's approximation.
    const Lanes variance_ratio = 1 + curvature * variance;
    const Lanes fit = slope.square() * variance / variance_ratio / 2 - loss;
    if (!std::isfinite(fit.sum() + variance_ratio.sum())) return;
    const Lanes evidence = (fit - fit.maxCoeff()).max(-300.0).exp() / variance_ratio.sqrt();

    // The loss's slope and curvature in loading × b, with the other terms integrated out.
    const Lanes shrinkage = (1 + curvature * variance_given_base).inverse();
    const Lanes marginal_slope = shrinkage * slope;
    const Lanes marginal_curvature = shrinkage * curvature;
    arm.intercept -= arm.variance * (marginal_slope - marginal_curvature * loading * base_mean_);
    arm.slope -= arm.variance * marginal_curvature * loading;
    arm.variance *= shrinkage * (1 + curvature * rows.variance);
    base_variance_ /= 1 + marginal_curvature * loading.square() * base_variance_;
    base_mean_ -= base_variance_ * loading * marginal_slope;

    // Bayes' rule for the filters' weights. The log likelihood ratio is capped in proportion to the
    // number of rows, so that one huge reward cannot pass for a change. No weight falls to zero.
    const double most_nats = std::min(100.0, defaults::kMostEvidence * rows.eta.size());
    weight_ *= (evidence / evidence.maxCoeff()).max(std::exp(-most_nats));
    weight_ = (weight_ / weight_.sum()).max(defaults::kLeastWeight);
    weight_ /= weight_.sum();
  }

  // Shrinks the estimated drift by the factor by which the rows are forgotten.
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
  // Each filter is one lane of a SIMD array. Its hypothesis is a rung for u_k and a rung for b, on
  // a geometric ladder from fast, large drift (rung 0) to slow, small drift (`kTopRung`). The rung
  // -1 means no drift.
  static constexpr Index kLanes = 16, kTopRung = 3;
  using Lanes = Eigen::Array<double, kLanes, 1>;
  using Rungs = std::array<int, kLanes>;
  static constexpr Rungs kArmRung{-1, -1, -1, -1, 3, 3, 3, 3, 2, 2, 2, 2, 1, 1, 1, 0};
  static constexpr Rungs kBaseRung{-1, 3, 2, 1, -1, 3, 2, 1, -1, 3, 2, 1, -1, 2, 1, -1};

  struct Arm {
    Lanes intercept = Lanes::Zero(), slope = Lanes::Zero(), variance = Lanes::Zero();
  };

  // How many times the slowest time scale has doubled, to stay above twice the elapsed time.
  double doublings() const {
    return std::max(0, std::ilogb(4 * elapsed_ / defaults::kSlowestTime));
  }

  // A time scale that is much shorter than the rows so far without drift starts out less likely.
  void set_prior_weights(double calm_rows) {
    const auto odds = [&](int rung, double prior_odds) {
      const double scale_ratio = std::min(1.0, time_scale(rung, doublings()) / calm_rows);
      return rung < 0 ? 1 : prior_odds * square(scale_ratio);
    };
    for (Index lane = 0; lane < kLanes; ++lane) {
      // A base rate drifts more often than an arm does, and at less cost to decisions.
      weight_[lane] = odds(kArmRung[lane], defaults::kDriftOdds) *
                      odds(kBaseRung[lane], std::cbrt(defaults::kDriftOdds));
    }
    weight_ /= weight_.sum();
  }

  static double time_scale(int rung, double doublings) {
    const double span = std::exp2(doublings) * defaults::kSlowestTime / defaults::kFastestTime;
    return defaults::kFastestTime * std::pow(span, 1.0 * rung / kTopRung);
  }

  struct Pace {
    double time, doublings, horizon;
    bool operator==(const Pace&) const = default;
  };

  // Over a step, a process is multiplied by `persistence`, and gains the variance `innovation`.
  struct Transition {
    Transition(const Rungs& rungs, Pace pace) {
      for (Index lane = 0; lane < kLanes; ++lane) {
        const double height = 1.0 * rungs[lane] / kTopRung;
        const double sd =
            defaults::kFastestSd * std::pow(defaults::kSlowestSd / defaults::kFastestSd, height);
        const double reversions = pace.time / std::max(time_scale(rungs[lane], pace.doublings),
                                                       square(sd * pace.horizon));
        persistence[lane] = std::exp(-std::min(reversions, 50.0));
        innovation[lane] = rungs[lane] < 0 ? 0 : -square(sd) * std::expm1(-2 * reversions);
      }
    }

    Lanes persistence, innovation;
  };

  struct Step {
    [[gnu::noinline]] Step(Pace pace) : pace(pace), arm(kArmRung, pace), base(kBaseRung, pace) {}

    Pace pace;
    Transition arm, base;
  };

  // A loss as a quadratic in the shift of η.
  struct Expansion {
    Lanes loss, slope, curvature;
  };

  Lanes lane_means(const Arm& arm) const { return arm.intercept + (1 + arm.slope) * base_mean_; }

  // The rows' total loss and its derivatives, with each filter's `shift` added to every η.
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
    constexpr int kMostIterations = 20;
    constexpr double kLongestStep = 1.5;
    for (int iteration = 0;; ++iteration) {
      auto [loss, slope, curvature] = loss_at(rows, likelihood, shift);
      const Lanes to_mean = mean - shift;
      loss += to_mean * (slope + curvature * to_mean / 2);
      slope += curvature * to_mean;
      const Lanes step = to_mean - slope * variance / (1 + curvature * variance);
      // The quadratic's error is about curvature × step³.
      const bool is_near = (curvature * step.abs().cube() < 0.05 && step.abs() < 1).all();
      if (is_near || likelihood.is_gaussian() || iteration == kMostIterations) {
        return {loss, slope, curvature};
      }
      shift += step.min(kLongestStep).max(-kLongestStep);
    }
  }

  double elapsed_ = 0;
  Lanes weight_ = Lanes::Zero();
  Lanes base_mean_ = Lanes::Zero(), base_variance_ = Lanes::Zero();
  std::vector<Arm> arms_;
  Step step_{{1, 0, 0}};  // the last transition, cached
};

}  // namespace ulmc
