// The distribution of the scores that the chains would draw, found without advancing those chains.
// It comes from the Gaussian part, from cached draws (sampling/draw_cache.hpp) or, with only one
// coefficient, from quadrature (marginal.hpp).
#pragma once

#include "ulmc/models/scoring/chains.hpp"
#include "ulmc/models/scoring/marginal.hpp"

namespace ulmc {

template <PosteriorArms Arms>
class CachedDraws {
 public:
  // The chains run at `cooling` times their temperature. Each count of `waiting` decisions gives
  // other draws.
  CachedDraws(const Chains<Arms>& chains, const Candidates& candidates, const Scores& scores,
              double cooling, double waiting = 0)
      : chains_(chains),
        arms_(chains.arms),
        options_(arms_.options),
        candidates_(candidates),
        scores_(scores),
        cooling_(cooling),
        waiting_(waiting) {}

  // The law of candidate i's chain score, less its centre. With linear scores it is the Gaussian
  // part's, corrected by draws or quadrature as far as `effort` allows.
  ScoreLaw deviation(Index i, const Score& score, Effort effort) const {
    if constexpr (LinearScores<Arms>) {
      const Index arm = candidates_.arm(i);
      const double sd = std::sqrt(temperature(arm) * score.chain_variance);
      const bool by_quadrature = uses_quadrature(arms_.at_epoch_start(arm));
      const Sample sample = by_quadrature ? Sample() : cached(arm, effort);
      if (sample.count == 0 && !by_quadrature && !options_.smoothing) return {0, sd};
      Vector z(arms_.dimension()), whitened(arms_.dimension());
      arms_.encode(arm, candidates_.features(i), z);
      arms_.posterior(arm).gaussian().pull_back_row(z, whitened);
      ScoreLaw standardised{0, 1};
      if (by_quadrature) standardised = marginal_law(arm).times(whitened[0] < 0 ? -1 : 1);
      if (sample.count > 0 && sd > 0) {
        const Eigen::VectorXf direction = (whitened / sd).template cast<float>();
        standardised = ScoreLaw::of((sample.draws->topRows(sample.count) * direction).eval());
        // Antithetic pairs steady the mean but not the sd or the skewness. So with few draws those
        // two are shrunk towards the Gaussian part's.
        const double draws_weight = sample.count / (sample.count + 2.0 * DrawCache::kFewest);
        standardised = {standardised.mean, 1 + draws_weight * (standardised.sd - 1),
                        draws_weight * standardised.skew};
      }
      return standardised.times(sd).plus(chains_.smoothing(arm) * dot(z, z));
    } else {
      ScoreLaw law = ScoreLaw::of(of_policy(i, effort).col(0));
      law.mean -= score.chain_centre;
      return law;
    }
  }

  // A group's scores at the policy's temperature: a row for each draw, and a column for each
  // candidate.
  Matrix of_policy(Index group, Effort effort) const {
    const Index arm = candidates_.arm(group);
    if (scores_.has_states())
      return scores_.at_states(group, candidates_.group_size(), temperature(arm));
    if constexpr (!LinearScores<Arms>) {
      if (cooling_ < 1 && options_.sampler.is_default()) return score_few(group);
    }
    const Index dimension = arms_.dimension();
    // The user's function takes one draw a call. Compiled scores are cheap unless they are many.
    const double affordable =
        LinearScores<Arms>
            ? kScoringWork / (candidates_.size * (dimension + 8) + dimension * dimension / 2)
            : kMostCalls / candidates_.groups();
    const Index wanted =
        std::bit_floor<std::size_t>(std::clamp<double>(affordable, kFewestScored, effort.draws));
    const Sample sample = cached(arm, {effort.work, 4 * wanted});
    return score(group, wanted, sample, temperature(arm), chains_.smoothing(arm));
  }

