// The full gradient's rows: all of them.
#pragma once

#include "ulmc/gradients/batch.hpp"

namespace ulmc {

// Calls `visit` with the rows below `end`, a batch at a time.
void visit_all(const Table& rows, Index end, Batch& batch, auto visit) {
  for (Index first = rows.begin(); first < end; first += batch.size()) {
    batch.gather_run(rows, first, end);
    visit();
  }
}

}  // namespace ulmc
