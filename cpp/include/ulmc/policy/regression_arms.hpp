// The arms of a regression model: what they share, and whose turn it is for upkeep.
#pragma once

#include "ulmc/policy/adaptive_prior.hpp"
#include "ulmc/policy/opening.hpp"
#include "ulmc/posterior/regression_target.hpp"
#include "ulmc/sampling/sampler.hpp"

namespace ulmc {

struct RegressionSettings {
  std::shared_ptr<const Likelihood> likelihood;
  PriorSettings prior;
  Index features;
  bool refuse_outliers = true;
};

class RegressionArms {
 public:
  using Settings = RegressionSettings;

  RegressionArms(Settings settings, const Sampler& sampler, double temperature, double half_life,
                 Index max_history)
      : settings_(std::move(settings)),
        coordinates_(settings_.features, settings_.prior.intercept),
        model_{settings_.likelihood, Prior(dimension()),
               is_gaussian() && !sampler.is_plain() ? 0 : max_history,
               !is_gaussian() && sampler.scheme != Scheme::kGaussian,
               std::sqrt(std::max(temperature, 1.0))},
        adaptive_(settings_.prior, dimension(), is_gaussian()),
        feature_limits_(features()),
        reward_limits_(1),
        clock_(half_life),
        shifted_(sampler.precondition),
        z_(dimension()) {
    if (settings_.refuse_outliers) opening_.emplace(features());
    adaptive_.update(model_, coordinates_, arms_);
  }

  Index size() const { return std::ssize(arms_); }
  Index features() const { return coordinates_.features(); }
  Index dimension() const { return coordinates_.dimension(); }
  Index first_slope() const { return coordinates_.first_slope(); }

  void add() { arms_.emplace_back(model_, adaptive_.fresh_noise()); }
  void remove(Index arm) {
    arms_.erase(arms_.begin() + arm);
    if (opening_) opening_->remove_arm(arm);
  }

  const Vector& centre(Index arm) const { return arms_[arm].gaussian().centre(); }
  RegressionTarget target(Index arm) const { return RegressionTarget::current(model_, arms_[arm]); }
  RegressionTarget settled(Index arm) const {
    return RegressionTarget::settled(model_, arms_[arm]);
  }
  Index version(Index arm) const { return arms_[arm].version(); }
  Index epoch(Index arm) const { return arms_[arm].epoch(); }
  bool has_data(Index arm) const { return arms_[arm].count() > 0; }

  void encode(Values context, Vector& z) const { coordinates_.encode(context, z); }

  // For deciding. A feature that has never varied has no scale yet, so its units must not count.
  void encode_question(Values context, Vector& z) const {
    encode(context, z);
    if (adaptive_.learns_slopes() && adaptive_.learns_intercept())
      adaptive_.scales.drop_unscaled(z);
  }

  void settle_if_moved(Index arm, double tolerance) { arms_[arm].settle_if_moved(tolerance); }

  void to_coefficients(Vector& theta) const { coordinates_.to_coefficients(theta); }
  double mean_reward(double score) const {
    return model_.likelihood->mean_reward(score + coordinates_.reward_origin());
  }

  void check(const Observation& observation) const {
    check_values("reward", observation.reward, 1);
    model_.likelihood->check_reward(observation.reward[0]);
  }

  void check_together(Values contexts, Values rewards) const {
    model_.likelihood->try_rewards(rewards);
    if (!settings_.refuse_outliers) return;
    feature_limits_.check("feature", contexts.data(), std::ssize(rewards));
    if (has_unbounded_rewards()) {
      reward_limits_.check("the reward", rewards.data(), std::ssize(rewards));
    }
  }

  void update(const Observation& observation, Workspace& work) {
    learn(observation, work);
    if (clock_.advance()) decay(clock_.factor());
    if (opening_) opening_->add(observation);
    if (opening_ && opening_->is_complete()) close_opening(work);
    maintain(arms_[observation.arm], work);
  }

  // Whether refitting every arm is cheap beside the batch itself.
  bool suits_refit(Index count) const {
    const double held = std::min<double>(adaptive_.scales.seen(), 10 * clock_.half_life());
    return count >= 20'000 || (count >= Opening::kRows && 4 * count >= held) ||
           !settings_.refuse_outliers;
  }

  // Takes a large batch at once. If this throws, the arms must be discarded.
  void refit(const Observations& observations, Workspace& work) {
    const Index count = observations.size();
    Index learned = 0;
    if (opening_) {
      while (!opening_->is_complete()) opening_->add(observations[learned++]);
      if (!close_opening(work)) learned = 0;
    }
    if (const Index ticks = clock_.ticks_in(count)) decay(std::pow(clock_.factor(), ticks));
    for (Index i = 0; i < count; ++i) {
      Heartbeat::report(row_work(dimension()));
      const double age = std::pow(clock_.factor(), clock_.ticks_in(count - i));
      clock_.advance();
      if (i < learned) continue;
      Observation observation = observations[i];
      observation.weight *= age;
      admit(observation, [&](Regression& arm, double reward) {
        if (age > 1e-12) arm.append(model_, z_, reward, observation.weight, age);
      });
    }
    // The prior and the fit depend on each other. Rows are folded only under the final prior.
    adaptive_.update(model_, coordinates_, {});
    for (Regression& arm : arms_) arm.invalidate(adaptive_.fresh_noise());
    for (int round = adaptive_.learns_noise() ? 4 : 0; round >= 0; --round) {
      for (Regression& arm : arms_) arm.rebuild(model_, work, round == 0);
      if (round > 0) adapt();
    }
    schedule_adaptation();
    pending_ = false;
  }

