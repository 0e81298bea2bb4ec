// The paper's Algorithm 1. Each round: draw from every posterior (Algorithm 2, sampling/chain.hpp),
// play the candidate that scores best, and learn from its reward.
//
// Arms with a posterior each and candidates that share one differ only in how many scores a draw
// gives. The paper always draws; by default a posterior is mostly scored near its centre instead.
#pragma once

#include "ulmc/policy/choice.hpp"
#include "ulmc/policy/exploration.hpp"
#include "ulmc/policy/worth.hpp"

namespace ulmc {

template <RewardModel Model>
struct Thompson {
  Thompson(const Settings& settings, std::uint64_t seed)
      : model(settings), exploration(settings), random(seed) {}

  Index select(const Candidates& candidates) { return best_of(draw_scores(candidates), random); }

  Values draw_scores(const Candidates& candidates) {
    const double explore = rest(candidates, false);
    for (Index group = 0; group < candidates.groups(); ++group) {
      if (explore < 1 && random.uniform() >= explore) continue;
      model.score_by_draw(candidates, group, random, scores.data());
    }
    to_worth(model, candidates.question, scores, candidates.size);
    return scores;
  }

  void learn(const Observations& batch) {
    model.learn(batch, rule(model.size()).explore);
    for (Index i = 0; i < batch.size(); ++i) exploration.observe(batch[i]);
  }

  // Sets `scores` to what the candidates get without a draw, and returns the chance of one.
  double rest(const Candidates& candidates, bool with_sds) const {
    const auto [explore, optimism] = rule(candidates.groups());
    for (auto* numbers : {&centres, &sds, &scores}) numbers->resize(candidates.size);
    model.score_at_centre(candidates, scores.data(),
                          with_sds || optimism > 0 ? sds.data() : nullptr);
    if (with_sds) centres = scores;
    const Values values = candidates.question.values;
    for (Index i = 0; optimism > 0 && i < candidates.size; ++i) {
      scores[i] += (!values.empty() && values[i] < 0 ? -optimism : optimism) * sds[i];
    }
    return explore;
  }

  Exploration::Rule rule(Index posteriors) const {
    double idleness = 0;
    if constexpr (requires { model.idleness(); }) idleness = model.idleness();
    return exploration.rule(model.options, posteriors, Model::kKnowsSpread, idleness);
  }

  Model model;
  Exploration exploration;
  Random random;
  mutable std::vector<double> centres, sds, scores;
};

}  // namespace ulmc
