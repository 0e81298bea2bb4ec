// A row's sparse features. python/ulmc/features/rows.py makes their ids.
#pragma once

#include <cstdint>

#include "ulmc/interface/errors.hpp"

namespace ulmc_interface {

using Positions = std::span<const std::int64_t>;

// A level is 1, and a token its count. A number is in every row, and may be centred. A value is
// mostly absent.
enum EntryKind { kLevel, kToken, kNumber, kValue };

// An id is a field over a 32-bit index. A field is a column, counted from 1, whether that belongs
// to a shared policy's context, and its kind.
constexpr std::int64_t id_of(std::int64_t column, bool of_context, EntryKind kind,
                             std::int64_t index) {
  return (column << 3 | of_context << 2 | kind) << 32 | index;
}
constexpr std::int64_t field_of(std::int64_t id) { return id >> 32; }
constexpr std::int64_t column_of(std::int64_t id) { return id >> 35; }
constexpr bool is_of_context(std::int64_t id) { return field_of(id) & 4; }
constexpr EntryKind kind_of(std::int64_t id) { return EntryKind(field_of(id) & 3); }
constexpr std::int64_t index_of(std::int64_t id) { return id & 0xffffffff; }

// A field's entries lie side by side, and the context's come first.
struct Entries {
  Positions ids;
  Values values;

  Index size() const { return std::ssize(ids); }
  Entries part(Index first, Index end) const {
    return {ids.subspan(first, end - first), values.subspan(first, end - first)};
  }
};

struct EntryRows {
  Entries all;
  Positions starts;  // of each row, then the end; none for a single row

  Entries operator[](Index i) const {
    return starts.empty() ? all : all.part(starts[i], starts[i + 1]);
  }
};

}  // namespace ulmc_interface
