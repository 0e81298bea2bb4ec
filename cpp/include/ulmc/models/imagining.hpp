// What the chains of Sampled arms would draw, worked out without stepping them.
#pragma once

#include "ulmc/models/marginal.hpp"
#include "ulmc/models/sampled.hpp"

namespace ulmc {

template <PosteriorArms Arms>
class Imagining : public Sampled<Arms> {
 public:
  using Sampled<Arms>::Sampled, Sampled<Arms>::options, Sampled<Arms>::posterior;

  // The law of the Gaussian part, `gaussian`, corrected by the chain as far as the effort allows.
  ScoreLaw law(const Candidates& candidates, Index i, ScoreLaw gaussian, Effort effort) const {
    if constexpr (LinearScores<Arms>) {
      const Index arm = candidates.arm(i);
      const bool integrated = is_integrated(this->settled(arm));
      const Index count = integrated ? 0 : cached(arm, effort);
      if (count == 0 && !integrated && !options.smoothing) return gaussian;
      Vector &z = this->work_.b, &u = this->work_.a;
      this->encode(candidates.features(i), z);
      posterior(arm).gaussian().carry_row(z, u);
      const double sd = std::sqrt(options.chain_temperature(arm) * dot(u, u));
      ScoreLaw unit{0, 1};
      if (integrated) {
        unit = marginal_law(arm);
        if (u[0] < 0) unit = {-unit.mean, unit.sd, -unit.skew};
      }
      if (count > 0 && sd > 0) {
        unit = ScoreLaw::of(deviations_.noalias() =
                                draws_->topRows(count) * (u / sd).template cast<float>());
        // Pairing does not steady the even moments, so a few draws move them only part of the way.
        const double trust = count / (count + 2.0 * DrawCache::kFewest);
        unit = {unit.mean, 1 + trust * (unit.sd - 1), trust * unit.skew};
      }
      const double own = sd * unit.sd,
                   total = std::hypot(own, std::sqrt(this->smoothing(arm) * dot(z, z)));
      return {gaussian.mean + sd * unit.mean, total,
              own > 0 ? unit.skew * std::pow(own / total, 3) : 0,
              own == total ? unit.shape : nullptr};
    } else {
      return ScoreLaw::of(imagine(candidates, i, effort).col(0));
    }
  }

  // A group's scores in some draws: a row for each draw, and a column for each candidate.
  Matrix imagine(const Candidates& candidates, Index group, Effort effort) const {
    const Index arm = candidates.arm(group), size = this->dimension();
    // The user's function takes one draw a call. Compiled scores are cheap unless they are many.
    const double most = LinearScores<Arms>
                            ? kScoringWork / (candidates.size * (size + 8) + size * size / 2)
                            : kCalls / candidates.groups();
    const Index wanted =
        std::bit_floor<std::size_t>(std::clamp<double>(most, kFewestScored, effort.draws));
    const Index count = cached(arm, {effort.work, 4 * wanted});
    return scores(candidates, group, count > 0 ? std::min(wanted, count) : wanted, count,
                  options.chain_temperature(arm), this->smoothing(arm));
  }

  // The same from the posterior itself, whatever the temperature.
  Matrix believe(const Candidates& candidates, Index group, Effort effort) const {
    const Index arm = candidates.arm(group),
                wanted =
                    LinearScores<Arms> ? effort.draws : std::min<Index>(effort.draws, 8 * kCalls);
    const auto& target = posterior(arm);
    Tuning tuning = tune(options.sampler, target, 1);
    this->warn_of_step(arm);
    tuning.steps = (tuning.relaxation + 1) / 2;
    const std::uint64_t seed = this->slots_[arm].seed;
    if (is_integrated(target)) {
      Random random(seed);
      Marginal(target, tuning, seed).quantiles(wanted, random, quantiles_);
      draws_ = &quantiles_;
      return scores(candidates, group, wanted, wanted, 1, 0);
    }
    DrawCache cache;
    const bool smooth = options.sampler.is_usual() && target.shape().stiffness < kSmooth / 10;
    effort.draws = std::min(wanted, effort.draws / 2);
    Index count =
        smooth ? 0 : DrawCache::affordable(options.sampler, target.shape(), tuning, effort);
    // A report may be slow, but the Gaussian part of a rough posterior can be far out.
    if (target.shape().stiffness >= kSmooth && !options.sampler.draws_gaussian(target.shape()))
      count = std::max(count, std::min(kFewestReported, effort.draws));
    if (count > 0) draws_ = &cache.draws(target, options.sampler, tuning, count, 0, seed);
    return scores(candidates, group, count > 0 ? count : wanted, count, 1, 0);
  }

