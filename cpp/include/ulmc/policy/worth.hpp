// What a candidate's score is worth: value × mean reward - cost.
#pragma once

#include "ulmc/models/reward_model.hpp"

namespace ulmc {

inline double worth_of(const Question& question, Index i, double reward) {
  return question.values.empty() ? reward : question.values[i] * reward - question.costs[i];
}

// Turns scores into mean rewards, in place. `draws` has equally many for each candidate in turn.
void to_rewards(const Scorer auto& model, const Scores& scores, std::span<double> draws) {
  if (scores.products.empty()) {
    constexpr std::size_t kBlock = 4096;  // The model makes a copy, which should stay in the cache.
    for (std::size_t done = 0; done < draws.size(); done += kBlock)
      model.to_rewards(draws.subspan(done, std::min(kBlock, draws.size() - done)));
    return;
  }
  const Index per_candidate = std::ssize(draws) / scores.size();
  for (Index i = 0; i < scores.size(); ++i) {
    for (double& draw : draws.subspan(i * per_candidate, per_candidate))
      draw = scores.products[i].reward(draw);
  }
}

void to_worth(const Scorer auto& model, const Question& question, const Scores& scores,
              std::span<double> draws) {
  to_rewards(model, scores, draws);
  const Index per_candidate = std::ssize(draws) / scores.size();
  for (Index i = 0; i < std::ssize(question.values); ++i) {
    for (double& draw : draws.subspan(i * per_candidate, per_candidate)) {
      draw = worth_of(question, i, draw);
    }
  }
}

// Makes the scores comparable: converts them to worth, unless they already rank the candidates as
// their worth does.
void to_order(const Scorer auto& model, const Question& question, const Scores& scores,
              std::span<double> draws) {
  if (!question.values.empty() || !scores.products.empty())
    to_worth(model, question, scores, draws);
}

}  // namespace ulmc
