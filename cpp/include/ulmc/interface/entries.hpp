// A row's sparse features. python/ulmc/features/rows.py makes their ids.
#pragma once

#include <cstdint>

#include "ulmc/interface/errors.hpp"

namespace ulmc_interface {

using Positions = std::span<const std::int64_t>;

// kLevel:  a level of a categorical feature, with the value 1
// kToken:  a token of a text, whose value is its count
// kNumber: a number that is in every row, and may be centred
// kValue:  a number that is absent from most rows
enum EntryKind { kLevel, kToken, kNumber, kValue };

// The bits of an id. Those from 32 up are its field.
//
//   35 and up   the column, counted from 1
//   34          whether the column belongs to a shared policy's context
//   32 and 33   the kind
//   0 to 31     the index within the field
constexpr std::int64_t id_of(std::int64_t column, bool of_context, EntryKind kind,
                             std::int64_t index) {
  return (column << 3 | of_context << 2 | kind) << 32 | index;
}
constexpr std::int64_t field_of(std::int64_t id) { return id >> 32; }
constexpr std::int64_t column_of(std::int64_t id) { return id >> 35; }
constexpr bool is_of_context(std::int64_t id) { return field_of(id) & 4; }
constexpr EntryKind kind_of(std::int64_t id) { return EntryKind(field_of(id) & 3); }
constexpr std::int64_t index_of(std::int64_t id) { return id & 0xffffffff; }

// One row's sparse features. A field's entries are adjacent, and the context's fields come first.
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
