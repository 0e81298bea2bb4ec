// What a candidate's score is worth: value × mean reward - cost.
#pragma once

#include "ulmc/models/reward_model.hpp"

namespace ulmc {

// `scores` has equally many for each candidate in turn, from `first`. Without values and costs
// they are left as they are, unless `always`, since they order the candidates alike.
void to_worth(const Scorer auto& model, const Question& question, std::span<double> scores,
              Index count, Index first = 0, bool always = false) {
  if (always || !question.values.empty()) model.to_rewards(scores);
  if (question.values.empty()) return;
  const Index each = std::ssize(scores) / count;
  for (Index i = 0; i < count; ++i) {
    const double value = question.values[first + i], cost = question.costs[first + i];
    for (double& score : scores.subspan(i * each, each)) score = value * score - cost;
  }
}

}  // namespace ulmc
