// A pseudo-random order for a batch's rows that depends only on their contents. A sorted batch and
// a shuffled copy of it then give exactly the same policy.
#pragma once

#include <algorithm>

#include "ulmc/random/engine.hpp"
#include "ulmc/support/vector.hpp"

namespace ulmc {

inline std::uint64_t hash_of(const Observation& row) {
  std::uint64_t hash = mix(row.arm, bits_of(row.weight));
  for (const double reward : row.reward) hash = mix(hash, bits_of(reward));
  // The features' hashes are added, so that the order of the columns does not matter.
  for (const double value : row.context) hash += value != 0 ? mix(0, bits_of(value)) : 0;
  for (Index k = 0; k < row.entries.size(); ++k) {
    hash += mix(row.entries.ids[k], bits_of(row.entries.values[k]));
  }
  return hash;
}

inline std::vector<std::int64_t> content_order(const Observations& batch) {
  struct Keyed {
    std::uint64_t hash;
    std::int64_t row;
  };
  std::vector<Keyed> keyed;
  for (Index i = 0; i < batch.size(); ++i) {
    Heartbeat::report(200 + 4.0 * batch[i].context.size());
    keyed.push_back({hash_of(batch[i]), i});
  }
  // Rows with the same values in different columns have equal hashes, so the contexts break ties.
  const auto context = [&](Index i) { return row_of(batch.contexts, batch.size(), i); };
  std::ranges::sort(keyed, [&](const Keyed& a, const Keyed& b) {
    if (a.hash != b.hash) return a.hash < b.hash;
    return std::ranges::lexicographical_compare(context(a.row), context(b.row));
  });
  std::vector<std::int64_t> order;
  for (const Keyed& each : keyed) order.push_back(each.row);
  // Sorting has put equal rows side by side. A fixed Fisher-Yates shuffle scatters them.
  for (Index i = batch.size() - 1; i > 0; --i) std::swap(order[i], order[mix(1, i) % (i + 1)]);
  return order;
}

}  // namespace ulmc