 private:
  static constexpr Index kFewestScored = 32, kFewestReported = 512;
  // For one decision. With less, probabilities stray from `select`'s; with more, `decide` is slow.
  static constexpr double kScoringWork = 1e6, kCalls = 512;
  // Below this stiffness the Gaussian part is nearer the posterior than affordable draws are.
  static constexpr double kSmooth = 0.02;
  // A sampler of the user's choice is there to be studied, so its draws are worth waiting for.
  static constexpr double kPatience = 100;

  bool is_integrated(const Posterior auto& target) const {
    return LinearScores<Arms> && this->dimension() == 1 && options.sampler.is_usual() &&
           options.sampler.precondition && !target.shape().is_gaussian &&
           target.shape().stiffness >= kSmooth / 10;
  }

  ScoreLaw marginal_law(Index arm) const {
    auto& [epoch, temperature, law, shape] = this->slots_[arm].marginal;
    if (epoch != this->epoch(arm) || temperature != options.chain_temperature(arm)) {
      const auto& target = this->settled(arm);
      const Tuning tuning = tune(options.sampler, target, options.chain_temperature(arm));
      law = Marginal(target, tuning, this->slots_[arm].seed).law(shape.data());
      epoch = this->epoch(arm), temperature = tuning.temperature;
    }
    return {law.mean, law.sd, law.skew, shape.data()};
  }

  // Points draws_ to the arm's cache, and returns how many of them to use.
  Index cached(Index arm, Effort effort) const {
    const Sampler& sampler = options.sampler;
    if (!sampler.is_usual()) effort.work *= kPatience;
    if (effort.work < DrawCache::kFewest * DrawCache::kStepWork) return 0;
    const auto& target = this->settled(arm);
    if (sampler.is_usual() && target.shape().stiffness < kSmooth) return 0;
    const Tuning tuning = tune(sampler, target, options.chain_temperature(arm));
    const Index count = DrawCache::affordable(sampler, target.shape(), tuning, effort);
    if (count == 0) return 0;
    this->warn_once(arm);
    const auto& slot = this->slots_[arm];
    draws_ = &slot.cache.draws(target, sampler, tuning, count, this->epoch(arm), slot.seed);
    return count;
  }

  // Scores `wanted` of the first `count` draws_ or, if there are none, draws of the Gaussian part.
  Matrix scores(const Candidates& candidates, Index group, Index wanted, Index count,
                double temperature, double smoothing) const {
    const Index arm = candidates.arm(group);
    const Candidates scored = candidates.group(group);
    Vector &y = this->work_.a, &theta = this->work_.theta;
    // Each update brings other draws, so that every candidate gets its turn.
    Random random(
        mix(this->slots_[arm].seed, std::bit_cast<std::uint64_t>(this->observations(arm))));
    const Index stride = count / wanted, first = count > 0 ? 2 * random.below(stride) : 0;
    Matrix thetas(wanted, theta.size()), out(wanted, scored.size);
    for (Index i = 0; i < wanted; ++i) {
      if (count > 0) {
        y = draws_->row(first + (i - i % 2) * stride + i % 2).template cast<double>();
      } else if (i % 2 == 0) {
        random.fill_normal(y);
      }
      posterior(arm).gaussian().unwhiten(
          y, count > 0 ? 1 : std::sqrt(temperature) * (1 - i % 2 * 2), theta);
      if (smoothing > 0) Chain::smooth(theta, smoothing, random);
      thetas.row(i) = theta;
    }
    if constexpr (requires { this->score_draws(scored, thetas, out); }) {
      if (scored.shared) return this->score_draws(scored, thetas, out), out;
    }
    std::vector<double> row(scored.size);
    for (Index i = 0; i < wanted; ++i) {
      this->score(arm, scored, theta = thetas.row(i), row.data());
      out.row(i) = view(row);
    }
    return out;
  }

  mutable const Eigen::MatrixXf* draws_ = nullptr;
  mutable Eigen::MatrixXf quantiles_;
  mutable Eigen::VectorXf deviations_;
};

}  // namespace ulmc