  // The same at temperature 1, which is the posterior itself.
  Matrix of_posterior(Index group, Effort effort) const {
    if (scores_.has_states()) return scores_.at_states(group, candidates_.group_size(), 1);
    const Index arm = candidates_.arm(group);
    const Index wanted =
        LinearScores<Arms> ? effort.draws : std::min<Index>(effort.draws, 8 * kMostCalls);
    const Sampler& sampler = options_.sampler;
    const auto& target = arms_.posterior(arm);
    const Shape shape = target.shape();
    Tuning tuning = tune(sampler, target, /*temperature=*/1);
    tuning.steps = (tuning.relaxation + 1) / 2;
    chains_.warn_of_step(arm);
    const std::uint64_t seed = chains_.of(arm).seed;
    if (uses_quadrature(target)) {
      Random random(seed);
      Eigen::MatrixXf quantiles;
      Marginal(target, tuning, seed).quantiles(wanted, random, quantiles);
      return score(group, wanted, {&quantiles, wanted}, /*temperature=*/1, /*smoothing=*/0);
    }
    const bool needs_no_draws = sampler.is_default() && shape.stiffness < kNegligibleStiffness / 10;
    effort.draws = std::min(wanted, effort.draws / 2);
    Sample sample{nullptr,
                  needs_no_draws ? 0 : DrawCache::affordable(sampler, shape, tuning, effort)};
    // The Gaussian part of a stiff posterior can be far off, so a report then exceeds its budget.
    if (shape.stiffness >= kNegligibleStiffness && !sampler.draws_gaussian(shape)) {
      sample.count = std::max(sample.count, std::min(kFewestReported, effort.draws));
    }
    DrawCache cache;
    if (LinearScores<Arms> && sampler.is_default() && sampler.precondition && sample.count > 0 &&
        shape.stiffness < kSmoothStiffness) {
      const double needed =
          std::max(kDrawsPerStiffness * shape.stiffness, 2.0 * DrawCache::kFewest);
      const Index count = std::min<Index>(sample.count, std::bit_floor<std::size_t>(needed));
      const Eigen::MatrixXf twin =
          DrawCache::of_gaussian_twin(shape.dimension, tuning, count, seed);
      sample = {&cache.draws(target, sampler, tuning, count, /*epoch=*/0, seed, /*has_twin=*/true),
                count};
      return reshaped_gaussian(group, wanted, sample, {&twin, count});
    }
    if (sample.count > 0) {
      sample.draws = &cache.draws(target, sampler, tuning, sample.count, /*epoch=*/0, seed);
    }
    return score(group, wanted, sample, /*temperature=*/1, /*smoothing=*/0);
  }

  // A seed for the normal deviations. It changes with each decision and each update, so that the
  // same few draws do not always favour the same candidates.
  std::uint64_t seed(Index arm) const {
    return mix(chains_.of(arm).seed + bits_of(waiting_), bits_of(arms_.observations(arm)));
  }

 private:
  static constexpr Index kFewestScored = 32;     // draws for a decision
  static constexpr Index kFewCandidates = 256;   // for `score_gaussian`
  static constexpr Index kFewestReported = 512;  // draws of a stiff posterior for a report
  // The budget of one decision. With less, probabilities stray from `select`'s; with more, `decide`
  // is slow.
  static constexpr double kScoringWork = 1e6;                // multiply-adds
  static constexpr double kMostCalls = 512;                  // of the user's function
  static constexpr Index kMostPairs = 8, kSharedPairs = 64;  // of draws, for a cooled chain
  // Below this stiffness the Gaussian part is nearer the posterior than affordable draws are.
  static constexpr double kNegligibleStiffness = 0.02;
  // Below this stiffness, three moments describe a score. They need so many draws for each unit.
  static constexpr double kSmoothStiffness = 2, kDrawsPerStiffness = 2048;
  // A sampler that the user configured is there to be studied, so it gets this many times the work.
  static constexpr double kCustomSamplerFactor = 100;

  // Whitened draws, of which the first `count` are used. With none, the Gaussian part stands in.
  struct Sample {
    const Eigen::MatrixXf* draws = nullptr;
    Index count = 0;
  };

