// What some chains would draw, worked out without stepping them.
#pragma once

#include "ulmc/models/scoring/chains.hpp"
#include "ulmc/models/scoring/marginal.hpp"

namespace ulmc {

template <PosteriorArms Arms>
class CachedDraws {
 public:
  // The chains run at `cooling` times their temperature.
  CachedDraws(const Chains<Arms>& chains, const Candidates& candidates, double cooling)
      : chains_(chains),
        arms_(chains.arms),
        options_(arms_.options),
        candidates_(candidates),
        cooling_(cooling) {}

  // The law of how far one candidate's chain scores it from the centre. It is the Gaussian part's,
  // corrected by the chain as far as the effort allows.
  ScoreLaw deviation(Index i, const Score& score, Effort effort) const {
    if constexpr (LinearScores<Arms>) {
      const Index arm = candidates_.arm(i);
      const double sd = std::sqrt(temperature(arm) * score.chain_variance);
      const bool integrated = is_integrated(arms_.at_epoch_start(arm));
      const Sample sample = integrated ? Sample() : cached(arm, effort);
      if (sample.count == 0 && !integrated && !options_.smoothing) return {0, sd};
      Vector z(arms_.dimension()), whitened(arms_.dimension());
      arms_.encode(arm, candidates_.features(i), z);
      arms_.posterior(arm).gaussian().pull_back_row(z, whitened);
      ScoreLaw unit{0, 1};
      if (integrated) unit = marginal_law(arm).times(whitened[0] < 0 ? -1 : 1);
      if (sample.count > 0 && sd > 0) {
        const Eigen::VectorXf direction = (whitened / sd).template cast<float>();
        unit = ScoreLaw::of((sample.draws->topRows(sample.count) * direction).eval());
        // Pairing does not steady the even moments, so a few draws move them only part of the way.
        const double trust = sample.count / (sample.count + 2.0 * DrawCache::kFewest);
        unit = {unit.mean, 1 + trust * (unit.sd - 1), trust * unit.skew};
      }
      return unit.times(sd).plus(chains_.smoothing(arm) * dot(z, z));
    } else {
      ScoreLaw law = ScoreLaw::of(of_policy(i, effort).col(0));
      law.mean -= score.chain_centre;
      return law;
    }
  }

  // A group's scores in some draws: a row for each draw, and a column for each candidate.
  Matrix of_policy(Index group, Effort effort) const {
    const Index arm = candidates_.arm(group);
    const Index size = arms_.dimension();
    // The user's function takes one draw a call. Compiled scores are cheap unless they are many.
    const double most = LinearScores<Arms>
                            ? kScoringWork / (candidates_.size * (size + 8) + size * size / 2)
                            : kCalls / candidates_.groups();
    const Index wanted =
        std::bit_floor<std::size_t>(std::clamp<double>(most, kFewestScored, effort.draws));
    const Sample sample = cached(arm, {effort.work, 4 * wanted});
    return score(group, wanted, sample, temperature(arm), chains_.smoothing(arm));
  }

  // The same from the posterior itself, whatever the temperature.
  Matrix of_posterior(Index group, Effort effort) const {
    const Index arm = candidates_.arm(group);
    const Index wanted =
        LinearScores<Arms> ? effort.draws : std::min<Index>(effort.draws, 8 * kCalls);
    const Sampler& sampler = options_.sampler;
    const auto& target = arms_.posterior(arm);
    const Shape shape = target.shape();
    Tuning tuning = tune(sampler, target, 1);
    tuning.steps = (tuning.relaxation + 1) / 2;
    chains_.warn_of_step(arm);
    const std::uint64_t seed = chains_.slot(arm).seed;
    if (is_integrated(target)) {
      Random random(seed);
      Eigen::MatrixXf quantiles;
      Marginal(target, tuning, seed).quantiles(wanted, random, quantiles);
      return score(group, wanted, {&quantiles, wanted}, 1, 0);
    }
    const bool smooth = sampler.is_usual() && shape.stiffness < kSmooth / 10;
    effort.draws = std::min(wanted, effort.draws / 2);
    Sample sample{nullptr, smooth ? 0 : DrawCache::affordable(sampler, shape, tuning, effort)};
    // A report may be slow, but the Gaussian part of a rough posterior can be far out.
    if (shape.stiffness >= kSmooth && !sampler.draws_gaussian(shape)) {
      sample.count = std::max(sample.count, std::min(kFewestReported, effort.draws));
    }
    DrawCache cache;
    if (sample.count > 0) {
      sample.draws = &cache.draws(target, sampler, tuning, sample.count, 0, seed);
    }
    return score(group, wanted, sample, 1, 0);
  }

