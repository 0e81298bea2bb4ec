// The minibatch's rows: k of the n, drawn without replacement and weighted by n/k.
#pragma once

#include "ulmc/gradients/full.hpp"

namespace ulmc {

inline constexpr Index kAllRows = std::numeric_limits<Index>::max();

void visit_minibatch(const Table& rows, Index end, Index k, Workspace& work, Random& random,
                     auto visit) {
  const Index n = end - rows.begin();
  if (k >= n) return visit_all(rows, end, work.batch, visit);
  const auto chosen = work.subset.draw(n, k, random);
  const double scale = static_cast<double>(n) / k;
  for (Index done = 0; done < k; done += Table::kChunk) {
    work.batch.gather(rows, std::min(Table::kChunk, k - done),
                      [&](Index i) { return std::pair(rows.begin() + chosen[done + i], scale); });
    visit();
  }
}

// out += the batch's share of ∇ Σ ℓ
inline void add_loss_gradient(Batch& batch, const Likelihood& likelihood, const Vector& theta,
                              Vector& out) {
  batch.predict(theta);
  batch.evaluate(likelihood, &Likelihood::slope, batch.slope);
  batch.add_gradient(out);
}

}  // namespace ulmc
