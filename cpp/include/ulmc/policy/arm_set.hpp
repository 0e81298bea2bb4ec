// Posteriors, each with a warm-started chain, and everything else that both kinds of policy share.
#pragma once

#include <numeric>

#include "ulmc/policy/bank.hpp"
#include "ulmc/policy/exploration.hpp"
#include "ulmc/policy/observations.hpp"
#include "ulmc/sampling/walker.hpp"

namespace ulmc {

struct PolicySettings {
  Sampler sampler;
  double temperature = 1;
  std::optional<double> explore;
  bool smoothing = false;
  bool fixed_contexts = false;  // each arm always has the same one, as in a plain bandit
  double half_life = std::numeric_limits<double>::infinity();
  Index max_history = kAllRows;
  std::uint64_t seed = 0;

  double chain_temperature() const { return smoothing ? 1 : temperature; }
};

// Arms is RegressionArms or LocationArms. Methods marked const never change a later decision.
template <class Arms>
class ArmSet {
 public:
  ArmSet(const typename Arms::Settings& model, const PolicySettings& settings)
      : settings_(settings),
        arms_(model, settings.sampler, settings.chain_temperature(), settings.half_life,
              settings.max_history),
        exploration_(settings.fixed_contexts ? 0 : arms_.features()),
        random_(settings.seed),
        work_(arms_.dimension()) {}

  const Arms& arms() const { return arms_; }
  const PolicySettings& settings() const { return settings_; }
  Random& random() { return random_; }
  Index size() const { return arms_.size(); }

  void add_arm() {
    arms_.add();
    Slot& slot = slots_.emplace_back(Slot{Chain(arms_.dimension()), random_.word(), {}});
    slot.chain.restart(arms_.target(size() - 1), settings_.sampler, work_, random_);
  }

  void remove_arm(Index arm) {
    check_arm(arm);
    arms_.remove(arm);
    slots_.erase(slots_.begin() + arm);
  }

  void check_arm(Index arm) const {
    if (arm < 0 || arm >= size()) fail("there is no arm at position ", arm);
  }

  void update(const Observation& observation) {
    check(observation);
    arms_.check_together(observation.context, observation.reward);
    learn(observation);
  }

  void update_many(const Observations& observations) {
    for (Index i = 0; i < observations.size(); ++i) in_row(i, [&] { check(observations[i]); });
    arms_.check_together(observations.contexts, observations.rewards);
    if (!arms_.suits_refit(observations.size())) {
      for (Index i = 0; i < observations.size(); ++i) learn(observations[i]);
      return;
    }
    // Fitting a copy leaves the policy whole if the call is cancelled.
    Arms refitted = arms_;
    refitted.refit(observations, work_);
    arms_ = std::move(refitted);
    for (Index i = 0; i < observations.size(); ++i) exploration_.observe(observations[i].context);
  }

  // The chance that one of `rivals` posteriors is scored by a draw.
  double explore(Index rivals) const {
    return settings_.explore ? *settings_.explore : exploration_.chance(rivals);
  }

  bool flip(double chance) { return chance >= 1 || random_.uniform() < chance; }

  // Steps an arm's chain, and returns where it now is.
  const Vector& draw(Index arm) {
    const auto& target = arms_.target(arm);
    const Sampler& sampler = settings_.sampler;
    const Tuning tuning = tune(sampler, target);
    Chain& chain = slots_[arm].chain;
    chain.advance(target, sampler, tuning, settings_.chain_temperature(), tuning.steps, work_,
                  random_);
    chain.position(target, sampler, work_.theta);
    return work_.theta;
  }

  // `count` long-run deviations of an arm's chain from its centre, one a row.
  const Eigen::MatrixXf& bank(Index arm, Index count) const {
    const Sampler& sampler = settings_.sampler;
    const Slot& slot = slots_[arm];
    const double temperature = settings_.chain_temperature();
    if (sampler.precondition && !sampler.is_plain()) {
      return slot.bank.draws(arms_.settled(arm), sampler, temperature, count, arms_.epoch(arm),
                             slot.seed);
    }
    return slot.bank.draws(arms_.target(arm), sampler, temperature, count, arms_.version(arm),
                           slot.seed);
  }

  Walker<Arms> walker(Index arm) const {
    check_arm(arm);
    const Slot& slot = slots_[arm];
    return {arms_, arm, settings_.sampler, slot.chain, mix(~slot.seed, arms_.version(arm))};
  }

  void serialize(const Archive& archive) {
    archive("arms", arms_);
    archive("exploration", exploration_);
    archive("random", random_);
    for (Index arm = 0; arm < size(); ++arm) {
      const Archive part = archive.at("chains." + std::to_string(arm));
      slots_[arm].chain.serialize(part);
      part("seed", slots_[arm].seed);
    }
  }

 private:
  struct Slot {
    Chain chain;
    std::uint32_t seed;  // for looking at the arm without touching the policy's generator
    mutable Bank bank;
  };

  void check(const Observation& observation) const {
    check_arm(observation.arm);
    check_values("context", observation.context, arms_.features());
    if (!(observation.weight >= 1 / kLargest && observation.weight <= kLargest)) {
      fail("the weight must be positive and finite, not ", observation.weight);
    }
    arms_.check(observation);
  }

  void learn(const Observation& observation) {
    arms_.update(observation, work_);
    exploration_.observe(observation.context);
    // An error in the bank's draws reaches a probability only as often as draws are used.
    arms_.settle_if_moved(observation.arm, 0.2 / explore(size()));
  }

  PolicySettings settings_;
  Arms arms_;
  std::vector<Slot> slots_;
  Exploration exploration_;
  Random random_;
  Workspace work_;
};

// Mixes in a little of the uniform, so that a logged probability is never zero.
inline void keep_positive(std::span<double> probabilities) {
  constexpr double kUniformShare = 1e-3;
  const double total = std::accumulate(probabilities.begin(), probabilities.end(), 0.0);
  for (double& p : probabilities) {
    p /= total;
    p += kUniformShare * (1.0 / probabilities.size() - p);
  }
}

}  // namespace ulmc
