// Makes a reward model of arms that each have a Posterior, by giving each a warm-started chain.
#pragma once

#include "ulmc/models/reward_model.hpp"
#include "ulmc/sampling/draw_cache.hpp"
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
      slots_.push_back({Chain(z_.size()), random.word(), {}});
      slots_[arm].chain.restart(posterior(arm), options.sampler, random);
    }
  }

  void remove_arm(Index arm) {
    Arms::remove_arm(arm);
    slots_.erase(slots_.begin() + arm);
  }

  void score_at_centre(const Candidates& candidates, double optimism, double* scores) const {
    for (Index i = 0; i < candidates.groups(); ++i) {
      const Index arm = candidates.arm(i);
      const auto& gaussian = posterior(arm).gaussian();
      if constexpr (LinearScores<Arms>) {
        if (!candidates.shared) {
          if (i == 0) candidates.check(options.features);
          if (i < candidates.question.rows) this->encode(candidates.features(i), z_);
          scores[i] = dot(z_, gaussian.centre);
          if (optimism == 0) continue;
          gaussian.carry(z_, 1, work_.a);
          scores[i] += optimism * std::sqrt(options.temperature(arm) * dot(work_.a, work_.a));
          continue;
        }
      }
      this->score(arm, candidates.group(i), gaussian.centre, scores + i);
    }
  }

  void score_by_draw(const Candidates& candidates, Index group, Random& random, double* scores) {
    const Index arm = candidates.arm(group);
    warned_ = warned_ || warn_of_step(arm);
    const auto& target = posterior(arm);
    const Tuning tuning = tune(options.sampler, target, options.chain_temperature(arm));
    slots_[arm].chain.advance(target, options.sampler, tuning, tuning.steps, work_, random);
    if (options.smoothing) Chain::smooth(work_.theta, smoothing(arm), random);
    this->score(arm, candidates.group(group), work_.theta, scores + group);
  }

  ScoreLaw law(const Candidates& candidates, Index i, Index draws) const
    requires(!LinearScores<Arms>)
  {
    deviations_.resize(draws);
    Index row = 0;
    imagine(candidates, i, draws, [&](Values score) { deviations_[row++] = score[0]; });
    return {0, 0, 1, {deviations_.data(), deviations_.data() + draws}};
  }

  ScoreLaw law(const Candidates& candidates, Index i, Index draws) const
    requires LinearScores<Arms>
  {
    const Index arm = candidates.arm(i);
    const auto& target = posterior(arm);
    this->encode(candidates.features(i), z_);
    Vector& u = work_.a;
    target.gaussian().carry(z_, 1, u);
    ScoreLaw law{dot(z_, target.gaussian().centre), std::sqrt(smoothing(arm) * dot(z_, z_))};
    if (options.sampler.draws_gaussian(target.shape())) {
      law.sd = std::sqrt(options.chain_temperature(arm) * dot(u, u) + square(law.sd));
      return law;
    }
    law.scale = std::max(u.cwiseAbs().maxCoeff(), 1e-300);  // keeps the floats in range
    deviations_.noalias() = cached(arm, draws) * (u / law.scale).template cast<float>();
    law.deviations = {deviations_.data(), deviations_.data() + draws};
    return law;
  }

  void imagine(const Candidates& candidates, Index group, Index draws, auto visit) const {
    const Index arm = candidates.arm(group);
    const Eigen::MatrixXf& whitened = cached(arm, draws);
    std::vector<double> scores(candidates.group(group).size);
    for (Index i = 0; i < draws; ++i) {
      work_.a = whitened.row(i).cast<double>();
      posterior(arm).gaussian().unwhiten(work_.a, 1, work_.theta);
      this->score(arm, candidates.group(group), work_.theta, scores.data());
      visit(scores);
    }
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
    }
  }

 private:
  struct Slot {
    Chain chain;
    std::uint32_t seed;  // for looking at the arm without touching the policy's generator
    mutable DrawCache cache;
  };

  bool warn_of_step(Index arm) const {
    const std::optional<double> safe = safer_step(options.sampler, posterior(arm));
    if (safe) options.warn({{&*options.sampler.step_size, 1}, {&*safe, 1}}, {});
    return safe.has_value();
  }

  double smoothing(Index arm) const {
    return options.smoothing ? options.temperature(arm) / posterior(arm).curvature().most : 0;
  }

  const Eigen::MatrixXf& cached(Index arm, Index count) const {
    warned_ = warned_ || warn_of_step(arm);
    return slots_[arm].cache.draws(this->settled(arm), options.sampler,
                                   options.chain_temperature(arm), count, this->epoch(arm),
                                   slots_[arm].seed);
  }

  std::vector<Slot> slots_;
  mutable bool warned_ = false;
  mutable Workspace work_;
  mutable Vector z_;
  mutable Eigen::VectorXf deviations_;
};

}  // namespace ulmc
