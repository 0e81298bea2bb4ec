// A policy's first rows. Nothing shows an outlier among them when it arrives, so they are kept
// until there are enough of them to judge each other.
#pragma once

#include "ulmc/support/table.hpp"

namespace ulmc {

class FirstRows {
 public:
  static constexpr Index kRows = 16;

  explicit FirstRows(Index features) : features_(features), rows_(features + 3) {}

  bool is_complete() const { return rows_.size() >= kRows; }

  // The result refers to this object.
  std::vector<Observation> rows() const {
    std::vector<Observation> all;
    for (Index i = 0; i < rows_.size(); ++i) {
      const double* tail = rows_[i] + features_;
      all.push_back({static_cast<Index>(tail[2]), {tail, 1}, {rows_[i], tail}, tail[1]});
    }
    return all;
  }

  void add(const Observation& row) {
    double* tail = std::ranges::copy(row.context, rows_.append()).out;
    tail[0] = row.reward[0];
    tail[1] = row.weight / row.trust;
    tail[2] = row.arm;
  }

  void decay(double factor) {
    for (Index i = 0; i < rows_.size(); ++i) rows_[i][features_ + 1] *= factor;
  }

  void remove_arm(Index arm) {
    const FirstRows before = std::exchange(*this, FirstRows(features_));
    for (Observation row : before.rows()) {
      if (row.arm == arm) continue;
      row.arm -= row.arm > arm;
      add(row);
    }
  }

  bool fits(Index arms) const {
    bool fitting = rows_.begin() == 0 && !is_complete();
    for (Index i = 0; fitting && i < rows_.size(); ++i) {
      fitting = rows_[i][features_ + 2] >= 0 && rows_[i][features_ + 2] < arms;
    }
    return fitting;
  }

  void serialize(const Snapshot& snapshot) { rows_.serialize(snapshot); }

 private:
  Index features_;
  Table rows_;  // the features, reward, weight and arm
};

}  // namespace ulmc
