// Scores arms that each have a Posterior, by giving each a warm-started chain.
#pragma once

#include "ulmc/models/reward_model.hpp"
#include "ulmc/sampling/posterior_sampler.hpp"
#include "ulmc/sampling/step_check.hpp"

namespace ulmc {

template <class A>
concept PosteriorArms =
    requires(const A& arms, Index arm, const Candidates& group, Vector& theta, double* scores) {
      { arms.posterior(arm) } -> Posterior;
      { arms.settled(arm) } -> Posterior;  // as it was when its epoch began
      { arms.epoch(arm) } -> std::same_as<Index>;
      arms.score(arm, group, theta, scores);
      arms.to_coefficients(theta);
    };

// A score is z·θ, so the Gaussian part gives its sd without a draw.
template <class A>
concept LinearScores =
    requires(const A& arms, Values context, Vector& z) { arms.encode(context, z); };

template <PosteriorArms Arms>
class Sampled : public Arms {
 public:
  static constexpr bool kKnowsSpread = LinearScores<Arms>;
  using Arms::options, Arms::posterior;

  Sampled(const Settings& settings) : Arms(settings), work_(this->dimension()), z_(work_.a) {}

  void add_arms(const Settings& model, Index count, Random& random) {
    Arms::add_arms(model, count);
    Heartbeat::commit();
    for (Index arm = std::ssize(slots_); arm < this->size(); ++arm) {
      slots_.push_back({Chain(z_.size()), random.word(), false, {}});
      slots_[arm].chain.restart(posterior(arm), options.sampler, random);
    }
  }

  void remove_arm(Index arm) {
    Arms::remove_arm(arm);
    slots_.erase(slots_.begin() + arm);
  }

  void score_at_centre(const Candidates& candidates, double* scores, double* sds) const {
    for (Index i = 0; i < candidates.groups(); ++i) {
      const Index arm = candidates.arm(i);
      const auto& gaussian = posterior(arm).gaussian();
      if constexpr (LinearScores<Arms>) {
        if (!candidates.shared) {
          if (i == 0) candidates.check(options.features);
          if (i < candidates.question.rows) this->encode(candidates.features(i), z_);
          scores[i] = dot(z_, gaussian.centre);
          if (!sds) continue;
          gaussian.carry_row(z_, work_.a);
          sds[i] = std::sqrt(options.temperature(arm) * dot(work_.a, work_.a));
          continue;
        }
      }
      this->score(arm, candidates.group(i), gaussian.centre, scores + i);
    }
  }

  void score_by_draw(const Candidates& candidates, Index group, Random& random, double* scores) {
    const Index arm = candidates.arm(group);
    warn_once(arm);
    const auto& target = posterior(arm);
    const Tuning tuning = tune(options.sampler, target, options.chain_temperature(arm));
    const Index steps = std::exchange(slots_[arm].used, false)
                            ? std::max(tuning.steps, 2 * tuning.relaxation)
                            : tuning.steps;
    slots_[arm].chain.advance(target, options.sampler, tuning, steps, work_, random);
    if (options.smoothing) Chain::smooth(work_.theta, smoothing(arm), random);
    this->score(arm, candidates.group(group), work_.theta, scores + group);
  }

  // Other copies of the policy hold the same chains, so each has to move away before it is used.
  void forget_draws() {
    for (Slot& slot : slots_) slot.used = true;
  }

  std::unique_ptr<Draws> draws(Index arm, std::optional<std::uint64_t> seed) const {
    warn_of_step(arm);
    const Slot& slot = slots_[arm];
    return std::make_unique<PosteriorSampler<decltype(posterior(arm))>>(
        posterior(arm), options.sampler, seed ? nullptr : &slot.chain,
        seed.value_or(mix(~slot.seed, this->epoch(arm))),
        [this](Vector& theta) { this->to_coefficients(theta); });
  }

  void keep(const Snapshot& snapshot) {
    Arms::keep(snapshot);
    for (Index arm = 0; arm < this->size(); ++arm) {
      snapshot.at("arms").at(arm)("chain", slots_[arm].chain);
      snapshot.at("arms").at(arm)("seed", slots_[arm].seed);
      snapshot.at("arms").at(arm)("used", slots_[arm].used);
    }
  }

 protected:
  struct Slot {
    Chain chain;
    std::uint32_t seed;  // for looking at the arm without touching the policy's generator
    bool used;
    mutable DrawCache cache;
    mutable struct {
      Index epoch = -1;
      double temperature = 0;
      ScoreLaw law{};
      std::array<double, ScoreLaw::kQuantiles> shape{};
    } marginal = {};
  };

  bool warn_of_step(Index arm) const {
    const std::optional<double> safe = safer_step(options.sampler, posterior(arm));
    if (safe) options.warn({{&*options.sampler.step_size, 1}, {&*safe, 1}}, {});
    return safe.has_value();
  }

  void warn_once(Index arm) const { warned_ = warned_ || warn_of_step(arm); }

  double smoothing(Index arm) const {
    return options.smoothing ? options.temperature(arm) / posterior(arm).curvature().most : 0;
  }

  std::vector<Slot> slots_;
  mutable bool warned_ = false;
  mutable Workspace work_;
  mutable Vector z_;
};

}  // namespace ulmc
