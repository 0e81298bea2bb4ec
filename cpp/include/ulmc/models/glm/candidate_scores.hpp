// The linear predictors of many candidates, straight from the caller's rows, which are not padded.
#pragma once

#include "ulmc/models/glm/coordinates.hpp"
#include "ulmc/models/scoring/scores.hpp"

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
    for (Index j = whole; j < width; ++j) {
      total += row[j] * slopes[j];
      size += square(row[j]);
    }
    squares += sizes + size;
    scores[i] = total + level;
  }
  if (!(sum(squares) <= square(kLargest))) candidates.check(width);
}

// The same for many draws of θ, one a row, at once. There must be a multiple of 32 of them.
inline void score_candidates(const Candidates& candidates, const Coordinates& coordinates,
                             const Matrix& thetas, Matrix& scores) {
  constexpr Index kPacks = 4;  // enough sums in flight to hide their latency
  const Index width = coordinates.features(), first = coordinates.first_slope();
  Eigen::VectorXd levels = Eigen::VectorXd::Zero(thetas.rows());
  for (Index j = 0; first && j <= width; ++j)
    levels += (j ? -coordinates.origin()[j] : 1) * thetas.col(j);
  for (Index i = 0; i < candidates.size; ++i) {
    if (i % 64 == 0) Heartbeat::report(64.0 * thetas.size());
    const double* row = &candidates.question.features[i * width];
    for (Index k = 0; k < thetas.rows(); k += kPacks * kPack) {
      Pack totals[kPacks]{};
      for (Index j = 0; j < width; ++j) {
        for (Index p = 0; p < kPacks; ++p)
          totals[p] += row[j] * load(&thetas(k + p * kPack, first + j));
      }
      for (Index p = 0; p < kPacks; ++p)
        store(&scores(k + p * kPack, i), totals[p] + load(&levels[k + p * kPack]));
    }
  }
}

}  // namespace ulmc
