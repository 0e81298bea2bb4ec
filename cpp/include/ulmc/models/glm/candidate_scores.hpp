// The linear predictors of many candidates, straight from the caller's rows, which are not padded.
#pragma once

#include "ulmc/models/glm/coordinates.hpp"
#include "ulmc/models/scoring/scores.hpp"

namespace ulmc {

// Sets each candidate's score to z·θ. The same pass sums the features' squares, to find values that
// are NaN or too large: a second pass would double the cost.
inline void score_candidates(const Candidates& candidates, const Coordinates& coordinates,
                             const Vector& theta, double* scores) {
  const Index width = coordinates.features(), packed_end = width / kPack * kPack;
  if (std::ssize(candidates.question.features) != candidates.size * width) candidates.check(width);
  Heartbeat::report(candidates.size * width);
  const double* slopes = theta.data() + coordinates.first_slope();
  // η where all the caller's features are zero.
  const double intercept =
      coordinates.has_intercept() ? theta[0] - dot(coordinates.origin(), theta) : 0;
  const double* row = candidates.question.features.data();
  Pack all_squares{};
  for (Index i = 0; i < candidates.size; ++i, row += width) {
    Pack products{}, packed_squares{};
    for (Index j = 0; j < packed_end; j += kPack) {
      products += load(row + j) * load(slopes + j);
      packed_squares += load(row + j) * load(row + j);
    }
    double total = sum(products), tail_squares = 0;
    for (Index j = packed_end; j < width; ++j) {
      total += row[j] * slopes[j];
      tail_squares += square(row[j]);
    }
    all_squares += packed_squares + tail_squares;
    scores[i] = total + intercept;
  }
  // The negated comparison also catches NaN. `check` then finds the value, if one is to blame.
  if (!(sum(all_squares) <= square(kLargest))) candidates.check(width);
}

// The same for many draws of θ at once. `thetas` and `scores` have a row for each draw. The number
// of draws must be a multiple of 32.
inline void score_candidates(const Candidates& candidates, const Coordinates& coordinates,
                             const Matrix& thetas, Matrix& scores) {
  // So many sums in flight hide their latency.
  constexpr Index kPacks = std::min<Index>(8, 32 / kPack);
  const Index width = coordinates.features(), first = coordinates.first_slope();
  Eigen::VectorXd intercepts = Eigen::VectorXd::Zero(thetas.rows());
  // Each draw's θ₀ - origin·θ.
  for (Index j = 0; coordinates.has_intercept() && j <= width; ++j) {
    intercepts += (j == 0 ? 1 : -coordinates.origin()[j]) * thetas.col(j);
  }
  std::vector<Index> non_zero(width);
  for (Index i = 0; i < candidates.size; ++i) {
    if (i % 64 == 0) Heartbeat::report(64.0 * thetas.size());
    const double* row = &candidates.question.features[i * width];
    // Levels and their products are mostly zeros. This lists the others without a branch.
    Index count = 0;
    for (Index j = 0; j < width; ++j) {
      non_zero[count] = j;
      count += row[j] != 0;
    }
    for (Index k = 0; k < thetas.rows(); k += kPacks * kPack) {
      Pack totals[kPacks]{};
      for (const Index j : std::span(non_zero).first(count)) {
        for (Index p = 0; p < kPacks; ++p)
          totals[p] += row[j] * load(&thetas(k + p * kPack, first + j));
      }
      for (Index p = 0; p < kPacks; ++p)
        store(&scores(k + p * kPack, i), totals[p] + load(&intercepts[k + p * kPack]));
    }
  }
}

}  // namespace ulmc