  double temperature(Index arm) const { return cooling_ * options_.chain_temperature(arm); }

  // Whether the Gaussian part can stand in for the chain: the stiffness is below `limit`, or the
  // chain is a regression's and is cooled, so that it stays near the centre.
  bool is_nearly_gaussian(const Shape& shape, double limit) const {
    return options_.sampler.is_default() &&
           ((LinearScores<Arms> && cooling_ < 1) || shape.stiffness < limit);
  }

  bool uses_quadrature(const Posterior auto& target) const {
    return LinearScores<Arms> && arms_.dimension() == 1 && options_.sampler.is_default() &&
           options_.sampler.precondition && !target.shape().is_gaussian &&
           !is_nearly_gaussian(target.shape(), kNegligibleStiffness / 10);
  }

  ScoreLaw marginal_law(Index arm) const {
    const ArmChain& held = chains_.of(arm);
    ArmChain::MarginalCache& cache = held.marginal;
    if (cache.epoch != arms_.epoch(arm) || cache.temperature != temperature(arm)) {
      const auto& target = arms_.at_epoch_start(arm);
      const Tuning tuning = tune(options_.sampler, target, temperature(arm));
      cache.law = Marginal(target, tuning, held.seed).law(cache.shape.data());
      cache.epoch = arms_.epoch(arm);
      cache.temperature = tuning.temperature;
    }
    return {cache.law.mean, cache.law.sd, cache.law.skew, cache.shape.data()};
  }

  Sample cached(Index arm, Effort effort) const {
    const Sampler& sampler = options_.sampler;
    if (!sampler.is_default()) effort.work *= kCustomSamplerFactor;
    if (effort.work < DrawCache::kFewest * DrawCache::kStepWork) return {};
    const auto& target = arms_.at_epoch_start(arm);
    if (is_nearly_gaussian(target.shape(), kNegligibleStiffness)) return {};
    const Tuning tuning = tune(sampler, target, temperature(arm));
    const Index count = DrawCache::affordable(sampler, target.shape(), tuning, effort);
    if (count == 0) return {};
    chains_.warn_once(arm);
    const ArmChain& held = chains_.of(arm);
    return {&held.cache.draws(target, sampler, tuning, count, arms_.epoch(arm), held.seed), count};
  }

  // Many draws of the Gaussian part, each candidate's bent to the mean, sd and skewness that a few
  // draws of the chain show. The pairs steady the mean and the skewness, and the twin the sd.
  Matrix reshaped_gaussian(Index group, Index wanted, Sample chain, Sample twin) const {
    const Matrix of_chain = score(group, chain.count, chain, /*temperature=*/1, /*smoothing=*/0);
    const Matrix of_twin = score(group, twin.count, twin, /*temperature=*/1, /*smoothing=*/0);
    Matrix draws = score(group, wanted, {}, /*temperature=*/1, /*smoothing=*/0);
    for (Index i = 0; i < draws.cols(); ++i) {
      const ScoreLaw gaussian = ScoreLaw::of(draws.col(i));
      const double twin_sd = ScoreLaw::of(of_twin.col(i)).sd;
      if (!(gaussian.sd > 0 && twin_sd > 0)) continue;
      ScoreLaw law = ScoreLaw::of(of_chain.col(i));
      law.sd *= gaussian.sd / twin_sd;
      draws.col(i) = (draws.col(i).array() - gaussian.mean) / gaussian.sd;
      law.from_normals(draws.col(i).array());
    }
    return draws;
  }

