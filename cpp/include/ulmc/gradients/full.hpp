// Visits every row, for the full gradient.
#pragma once

#include "ulmc/gradients/batch.hpp"

namespace ulmc {

struct Rows {
  const Table& table;
  Index begin, end;

  Index size() const { return end - begin; }
};

// Fills `batch` with each run of rows in turn, and calls `visit()` on each.
void visit_all(Rows rows, Batch& batch, auto visit) {
  for (Index first = rows.begin; first < rows.end; first += batch.size()) {
    batch.gather_run(rows.table, first, rows.end);
    visit();
  }
}

}  // namespace ulmc