  // A seed for the normal parts. Each update brings another, so every candidate gets its turn.
  std::uint64_t seed(Index arm) const {
    return mix(chains_.slot(arm).seed, std::bit_cast<std::uint64_t>(arms_.observations(arm)));
  }

 private:
  static constexpr Index kFewestScored = 32, kFewestReported = 512;
  // For one decision. With less, probabilities stray from `select`'s; with more, `decide` is slow.
  static constexpr double kScoringWork = 1e6, kCalls = 512;
  // Below this stiffness the Gaussian part is nearer the posterior than affordable draws are.
  static constexpr double kSmooth = 0.02;
  // A sampler of the user's choice is there to be studied, so its draws are worth waiting for.
  static constexpr double kPatience = 100;

  // Whitened draws, of which the first `count` serve. With none, the Gaussian part stands in.
  struct Sample {
    const Eigen::MatrixXf* draws = nullptr;
    Index count = 0;
  };

  double temperature(Index arm) const { return cooling_ * options_.chain_temperature(arm); }

  // A cooled chain stays near the centre, where a regression's Gaussian part is right.
  bool is_nearly_gaussian(const Shape& shape, double limit) const {
    return options_.sampler.is_usual() &&
           ((LinearScores<Arms> && cooling_ < 1) || shape.stiffness < limit);
  }

  bool is_integrated(const Posterior auto& target) const {
    return LinearScores<Arms> && arms_.dimension() == 1 && options_.sampler.is_usual() &&
           options_.sampler.precondition && !target.shape().is_gaussian &&
           !is_nearly_gaussian(target.shape(), kSmooth / 10);
  }

  ScoreLaw marginal_law(Index arm) const {
    const ChainSlot& slot = chains_.slot(arm);
    ChainSlot::MarginalCache& cache = slot.marginal;
    if (cache.epoch != arms_.epoch(arm) || cache.temperature != temperature(arm)) {
      const auto& target = arms_.at_epoch_start(arm);
      const Tuning tuning = tune(options_.sampler, target, temperature(arm));
      cache.law = Marginal(target, tuning, slot.seed).law(cache.shape.data());
      cache.epoch = arms_.epoch(arm);
      cache.temperature = tuning.temperature;
    }
    return {cache.law.mean, cache.law.sd, cache.law.skew, cache.shape.data()};
  }

  Sample cached(Index arm, Effort effort) const {
    const Sampler& sampler = options_.sampler;
    if (!sampler.is_usual()) effort.work *= kPatience;
    if (effort.work < DrawCache::kFewest * DrawCache::kStepWork) return {};
    const auto& target = arms_.at_epoch_start(arm);
    if (is_nearly_gaussian(target.shape(), kSmooth)) return {};
    const Tuning tuning = tune(sampler, target, temperature(arm));
    const Index count = DrawCache::affordable(sampler, target.shape(), tuning, effort);
    if (count == 0) return {};
    chains_.warn_once(arm);
    const ChainSlot& slot = chains_.slot(arm);
    return {&slot.cache.draws(target, sampler, tuning, count, arms_.epoch(arm), slot.seed), count};
  }

  // Scores up to `wanted` draws, in opposite pairs.
  Matrix score(Index group, Index wanted, Sample sample, double temperature,
               double smoothing) const {
    if (sample.count > 0) wanted = std::min(wanted, sample.count);
    const Index arm = candidates_.arm(group);
    const Candidates scored = candidates_.group(group);
    Vector whitened(arms_.dimension()), theta(arms_.dimension());
    Random random(seed(arm));
    const Index stride = sample.count / wanted;
    const Index first = sample.count > 0 ? 2 * random.below(stride) : 0;
    Matrix thetas(wanted, theta.size()), out(wanted, scored.size);
    for (Index i = 0; i < wanted; ++i) {
      double scale = 1;
      if (sample.count > 0) {
        whitened = sample.draws->row(first + (i - i % 2) * stride + i % 2).template cast<double>();
      } else {
        if (i % 2 == 0) random.fill_normal(whitened);
        scale = std::sqrt(temperature) * (i % 2 == 0 ? 1 : -1);
      }
      arms_.posterior(arm).gaussian().unwhiten(whitened, scale, theta);
      if (smoothing > 0) Chain::smooth(theta, smoothing, random);
      thetas.row(i) = theta;
    }
    if constexpr (ScoresManyDraws<Arms>) {
      if (scored.shared) {
        arms_.score_many(scored, thetas, out);
        return out;
      }
    }
    std::vector<double> row(scored.size);
    for (Index i = 0; i < wanted; ++i) {
      theta = thetas.row(i);
      arms_.score(arm, scored, theta, row.data());
      out.row(i) = view(row);
    }
    return out;
  }

  const Chains<Arms>& chains_;
  const Arms& arms_;
  const Options& options_;
  const Candidates& candidates_;
  double cooling_;
};

}  // namespace ulmc
