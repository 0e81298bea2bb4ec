// What a candidate's score is worth: value × mean reward - cost.
#pragma once

#include "ulmc/models/reward_model.hpp"

namespace ulmc {

// `draws` has equally many scores for each candidate in turn. They become mean rewards.
void to_rewards(const Scorer auto& model, const Scores& scores, std::span<double> draws) {
  if (scores.products.empty()) return model.to_rewards(draws);
  const Index each = std::ssize(draws) / scores.size();
  for (Index i = 0; i < scores.size(); ++i) {
    for (double& draw : draws.subspan(i * each, each)) draw = scores.products[i].reward(draw);
  }
}

void to_worth(const Scorer auto& model, const Question& question, const Scores& scores,
              std::span<double> draws) {
  to_rewards(model, scores, draws);
  const Index each = std::ssize(draws) / scores.size();
  for (Index i = 0; i < std::ssize(question.values); ++i) {
    for (double& draw : draws.subspan(i * each, each)) {
      draw = question.values[i] * draw - question.costs[i];
    }
  }
}

// The same, unless the scores already order the candidates as their worth does.
void to_order(const Scorer auto& model, const Question& question, const Scores& scores,
              std::span<double> draws) {
  if (!question.values.empty() || !scores.products.empty())
    to_worth(model, question, scores, draws);
}

}  // namespace ulmc
