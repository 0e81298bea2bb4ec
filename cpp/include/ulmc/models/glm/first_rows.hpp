// A policy's first rows. They have nothing to be checked against when they arrive, so they are kept
// until there are enough of them to judge each other.
#pragma once

#include "ulmc/models/glm/outlier_guard.hpp"
#include "ulmc/support/table.hpp"

namespace ulmc {

class FirstRows {
 public:
  static constexpr Index kRows = 10;

  explicit FirstRows(Index features) : features_(features), rows_(features + 3) {}

  bool is_complete() const { return rows_.size() >= kRows; }
  Index size() const { return rows_.size(); }

  void add(const Observation& observation) {
    double* tail =
        std::copy(observation.context.begin(), observation.context.end(), rows_.append());
    tail[0] = observation.reward[0];
    tail[1] = observation.weight;
    tail[2] = observation.arm;
  }

  void decay(double factor) {
    for (Index i = 0; i < size(); ++i) rows_[i][features_ + 1] *= factor;
  }

  void remove_arm(Index arm) {
    const FirstRows before = std::exchange(*this, FirstRows(features_));
    for (Index i = 0; i < before.size(); ++i) {
      Observation observation = before[i];
      if (observation.arm == arm) continue;
      observation.arm -= observation.arm > arm;
      add(observation);
    }
  }

  // The rows that pass the outlier rule, when each column's median size stands for its history.
  std::vector<Observation> ordinary_rows(bool judge_rewards) const {
    std::vector<double> medians;
    for (Index j = 0; j <= features_; ++j) {
      std::vector<double> sizes;
      for (Index i = 0; i < size(); ++i) {
        if (rows_[i][j] != 0) sizes.push_back(std::abs(rows_[i][j]));
      }
      std::sort(sizes.begin(), sizes.end());
      medians.push_back(sizes.empty() ? 0 : sizes[sizes.size() / 2]);
    }
    OutlierGuard features(features_), rewards(1);
    features.admit(medians.data());
    if (judge_rewards) rewards.admit(&medians.back());
    std::vector<Observation> ordinary;
    for (Index i = 0; i < size(); ++i) {
      if (features.accepts(rows_[i]) && rewards.accepts(rows_[i] + features_)) {
        ordinary.push_back((*this)[i]);
      }
    }
    return ordinary;
  }

  bool fits(Index arms) const {
    bool fitting = rows_.begin() == 0 && !is_complete();
    for (Index i = 0; fitting && i < size(); ++i) {
      fitting = rows_[i][features_ + 2] >= 0 && rows_[i][features_ + 2] < arms;
    }
    return fitting;
  }

  void keep(const Snapshot& snapshot) { rows_.keep(snapshot); }

 private:
  Observation operator[](Index i) const {
    const double* tail = rows_[i] + features_;
    return {static_cast<Index>(tail[2]), {tail, 1}, {rows_[i], tail}, tail[1]};
  }

  Index features_;
  Table rows_;  // the features, reward, weight and arm
};

}  // namespace ulmc