  void serialize(const Archive& archive) {
    archive("coordinates", coordinates_);
    archive("prior", model_.prior);
    archive("adaptive", adaptive_);
    archive("feature_limits", feature_limits_);
    archive("reward_limits", reward_limits_);
    archive.optional("opening", opening_, features());
    archive.require(!opening_ || opening_->fits(size()), "opening");
    archive("clock", clock_);
    archive("next_adaptation", next_adaptation_);
    archive("pending", pending_);
    for (Index arm = 0; arm < size(); ++arm) archive(std::to_string(arm), arms_[arm]);
  }

 private:
  static constexpr double kBudget = 2e7;  // multiply-adds of upkeep in one update

  bool is_gaussian() const { return settings_.likelihood->is_gaussian(); }
  bool has_unbounded_rewards() const {
    return is_gaussian() || model_.likelihood->curvature_bound() == 0;
  }

  // Adds one row to its arm, and adapts the prior if it is time. `maintain` should follow.
  void learn(const Observation& observation, Workspace& work) {
    const bool urgent = admit(observation, [&](Regression& arm, double reward) {
      arm.observe(model_, z_, reward, observation.weight, work);
    });
    const bool scheduled = adaptive_.scales.seen() >= next_adaptation_;
    if (scheduled) schedule_adaptation();
    if (scheduled || urgent) adapt();
  }

  // Spends one update's budget: on the arm that was updated, then on any that wait.
  void maintain(Regression& arm, Workspace& work) {
    if (adaptive_.learns_noise() && arm.is_due()) {
      arm.invalidate(adaptive_.noise(model_.prior, arm));
    }
    double budget = kBudget;
    if (arm.needs_upkeep(model_)) arm.maintain(model_, work, budget);
    if (!pending_ && budget > 0) return;
    pending_ = true;  // stays set if the user's likelihood throws
    bool unfinished = false;
    for (Regression& other : arms_) {
      if (!other.needs_upkeep(model_)) continue;
      other.maintain(model_, work, budget);
      unfinished |= other.needs_upkeep(model_);
    }
    pending_ = unfinished;
  }

  // Hands the encoded row to `add`, then to the pooled statistics. True if the prior cannot wait.
  bool admit(const Observation& observation, auto add) {
    const bool first = adaptive_.scales.seen() == 0;
    if (first) {
      const double level = is_gaussian() ? observation.reward[0] : 0;
      if (shifted_) coordinates_.set_origin(observation.context, level);
      reset_arms();
    }
    const double reward = observation.reward[0] - coordinates_.reward_origin();
    encode(observation.context, z_);
    try {
      add(arms_[observation.arm], reward);
    } catch (...) {
      if (first) forget_all();
      throw;
    }
    if (!opening_) widen_limits(observation);
    return adaptive_.scales.observe(z_, reward, observation.weight, 2 * clock_.half_life());
  }

  void widen_limits(const Observation& observation) {
    feature_limits_.admit(observation.context.data());
    reward_limits_.admit(observation.reward.data());
  }

  // If the opening held outliers, starts again from its other rows, and returns true.
  bool close_opening(Workspace& work) {
    const Opening opening = *std::exchange(opening_, std::nullopt);
    const std::vector<Observation> ordinary = opening.ordinary_rows(has_unbounded_rewards());
    for (const Observation& observation : ordinary) widen_limits(observation);
    if (std::ssize(ordinary) == opening.size()) return false;
    forget_all();
    for (const Observation& observation : ordinary) {
      learn(observation, work);
      maintain(arms_[observation.arm], work);
    }
    return true;
  }

  void forget_all() {
    coordinates_ = Coordinates(features(), settings_.prior.intercept);
    adaptive_ = AdaptivePrior(settings_.prior, dimension(), is_gaussian());
    next_adaptation_ = 0;
    reset_arms();
  }

  void reset_arms() {
    adaptive_.update(model_, coordinates_, {});
    for (Regression& arm : arms_) arm.reset(model_, adaptive_.fresh_noise());
  }

  void decay(double factor) {
    adaptive_.scales.decay(factor);
    for (Regression& arm : arms_) arm.decay(factor, clock_.lifetime());
    pending_ = true;
  }

  void adapt() {
    const bool slopes = adaptive_.learns_slopes() && features() > 0;
    if (!slopes && !adaptive_.learns_intercept() && !adaptive_.learns_noise()) return;
    const Prior fitted_under = model_.prior;
    adaptive_.update(model_, coordinates_, arms_);
    for (Regression& arm : arms_) arm.invalidate(adaptive_.noise(fitted_under, arm));
    pending_ = true;
  }

  void schedule_adaptation() {
    const Index seen = adaptive_.scales.seen();
    next_adaptation_ =
        seen + static_cast<Index>(std::clamp(std::min(0.3 * seen, clock_.half_life()), 1.0, 1e15));
  }

  Settings settings_;
  Coordinates coordinates_;
  RegressionModel model_;
  AdaptivePrior adaptive_;
  Limits feature_limits_, reward_limits_;
  std::optional<Opening> opening_;
  Clock clock_;
  bool shifted_;
  std::vector<Regression> arms_;
  Index next_adaptation_ = 0;
  bool pending_ = false;  // some arm other than the one updated may need upkeep
  Vector z_;
};

}  // namespace ulmc
