// The minibatch's rows: k of the n, drawn without replacement and weighted by n/k.
#pragma once

#include "ulmc/gradients/full.hpp"

namespace ulmc {

inline constexpr Index kAllRows = std::numeric_limits<Index>::max();

void visit_minibatch(Rows rows, Index k, Workspace& work, Random& random, auto visit) {
  if (k >= rows.size()) return visit_all(rows, work.batch, visit);
  const auto chosen = work.subset.draw(rows.size(), k, random);
  const double scale = static_cast<double>(rows.size()) / k;
  for (Index done = 0; done < k; done += Table::kChunk) {
    work.batch.gather(rows.table, std::min(Table::kChunk, k - done),
                      [&](Index i) { return std::pair(rows.begin + chosen[done + i], scale); });
    visit();
  }
}

}  // namespace ulmc
