// An order for a batch's rows that looks random, and depends only on what they hold. A sorted batch
// and a shuffled one then teach exactly the same.
#pragma once

#include <algorithm>
#include <bit>

#include "ulmc/random/engine.hpp"
#include "ulmc/support/vector.hpp"

namespace ulmc {

inline std::uint64_t hash_of(const Observation& row) {
  const auto bits = [](double value) { return std::bit_cast<std::uint64_t>(value + 0.0); };
  std::uint64_t hash = mix(row.arm, bits(row.weight));
  for (const double reward : row.reward) hash = mix(hash, bits(reward));
  // Sums leave out the order of the columns.
  for (const double value : row.context) hash += value != 0 ? mix(0, bits(value)) : 0;
  for (Index k = 0; k < row.entries.size(); ++k) {
    hash += mix(row.entries.ids[k], bits(row.entries.values[k]));
  }
  return hash;
}

inline std::vector<std::int64_t> content_order(const Observations& batch) {
  std::vector<std::pair<std::uint64_t, std::int64_t>> keyed;
  for (Index i = 0; i < batch.size(); ++i) {
    Heartbeat::report(200 + 4.0 * batch[i].context.size());
    keyed.emplace_back(hash_of(batch[i]), i);
  }
  // Rows that differ only in where their values lie are told apart by those places.
  std::ranges::sort(keyed, [&](const auto& a, const auto& b) {
    if (a.first != b.first) return a.first < b.first;
    return std::ranges::lexicographical_compare(row_of(batch.contexts, batch.size(), a.second),
                                                row_of(batch.contexts, batch.size(), b.second));
  });
  std::vector<std::int64_t> order;
  for (const auto& [key, i] : keyed) order.push_back(i);
  // Equal rows now lie side by side, so a fixed shuffle follows.
  for (Index i = batch.size() - 1; i > 0; --i) std::swap(order[i], order[mix(1, i) % (i + 1)]);
  return order;
}

}  // namespace ulmc
