// How a posterior becomes a score to choose by. The default is one rule:
//
//   score = centre + √T sd × (o + 0.3 z / √(1 + sd²))       o² = 0.36 + 0.4 ln(sd² / the least sd²)
//
// Here sd is the score's posterior sd, T is the temperature, and o is an optimism bonus like UCB's.
// The bonus grows with a choice's variance relative to the best-known choice's, so a choice that
// began badly gets another turn. The term 0.3 z comes from the arm's chain, cooled to 0.3² T. It
// divides a batch of decisions among close rivals, and never moves a score by much more than 0.3
// units. If the chain's variance is not known without draws, a warmer chain replaces its bonus.
//
// If the user sets `explore`, the score is instead a full draw at T with that probability, and
// otherwise the centre.
#pragma once

#include "ulmc/models/scoring/scores.hpp"
#include "ulmc/support/defaults.hpp"

namespace ulmc {

struct Exploration {
  static Exploration apply(const Options& options, const Candidates& candidates,
                           double observations, Scores& scores) {
    if (options.explore) return {.chance = *options.explore, .cooling = 1, .chain_cooling = 1};
    return add_optimism(options, candidates, observations, scores);
  }

  // The default rule: adds the bonus to the scores' centres, and shrinks their deviations.
  static Exploration add_optimism(const Options& options, const Candidates& candidates,
                                  double observations, Scores& scores) {
    double least_variance = INFINITY;
    for (Index i = 0; i < scores.size(); ++i) {
      const double variance = scores[i].variance();
      if (variance > 0) least_variance = std::min(least_variance, variance);
    }
    const double chain_sd =
        scores.has_chain_variances ? defaults::kDrawSd : defaults::kDrawSdWithoutBonus;
    const Exploration cooled{
        .chance = 1, .cooling = square(defaults::kDrawSd), .chain_cooling = square(chain_sd)};
    if (least_variance == INFINITY) return cooled;
    const Values values = candidates.question.values;
    for (Index i = 0; i < scores.size(); ++i) {
      const double variance = scores[i].variance();
      // The ratio is capped by the number of observations, so that one choice's tight prior cannot
      // inflate the others' bonuses.
      const double log_ratio =
          std::log(std::clamp(variance / least_variance, 1.0, 1 + observations));
      const double optimism = square(defaults::kOptimism) + defaults::kBonusGrowth * log_ratio;
      const double bonus = std::sqrt(options.temperature(candidates.arm(i)) * variance * optimism);
      const bool lower_is_better = !values.empty() && values[i] < 0;
      scores[i].centre += lower_is_better ? -bonus : bonus;
    }
    scores.scale_deviations(
        [&](Index i) { return 1 / std::sqrt(1 + scores[i].variance() / square(scores.unit)); });
    return cooled;
  }

  double chance;                  // that a posterior is scored by a draw
  double cooling, chain_cooling;  // the factors of T, for the normal parts and for the chain
};

}  // namespace ulmc
