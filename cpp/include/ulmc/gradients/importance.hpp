// Importance sampling of rows, for when a few rows dominate the gradient. A row is drawn in
// proportion to its score, and its weight is divided by its expected number of draws.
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
    const double total = total_before(totals_.end()) + score;
    *totals_.append() = total;
  }

  // Stratified sampling: draws one row from each of k equal slices of the total score, so a heavy
  // row is never missed.
  void visit(Rows rows, Index k, Batch& batch, Random& random, auto visit) const {
    // Adding `floor` to every score makes a fifth of the draws uniform, which bounds the weight of
    // a row whose score is too low. The 1e-300 keeps the total positive if all the scores are zero.
    const Index end = rows.end;
    const double base = total_before(rows.begin);
    const double floor = (total_before(end) - base) / (4 * rows.size()) + 1e-300;
    const auto mass = [&](Index row) {
      return total_before(row) - base + floor * (row - rows.begin);
    };
    const double slice = mass(end) / k;
    Index row = rows.begin;
    for (Index done = 0; done < k; done += Table::kChunk) {
      batch.gather(rows.table, std::min(Table::kChunk, k - done), [&](Index i) {
        const double target = (done + i + random.uniform()) * slice;
        // Galloping search, from the previous row, for the last row with mass(row) <= target.
        Index stride = 1;
        for (; row + stride < end && mass(row + stride) <= target; stride *= 2) row += stride;
        while ((stride /= 2) > 0) {
          row += row + stride < end && mass(row + stride) <= target ? stride : 0;
        }
        return std::pair(row, slice / (total_before(row + 1) - total_before(row) + floor));
      });
      visit();
    }
  }

  void serialize(const Snapshot& snapshot) { snapshot("totals", totals_); }

 private:
  // The sum of the scores of the rows before `row`.
  double total_before(Index row) const { return row > totals_.begin() ? *totals_[row - 1] : 0; }

  Table totals_;  // the cumulative scores
};

}  // namespace ulmc
