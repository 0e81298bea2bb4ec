// Keeps a few mistyped values from bending an arm for good. A value is wild if it lies several
// times further out than a high rank of its column, so a large one that keeps coming is not.
#pragma once

#include "ulmc/support/snapshot.hpp"

namespace ulmc {

class WildValues {
 public:
  // The last column is the reward.
  explicit WildValues(Index features)
      : origin_(features + 1),
        gaps_(origin_),
        varied_(origin_),
        usual_(origin_),
        lowest_(origin_),
        tops_(kRanks * origin_.size()) {}

  // Distances are from the first rows' medians.
  void start(const std::vector<Observation>& rows) {
    std::vector<double> column(rows.size());
    for (Index j = 0; j < origin_.size(); ++j) {
      std::ranges::transform(rows, column.begin(), [&](const Observation& row) {
        return j < std::ssize(row.context) ? row.context[j] : row.reward[0];
      });
      std::ranges::sort(column);
      origin_[j] = column[column.size() / 2];
    }
    for (const Observation& row : rows) add(row);
  }

  // Returns whether the reward lies well beyond the usual ones.
  bool observe(const Observation& row) {
    if (seen_ == 0) return start({row}), false;
    return add(row);
  }

  // A wild reward is capped. A row with a wild feature counts for less, which bounds its leverage.
  Observation tamed(Observation row, bool caps_rewards) {
    if (seen_ < kFewest) return row;
    measure(row);
    const Index last = usual_.size() - 1;
    const double slack = 1 + kYoung / seen_, reach = kFeatures * slack;
    long wild = 0;
    for (Index j = 0; j < last; ++j) wild |= (gaps_[j] > reach * usual_[j]) & long{usual_[j] > 0};
    double excess = 1;
    for (Index j = 0; wild && j < last; ++j)
      excess = std::max(excess, usual_[j] > 0 ? gaps_[j] / (reach * usual_[j]) : 0);
    if (wild) row = row.doubted(std::max(1 / square(excess), 1e-12));
    if (const double limit = kRewards * slack * usual_[last];
        caps_rewards && limit > 0 && gaps_[last] > limit) {
      reward_ = std::clamp(row.reward[0], origin_[last] - limit, origin_[last] + limit);
      row.reward = {&reward_, 1};
    }
    return row;
  }

  // How far out the furthest reward lies if it keeps coming, as the end of a scale does, or else 0.
  double reward_limit() const {
    const double* top = &tops_[tops_.size() - kRanks];
    return top[0] == top[kRanks / 2] ? top[0] : 0;
  }

  void keep(const Snapshot& snapshot) {
    snapshot.unless_zero("seen", seen_);
    if (seen_ == 0) return;
    snapshot("origin", origin_), snapshot("varied", varied_), snapshot("weight", weight_);
    snapshot("tops", tops_.data(), std::ssize(tops_)), snapshot("usual", usual_);
    for (Index j = 0; j < usual_.size(); ++j) lowest_[j] = tops_[j * kRanks + kRanks - 1];
  }

 private:
  // Times the usual distance. With less, honest tails are cut; with more, a typo costs more.
  static constexpr double kFeatures = 3, kRewards = 8;
  static constexpr double kYoung = 30;  // rows, while which those limits are wider
  static constexpr Index kFewest = 8, kRanks = 8;

  void measure(const Observation& row) {
    const Index last = gaps_.size() - 1;
    for (Index j = 0; j < last; ++j) gaps_[j] = std::abs(row.context[j] - origin_[j]);
    gaps_[last] = std::abs(row.reward[0] - origin_[last]);
  }

  bool add(const Observation& row) {
    measure(row);
    const Index last = gaps_.size() - 1;
    const bool beyond = gaps_[last] > 2 * usual_[last];
    // A row of many times the usual weight has recurred already.
    const Index copies =
        seen_ > 0 ? std::clamp<double>(row.weight * seen_ / weight_, 1, kRanks) : 1;
    ++seen_, weight_ += row.weight;
    long ranked = seen_ % 64 == 0;
    for (Index j = 0; j <= last; ++j) varied_[j] += gaps_[j] > 0, ranked |= gaps_[j] > lowest_[j];
    for (Index j = 0; ranked && j <= last; ++j) {
      double* top = &tops_[j * kRanks];
      for (Index copy = 0; copy < copies && gaps_[j] > lowest_[j]; ++copy) {
        double gap = gaps_[j];
        for (Index k = 0; k < kRanks; ++k)
          if (gap > top[k]) std::swap(gap, top[k]);
        lowest_[j] = top[kRanks - 1];
      }
      // The second furthest at first. Among many values, a few typos are no recurrence.
      usual_[j] = top[1 + Index(std::min({seen_ / 400.0, varied_[j] / 20, kRanks - 2.0}))];
    }
    return beyond;
  }

  Vector origin_, gaps_;
  Vector varied_, usual_, lowest_;  // the distances that are not zero; the high rank; the last kept
  std::vector<double> tops_;        // each column's largest distances
  double reward_ = 0, weight_ = 0;
  Index seen_ = 0;
};

}  // namespace ulmc
