// Counts the rows in which each sparse feature has come. Words are not counted.
#pragma once

#include "ulmc/models/sparse/features.hpp"

namespace ulmc {

class Tally {
 public:
  struct Count {
    Name name;
    Index rows;
  };

  // Whether it has seen enough to tell what is common.
  bool is_full() const { return rows >= kMostRows || entries_ >= kMostEntries; }

  // Counts a row that has so many entries.
  void add_row(Index entries) {
    ++rows;
    entries_ += entries;
  }

  // Notes that a feature has come in so many of those rows.
  void add(Name name, Index times) {
    if (kind_of(name.id) == kToken || (name.context >= 0 && kind_of(name.context) == kToken))
      return;
    const Index number = keys_.add(name.key());
    if (number == std::ssize(counts_)) counts_.push_back({name, 0});
    counts_[number].rows += times;
  }

  // The counts of each field, the largest first.
  std::vector<std::vector<Count>> fields() const {
    std::vector<Count> sorted = counts_;
    std::ranges::sort(sorted, {}, [](const Count& count) {
      return std::tuple(count.name.field(), -count.rows, count.name);
    });
    std::vector<std::vector<Count>> fields;
    for (const Count& count : sorted) {
      if (fields.empty() || fields.back()[0].name.field() != count.name.field()) {
        fields.emplace_back();
      }
      fields.back().push_back(count);
    }
    return fields;
  }

  Index rows = 0;

 private:
  static constexpr Index kMostRows = 1000, kMostEntries = 50'000;

  KeyIndex keys_;
  std::vector<Count> counts_;
  Index entries_ = 0;
};

}  // namespace ulmc
