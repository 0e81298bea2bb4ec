// The parts of a regression's prior and noise that the user left to be learned from all the arms.
#pragma once

#include <optional>

#include "ulmc/policy/coordinates.hpp"
#include "ulmc/policy/scales.hpp"
#include "ulmc/posterior/regression.hpp"

namespace ulmc {

struct PriorSettings {
  bool intercept = true;
  std::vector<double> slope_mean, slope_sd;  // both empty if adaptive
  std::optional<double> intercept_mean, intercept_sd, noise_sd;
};

class AdaptivePrior {
 public:
  AdaptivePrior(PriorSettings settings, Index dimension, bool gaussian)
      : scales(dimension), settings_(std::move(settings)), gaussian_(gaussian) {}

  bool learns_noise() const { return gaussian_ && !settings_.noise_sd; }
  bool learns_slopes() const { return settings_.slope_sd.empty(); }
  bool learns_intercept() const { return settings_.intercept && !settings_.intercept_sd; }

  // Estimates everything again from `arms`, which were fitted under `model.prior`, and replaces it.
  void update(RegressionModel& model, const Coordinates& coordinates,
              const std::vector<Regression>& arms) {
    if (learns_noise() && !arms.empty()) pool_noise(model.prior, arms);

    // η is in the rewards' units for a Gaussian likelihood, and has none otherwise.
    const Index dimension = coordinates.dimension();
    const bool centred = coordinates.has_intercept();
    const double offset = coordinates.reward_origin();
    const Spread reward = scales.measure(dimension, centred, offset != 0 ? std::abs(offset) : 1);
    unit_ = gaussian_ ? std::max(reward.scale, settings_.noise_sd.value_or(0)) : 1;

    Prior& prior = model.prior = Prior(dimension);
    Vector pivot(dimension);  // the features at which the intercept's prior holds
    double energy = 0;
    for (Index j = coordinates.first_slope(); j < dimension; ++j) {
      const double origin = coordinates.origin()[j];
      const Spread spread = scales.measure(j, centred, origin != 0 ? std::abs(origin) : 1);
      pivot[j] = learns_intercept() ? spread.centre : -origin;
      if (learns_slopes()) {
        prior.precision[j] = square(spread.scale / (kSlopeSd * unit_));
        energy += spread.energy;
      } else {
        prior.mean[j] = settings_.slope_mean[j - coordinates.first_slope()];
        prior.precision[j] = 1 / square(settings_.slope_sd[j - coordinates.first_slope()]);
      }
    }
    // Many features share one budget, or together they would explain any rewards at all.
    prior.precision *= std::max(1.0, energy * square(kSlopeSd / kTotalSd));
    if (!centred) return;
    const double level = learns_intercept() ? model.likelihood->level(scales.rewards(reward.centre))
                                            : settings_.intercept_mean.value_or(0) - offset;
    prior.mean[0] = level - dot(pivot, prior.mean);
    pivot[0] = 1;
    prior.pivot = pivot / settings_.intercept_sd.value_or(kInterceptSd * unit_);
  }

  double fresh_noise() const {
    return learns_noise() ? noise_ + square(unit_) : square(settings_.noise_sd.value_or(1));
  }

  // An arm's noise variance is the pooled one, raised while the arm has few rows to spare or if its
  // own residuals are larger: too little noise locks a policy onto one arm, too much only slows it.
  double noise(const Prior& prior, const Regression& arm) const {
    if (!learns_noise()) return fresh_noise();
    const double spare = spare_rows(prior, arm);
    const double own = (arm.residual_squares() + 20 * noise_) / (spare + 20);
    return std::max(own, noise_) + square(unit_) * (std::pow(3, -spare) + 1e-12);
  }

  void serialize(const Archive& archive) {
    archive("scales", scales);
    archive("unit", unit_);
    archive("noise", noise_);
  }

  Scales scales;

 private:
  // Prior sds of η: at the features' centre, for one scale of one feature, and from all features.
  static constexpr double kInterceptSd = 2, kSlopeSd = 1.5, kTotalSd = 6;

  // How many of the slopes the data, not the prior, determine.
  static double determined_slopes(const Prior& prior, const Regression& arm) {
    const Eigen::VectorXd variances = arm.gaussian().root().rowwise().squaredNorm();
    return std::max(0.0, (prior.precision.array() > 0).count() - variances.dot(prior.precision));
  }

  double spare_rows(const Prior& prior, const Regression& arm) const {
    return std::max(0.0, arm.count() - determined_slopes(prior, arm) - settings_.intercept);
  }

  void pool_noise(const Prior& prior, const std::vector<Regression>& arms) {
    std::vector<std::pair<double, double>> estimates;  // a variance, and its degrees of freedom
    for (const Regression& arm : arms) {
      const double spare = arm.count() > 0 ? spare_rows(prior, arm) : 0;
      if (spare >= 0.5) estimates.emplace_back(arm.residual_squares() / spare, spare);
    }
    // One arm's wild reward must not set the others' noise: cap at 25 times the median.
    std::sort(estimates.begin(), estimates.end());
    const auto varied = std::find_if(estimates.begin(), estimates.end(),
                                     [&](auto e) { return e.first > 1e-6 * square(unit_); });
    const double cap = varied == estimates.end()
                           ? square(unit_)
                           : 25 * varied[(estimates.end() - varied - 1) / 2].first;
    double squares = 0, freedom = 0;
    for (const auto& [variance, spare] : estimates) {
      squares += spare * std::min(variance, cap);
      freedom += spare;
    }
    noise_ = freedom > 0 ? squares / freedom : 0;
  }

  PriorSettings settings_;
  bool gaussian_;
  double unit_ = 1, noise_ = 0;
};

}  // namespace ulmc
