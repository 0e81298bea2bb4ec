// The full gradient's rows: all of them.
#pragma once

#include "ulmc/gradients/batch.hpp"

namespace ulmc {

struct Rows {
  const Table& table;
  Index begin, end;

  Index size() const { return end - begin; }
};

// Calls `visit` with a batch at a time.
void visit_all(Rows rows, Batch& batch, auto visit) {
  for (Index first = rows.begin; first < rows.end; first += batch.size()) {
    batch.gather_run(rows.table, first, rows.end);
    visit();
  }
}

}  // namespace ulmc
