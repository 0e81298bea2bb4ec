// Rows drawn in proportion to a score and weighted back, for when a few carry most of the sum.
#pragma once

#include "ulmc/gradients/full.hpp"

namespace ulmc {

class Importance {
 public:
  explicit Importance(Index first_row) : totals_(1, first_row) {}

  bool covers(Index begin, Index end) const {
    return totals_.begin() <= begin && totals_.end() == end;
  }

  void append(double score) {
    const double total = before(totals_.end()) + score;
    *totals_.append() = total;
  }

  // One row from each of k equal slices of the total score, so a heavy row is never missed.
  void visit(Rows rows, Index k, Batch& batch, Random& random, auto visit) const {
    // A fifth of the draws are uniform, which bounds the weight of a row that was underrated.
    const Index end = rows.end;
    const double base = before(rows.begin);
    const double floor = (before(end) - base) / (4 * rows.size()) + 1e-300;
    const auto mass = [&](Index row) { return before(row) - base + floor * (row - rows.begin); };
    const double slice = mass(end) / k;
    Index row = rows.begin;
    for (Index done = 0; done < k; done += Table::kChunk) {
      batch.gather(rows.table, std::min(Table::kChunk, k - done), [&](Index i) {
        const double target = (done + i + random.uniform()) * slice;
        Index stride = 1;
        for (; row + stride < end && mass(row + stride) <= target; stride *= 2) row += stride;
        while ((stride /= 2) > 0) {
          row += row + stride < end && mass(row + stride) <= target ? stride : 0;
        }
        return std::pair(row, slice / (before(row + 1) - before(row) + floor));
      });
      visit();
    }
  }

  void serialize(const Snapshot& snapshot) { snapshot("totals", totals_); }

 private:
  double before(Index row) const { return row > totals_.begin() ? *totals_[row - 1] : 0; }

  Table totals_;
};

}  // namespace ulmc
