// The arms of the paper's Gaussian location model. They share nothing but the clock.
#pragma once

#include "ulmc/policy/observations.hpp"
#include "ulmc/posterior/location.hpp"
#include "ulmc/sampling/sampler.hpp"

namespace ulmc {

struct LocationSettings {
  std::vector<double> noise_sd, prior_mean, prior_sd;
};

class LocationArms {
 public:
  using Settings = LocationSettings;

  LocationArms(const Settings& settings, const Sampler& sampler, double, double half_life,
               Index max_history)
      : clock_(half_life) {
    const Vector blank(std::ssize(settings.prior_mean));
    model_ = {blank, blank, blank, sampler.is_plain() ? max_history : 0};
    model_.noise_precision = view(settings.noise_sd).cwiseAbs2().cwiseInverse();
    model_.prior_mean = view(settings.prior_mean);
    model_.prior_precision = view(settings.prior_sd).cwiseAbs2().cwiseInverse();
  }

  Index size() const { return std::ssize(arms_); }
  Index dimension() const { return model_.prior_mean.size(); }
  Index features() const { return dimension(); }
  Index first_slope() const { return 0; }

  void add() { arms_.emplace_back(model_); }
  void remove(Index arm) { arms_.erase(arms_.begin() + arm); }

  const Vector& centre(Index arm) const { return arms_[arm].centre(); }
  const Location& target(Index arm) const { return arms_[arm]; }
  const Location& settled(Index arm) const { return arms_[arm]; }
  Index version(Index arm) const { return arms_[arm].version(); }
  Index epoch(Index) const { return 0; }  // whitened, the posterior never changes
  bool has_data(Index arm) const { return arms_[arm].has_data(); }

  void encode_question(Values context, Vector& z) const { z = view(context); }
  void settle_if_moved(Index, double) {}
  void to_coefficients(Vector&) const {}
  double mean_reward(double score) const { return score; }

  void check(const Observation& observation) const {
    check_values("observed vector", observation.reward, dimension());
  }
  void check_together(Values, Values) const {}

  void update(const Observation& observation, Workspace&) {
    arms_[observation.arm].observe(observation.reward, observation.weight);
    if (!clock_.advance()) return;
    for (Location& arm : arms_) arm.decay(clock_.factor());
  }

  bool suits_refit(Index count) const { return count >= 20'000; }
  void refit(const Observations& observations, Workspace& work) {
    for (Index i = 0; i < observations.size(); ++i) {
      Heartbeat::report(100 + 50.0 * dimension());
      update(observations[i], work);
    }
  }

  void serialize(const Archive& archive) {
    archive("clock", clock_);
    for (Index arm = 0; arm < size(); ++arm) archive(std::to_string(arm), arms_[arm]);
  }

 private:
  LocationModel model_;
  Clock clock_;
  std::vector<Location> arms_;
};

}  // namespace ulmc
