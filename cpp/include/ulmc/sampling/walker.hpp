// A chain of its own, at temperature 1, that collects draws from one arm's posterior.
#pragma once

#include "ulmc/sampling/metropolis.hpp"

namespace ulmc {

// It refers to `arms`, which must not change while it lives.
template <class Arms>
class Walker {
 public:
  // Continues a copy of a policy's chain, with the policy's sampler.
  Walker(const Arms& arms, Index arm, const Sampler& sampler, Chain chain, std::uint64_t seed)
      : arms_(arms),
        arm_(arm),
        sampler_(sampler),
        tuning_(tune(sampler, arms.target(arm))),
        chain_(std::move(chain)),
        work_(arms.dimension()),
        random_(seed) {}

  // Starts afresh, and is as exact as the data's size allows.
  Walker(const Arms& arms, Index arm, const Sampler& sampler, std::uint64_t seed)
      : Walker(arms, arm, sampler, Chain(arms.dimension()), seed) {
    const auto& target = arms.target(arm);
    chain_.restart(target, sampler, work_, random_);
    if constexpr (std::same_as<decltype(target), const RegressionTarget&>) {
      if (MetropolisChain::suits(sampler, target)) {
        adjusted_.emplace(target, sampler, work_, random_);
      } else if (!sampler.batch_size && !sampler.is_plain() && tuning_.batch_size != kAllRows) {
        const double quiet = 2 * quiet_batch(target.roughness(), tuning_.step_size);
        tuning_.batch_size = static_cast<Index>(std::min<double>(quiet, target.rows()));
      }
    }
  }

  const Arms& arms() const { return arms_; }
  Index dimension() const { return arms_.dimension(); }

  // Writes `count` rows of coefficients, `thinning` relaxation times apart.
  void draw(Index count, Index thinning, double* out) {
    const auto& target = arms_.target(arm_);
    for (Index i = 0; i < count; ++i, out += dimension()) {
      if (adjusted_) {
        for (Index k = 0; k < thinning; ++k) adjusted_->advance(work_, random_);
        adjusted_->position(work_.theta);
      } else {
        const Index steps = thinning * sampler_.steps.value_or(tuning_.relaxation);
        chain_.advance(target, sampler_, tuning_, 1, steps, work_, random_);
        chain_.position(target, sampler_, work_.theta);
      }
      Heartbeat::report(100.0 * dimension());
      arms_.to_coefficients(work_.theta);
      std::copy_n(work_.theta.data(), dimension(), out);
    }
  }

 private:
  const Arms& arms_;
  Index arm_;
  Sampler sampler_;
  Tuning tuning_;
  Chain chain_;
  std::optional<MetropolisChain> adjusted_;
  Workspace work_;
  Random random_;
};

}  // namespace ulmc
