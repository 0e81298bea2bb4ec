// The linear predictors of many candidates, straight from the caller's rows, which are not padded.
#pragma once

#include "ulmc/models/glm/coordinates.hpp"
#include "ulmc/models/reward_model.hpp"

namespace ulmc {

// The rows are checked on the way, since a second pass over them would cost as much again.
inline void score_candidates(const Candidates& candidates, const Coordinates& coordinates,
                             const Vector& theta, double* scores) {
  const Index width = coordinates.features(), whole = width / kPack * kPack;
  if (std::ssize(candidates.question.features) != candidates.size * width) candidates.check(width);
  Heartbeat::report(candidates.size * width);
  const double* slopes = theta.data() + coordinates.first_slope();
  const double level =
      coordinates.has_intercept() ? theta[0] - dot(coordinates.origin(), theta) : 0;
  const double* row = candidates.question.features.data();
  Pack squares{};
  for (Index i = 0; i < candidates.size; ++i, row += width) {
    Pack products{}, sizes{};
    for (Index j = 0; j < whole; j += kPack) {
      products += load(row + j) * load(slopes + j);
      sizes += load(row + j) * load(row + j);
    }
    double total = sum(products), size = 0;
    for (Index j = whole; j < width; ++j) total += row[j] * slopes[j], size += square(row[j]);
    squares += sizes + size;
    scores[i] = total + level;
  }
  if (!(sum(squares) <= square(kLargest))) candidates.check(width);
}

}  // namespace ulmc
