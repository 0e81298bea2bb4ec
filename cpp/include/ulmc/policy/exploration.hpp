// How a posterior becomes a score to choose by. The default is one rule:
//
//   score = centre + √T sd × (o + 0.3 z / √(1 + sd²))       o² = 0.36 + 0.4 ln(sd² / the least sd²)
//
// The deviation z comes from the arm's chain, cooled to a temperature of 0.3². It spreads a batch
// of decisions over close rivals, and never moves a score by much more than 0.3 of a unit. The
// optimism o grows as a choice falls behind the best-known one, so one that began badly gets
// another turn. Where the chain's sd cannot be had without draws, a warmer chain stands in for its
// optimism.
//
// An explicit `explore` is the chance of a whole draw at T, and otherwise the score is the centre.
#pragma once

#include "ulmc/models/scoring/scores.hpp"
#include "ulmc/support/defaults.hpp"

namespace ulmc {

struct Exploration {
  static Exploration apply(const Options& options, const Candidates& candidates,
                           double observations, Scores& scores) {
    if (options.explore) return {*options.explore, 1, 1};
    return add_optimism(options, candidates, observations, scores);
  }

  // Raises the scores' centres, and narrows their deviations.
  static Exploration add_optimism(const Options& options, const Candidates& candidates,
                                  double observations, Scores& scores) {
    double least = INFINITY;
    for (Index i = 0; i < scores.size(); ++i) {
      const double variance = scores[i].variance();
      if (variance > 0) least = std::min(least, variance);
    }
    const double chain_sd = scores.has_chain_variances ? defaults::kDrawSd : defaults::kBareDrawSd;
    const Exploration cooled{1, square(defaults::kDrawSd), square(chain_sd)};
    if (least == INFINITY) return cooled;
    const Values values = candidates.question.values;
    for (Index i = 0; i < scores.size(); ++i) {
      const double variance = scores[i].variance();
      // A tight prior puts nobody further behind than all the observations could.
      const double behind = std::log(std::clamp(variance / least, 1.0, 1 + observations));
      const double optimism = square(defaults::kOptimism) + defaults::kCatchUp * behind;
      const double rise = std::sqrt(options.temperature(candidates.arm(i)) * variance * optimism);
      scores[i].centre += !values.empty() && values[i] < 0 ? -rise : rise;
    }
    scores.scale_deviations(
        [&](Index i) { return 1 / std::sqrt(1 + scores[i].variance() / square(scores.unit)); });
    return cooled;
  }

  double chance;                  // that a posterior is scored by a draw
  double cooling, chain_cooling;  // the factors of T, for the normal parts and for the chain
};

}  // namespace ulmc
