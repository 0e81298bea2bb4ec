// Gives each id, or each pair of ids, a number: 0, 1, 2, ... in the order in which they are added.
//
// The host numbers a column's levels from 0, so a level is found in an array. A catalogue's items
// then read memory in order, which is several times as fast as hashing them.
#pragma once

#include "ulmc/models/sparse/key_index.hpp"
#include "ulmc/support/hash.hpp"

namespace ulmc {

// Identifies a feature: the id of an entry and, for a product, the id of the context's entry.
struct Name {
  std::int64_t id, context = -1;

  std::uint64_t key() const { return mix(id, context); }
  Name field() const { return {field_of(id), context < 0 ? -1 : field_of(context)}; }
  auto operator<=>(const Name&) const = default;
};

class IdIndex {
 public:
  Index size() const { return hashed_.size(); }

  // Returns -1 if the name is new.
  [[gnu::always_inline]] Index find(Name name) const {
    if (!is_in_array(name)) return hashed_.find(name.key());
    const std::size_t column = field_of(name.id) / 4, index = index_of(name.id);
    return column < levels_.size() && index < levels_[column].size() ? levels_[column][index] : -1;
  }

  void prefetch(Name name) const {
    if (!is_in_array(name)) hashed_.prefetch(name.key());
  }

  Index add(Name name) {
    const Index number = hashed_.add(name.key());
    if (!is_in_array(name)) return number;
    const std::size_t column = field_of(name.id) / 4, index = index_of(name.id);
    if (column >= levels_.size()) levels_.resize(column + 1);
    if (index >= levels_[column].size()) levels_[column].resize(index + 1, -1);
    return levels_[column][index] = number;
  }

 private:
  // The limits keep a damaged file's ids from taking much memory.
  static bool is_in_array(Name name) {
    constexpr std::int64_t kPlaces =
        id_of(/*column=*/63, /*of_context=*/true, kLevel, (1 << 20) - 1);
    return name.context < 0 && (name.id & ~kPlaces) == 0;
  }

  KeyIndex hashed_;
  std::vector<std::vector<std::int32_t>> levels_;  // by column and side, and then by index
};

}  // namespace ulmc
