// Keeps one mistyped value from bending an arm for good. A value is wild if it lies several times
// further out than its column's others, so a large one that recurs is not.
#pragma once

#include "ulmc/support/snapshot.hpp"

namespace ulmc {

class WildValues {
 public:
  // The last column is the reward.
  explicit WildValues(Index features)
      : origin_(features + 1), gaps_(origin_), tops_{gaps_, gaps_, gaps_} {}

  // Returns whether the reward lies well beyond all the others but one.
  bool observe(const Observation& row) {
    if (seen_++ == 0) origin_ << view(row.context), row.reward[0];
    measure(row);
    const bool record = gaps_.tail(1)[0] > 2 * tops_[1].tail(1)[0];
    for (Vector& top : tops_) {
      for (Index j = 0; j < top.size(); ++j) {
        const double gap = gaps_[j];
        gaps_[j] = std::min(gap, top[j]), top[j] = std::max(gap, top[j]);
      }
    }
    return record;
  }

  // A wild reward is capped. A row with a wild feature counts for less, which bounds its leverage.
  Observation tamed(Observation row, bool caps_rewards) {
    if (seen_ < kFewest) return row;
    measure(row);
    const Vector& usual = tops_[seen_ < kMany ? 1 : 2];
    const Index last = usual.size() - 1;
    long wild = 0;
    for (Index j = 0; j < last; ++j) wild |= (gaps_[j] > kFeatures * usual[j]) & long{usual[j] > 0};
    double excess = 1;
    for (Index j = 0; wild && j < last; ++j)
      excess = std::max(excess, usual[j] > 0 ? gaps_[j] / (kFeatures * usual[j]) : 0);
    row = row.doubted(std::max(1 / square(excess), 1e-12));
    if (const double limit = kRewards * usual[last];
        caps_rewards && limit > 0 && gaps_[last] > limit) {
      reward_ = std::clamp(row.reward[0], origin_[last] - limit, origin_[last] + limit);
      row.reward = {&reward_, 1};
    }
    return row;
  }

  void keep(const Snapshot& snapshot) {
    snapshot.unless_zero("seen", seen_);
    if (seen_ == 0) return;
    snapshot("origin", origin_);
    snapshot("first", tops_[0]), snapshot("second", tops_[1]), snapshot("third", tops_[2]);
  }

 private:
  // Times the next furthest. With less, honest tails are cut; with more, a typo costs more.
  static constexpr double kFeatures = 3, kRewards = 8;
  // Fewer rows cannot judge one. Among many, two typos are no recurrence.
  static constexpr Index kFewest = 20, kMany = 10'000;

  void measure(const Observation& row) {
    const Index last = gaps_.size() - 1;
    for (Index j = 0; j < last; ++j) gaps_[j] = std::abs(row.context[j] - origin_[j]);
    gaps_[last] = std::abs(row.reward[0] - origin_[last]);
  }

  Vector origin_, gaps_;
  std::array<Vector, 3> tops_;  // each column's largest distances from the first row
  double reward_ = 0;
  Index seen_ = 0;
};

}  // namespace ulmc
