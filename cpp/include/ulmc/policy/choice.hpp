// Turning scores or probabilities into a choice. Ties are broken uniformly.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "ulmc/random/random.hpp"

namespace ulmc {

inline Index best_of(Values scores, Random& random) {
  const double top = view(scores).maxCoeff();
  const auto ties = std::count(scores.begin(), scores.end(), top);
  // Only NaN differs from itself.
  if (ties == 0) fail("the scores overflow: rescale the features or the prior");
  auto found = std::find(scores.begin(), scores.end(), top);
  for (auto skipped = ties > 1 ? random.below(ties) : 0; skipped > 0; --skipped) {
    found = std::find(found + 1, scores.end(), top);
  }
  return found - scores.begin();
}

inline std::vector<Index> shuffled(Index count, Random& random) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

inline std::vector<Index> ranking_of(Values scores, Random& random) {
  std::vector<Index> order = shuffled(std::ssize(scores), random);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return scores[a] > scores[b]; });
  return order;
}

// A position drawn from `probabilities`, and its probability.
inline std::pair<Index, double> decision_of(Values probabilities, Random& random) {
  double remaining = random.uniform();
  Index index = 0;
  // If rounding leaves the sum short, this ends at the last position with a positive probability.
  for (Index i = 0; i < std::ssize(probabilities) && remaining > 0; ++i) {
    if (probabilities[i] > 0) index = i;
    remaining -= probabilities[i];
  }
  return {index, probabilities[index]};
}

}  // namespace ulmc
