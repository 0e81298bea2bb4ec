// The paper's Algorithm 1. Each round: draw from every posterior (Algorithm 2, sampling/chain.hpp),
// play the candidate that scores best, and learn from its reward.
//
// Arms with a posterior each and candidates that share one differ only in how many scores a draw
// gives. The paper always draws; by default a posterior is mostly scored near its centre instead.
#pragma once

#include "ulmc/policy/choice.hpp"
#include "ulmc/policy/exploration.hpp"

namespace ulmc {

template <RewardModel Model>
struct Thompson {
  Thompson(const Settings& settings, std::uint64_t seed)
      : model(settings), exploration(settings), random(seed) {}

  Index select(const Candidates& candidates) { return best_of(draw_scores(candidates), random); }

  Values draw_scores(const Candidates& candidates) {
    const auto [explore, optimism] = rule(candidates.groups());
    scores.resize(candidates.size);
    model.score_at_centre(candidates, optimism, scores.data());
    for (Index group = 0; group < candidates.groups(); ++group) {
      if (explore < 1 && random.uniform() >= explore) continue;
      model.score_by_draw(candidates, group, random, scores.data());
    }
    return scores;
  }

  void learn(const Observations& batch) {
    model.learn(batch, rule(model.size()).explore);
    for (Index i = 0; i < batch.size(); ++i) exploration.observe(batch[i].context);
  }

  Exploration::Rule rule(Index posteriors) const {
    return exploration.rule(model.options, posteriors, Model::kKnowsSpread);
  }

  Model model;
  Exploration exploration;
  Random random;
  mutable std::vector<double> scores;
};

}  // namespace ulmc
