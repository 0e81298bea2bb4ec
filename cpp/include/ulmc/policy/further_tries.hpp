// An arm that rarely pays a prize looks steady and poor until the prize has come and counts
// (wild_rewards.hpp). Its posterior would never have it played again. So n arms that are suspected
// of a prize together get this share of the decisions:
//
//   min(0.1, 10 √n / (the rows since the latest cause for doubt))
//
// An arm's tries stop while it has over 10 ln(all the rows) rows. Being a share, it is safe under
// delay.
#pragma once

#include "ulmc/models/scoring/chains.hpp"
#include "ulmc/policy/wild_rewards.hpp"
#include "ulmc/policy/worth.hpp"

namespace ulmc {

struct FurtherTries {
  void find(const PosteriorArms auto& arms, const Candidates& candidates, const WildRewards& wild) {
    suspects.clear();
    share = 0;
    if (arms.options.explore || candidates.shared || !wild.has_rewards()) return;
    const auto prize = [&](Index i) {
      return wild.suspected_prize(candidates.arm(i), arms.observations(candidates.arm(i)));
    };
    for (Index i = 0; i < candidates.size; ++i) {
      if (prize(i) != 0) suspects.push_back(i);
    }
    if (suspects.empty()) return;

    // A try is pointless if even the prize is worth less than a usual reward of another arm.
    const Question& question = candidates.question;
    double usual = -INFINITY;
    for (Index i = 0; i < candidates.size; ++i) {
      usual = std::max(usual, worth_of(question, i, wild.mean()));
    }
    std::erase_if(suspects, [&](Index i) { return worth_of(question, i, prize(i)) <= usual; });
    const double tries = defaults::kFurtherTries * std::sqrt(suspects.size());
    share = std::min(defaults::kMostTriesShare, tries / (1 + wild.rows_since_doubt()));
  }

  // The candidate that gets this decision as a try, if any does.
  std::optional<Index> draw(Random& random) const {
    if (share == 0 || random.uniform() >= share) return std::nullopt;
    return suspects[random.below(suspects.size())];
  }

  // Mixes the tries into the candidates' probabilities.
  void add_to(std::span<double> chances) const {
    if (share == 0) return;
    for (double& chance : chances) chance *= 1 - share;
    for (const Index i : suspects) chances[i] += share / suspects.size();
  }

  std::vector<Index> suspects;  // candidates
  double share = 0;
};

}  // namespace ulmc