  // Scores up to `wanted` draws, in antithetic pairs.
  Matrix score(Index group, Index wanted, Sample sample, double temperature,
               double smoothing) const {
    if (sample.count > 0) wanted = std::min(wanted, sample.count);
    const Index arm = candidates_.arm(group);
    const Candidates scored = candidates_.group(group);
    Vector whitened(arms_.dimension()), drawn(arms_.dimension()), theta(arms_.dimension());
    Random random(seed(arm));
    if constexpr (LinearScores<Arms>) {
      const bool are_few = scored.size < std::min(wanted, std::max(theta.size(), kFewCandidates));
      if (are_few && sample.count == 0 && smoothing == 0) {
        return score_gaussian(group, wanted, std::sqrt(temperature), random);
      }
    }
    const Index stride = sample.count / wanted;
    const Index first = sample.count > 0 ? 2 * random.below(stride) : 0;
    Matrix thetas(wanted, theta.size()), out(wanted, scored.size);
    const auto& gaussian = arms_.posterior(arm).gaussian();
    for (Index i = 0; i < wanted; ++i) {
      if (sample.count > 0) {
        // Thinning keeps both draws of a pair.
        const Index draw = first + (i - i % 2) * stride + i % 2;
        whitened = sample.draws->row(draw).template cast<double>();
        gaussian.unwhiten(whitened, 1, drawn);
      } else if (i % 2 == 0) {
        random.fill_normal(whitened);
        gaussian.unwhiten(whitened, std::sqrt(temperature), drawn);
      } else {
        drawn = gaussian.centre - (drawn - gaussian.centre);
      }
      theta = drawn;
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

  // The same for the Gaussian part. A score is z·m + (Sᵀz)·ξ, so with few candidates it is cheaper
  // to apply the factor S to each of them. For a lone one, only the length of Sᵀz matters.
  Matrix score_gaussian(Index group, Index wanted, double sd_scale, Random& random) const {
    const Index arm = candidates_.arm(group), size = candidates_.group_size();
    const auto& gaussian = arms_.posterior(arm).gaussian();
    const Index pairs = wanted / 2, dimension = arms_.dimension();
    const Index factors = size == 1 ? 1 : dimension;
    const Eigen::Map<const Eigen::MatrixXf> normals(random.normals(pairs * factors), pairs,
                                                    factors);
    Vector z(dimension), whitened(dimension);
    Eigen::VectorXf direction(dimension), deviations(pairs);
    Matrix out(wanted, size);
    for (Index i = 0; i < size; ++i) {
      arms_.encode(arm, candidates_.features(group + i), z);
      gaussian.pull_back(z, sd_scale, whitened);
      // Scaling keeps any values within single precision's range.
      const double largest = std::max(whitened.cwiseAbs().maxCoeff(), 1e-300);
      direction = (whitened / largest).template cast<float>();
      if (size == 1) direction[0] = direction.norm();
      deviations.noalias() = normals * direction.head(factors);
      const double centre = dot(z, gaussian.centre);
      for (Index k = 0; k < pairs; ++k) {
        out(2 * k, i) = centre + largest * deviations[k];
        out(2 * k + 1, i) = centre - largest * deviations[k];
      }
    }
    return out;
  }

  // Scores a cooled chain with few calls of the user's function, by its Gaussian part. An arm's
  // law needs only a few draws, if their covariance is made exact. Shared candidates' wins are
  // counted, which takes more.
  Matrix score_few(Index group) const {
    const Index arm = candidates_.arm(group), dimension = arms_.dimension();
    const Index pairs = candidates_.shared ? kSharedPairs : std::min(dimension + 1, kMostPairs);
    Random random(~seed(arm));
    Eigen::MatrixXf half =
        Eigen::MatrixXf::Map(random.normals(dimension * pairs), dimension, pairs);
    if (pairs > dimension) {
      const Eigen::LLT<Eigen::MatrixXf> root(half.lazyProduct(half.transpose()) / pairs);
      if (root.info() == Eigen::Success) root.matrixL().solveInPlace(half);
    }
    Eigen::MatrixXf draws(2 * pairs, dimension);
    draws << half.transpose(), -half.transpose();
    draws *= std::sqrt(temperature(arm));
    return score(group, 2 * pairs, {&draws, 2 * pairs}, temperature(arm), /*smoothing=*/0);
  }

  const Chains<Arms>& chains_;
  const Arms& arms_;
  const Options& options_;
  const Candidates& candidates_;
  const Scores& scores_;
  double cooling_, waiting_;
};

}  // namespace ulmc
