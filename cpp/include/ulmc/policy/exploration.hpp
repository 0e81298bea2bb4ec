// The default chance that an arm is scored by a draw. Contexts that vary explore by themselves,
// and the more so the more dimensions they vary in; contexts that repeat do not.
#pragma once

#include <array>

#include "ulmc/random/engine.hpp"

namespace ulmc {

class Exploration {
 public:
  explicit Exploration(Index features) : mixer_(features), previous_(features), steady_(features) {
    for (Index j = 0; j < features; ++j) mixer_[j] = 1 + (mix(0, j) >> 11) * 0x1p-53;
  }

  void observe(Values context) {
    // A column that hardly ever repeats is continuous. The other columns name a segment.
    const double rate = seen_ > 0 ? 1.0 / std::min(seen_, kMemory) : 0;
    Index continuous = 0;
    for (Index j = 0; j < mixer_.size(); ++j) {
      steady_[j] += rate * ((context[j] == previous_[j] ? 1.0 : 0.0) - steady_[j]);
      continuous += steady_[j] < kSteady;
      previous_[j] = context[j];
    }
    continuous_ = continuous;
    double segment = 0;
    for (Index j = 0; j < mixer_.size(); ++j) {
      segment += steady_[j] < kSteady ? 0 : mixer_[j] * context[j];
    }
    if (const Index held = std::min(seen_, kRecent)) {
      const double matches = std::count(recent_.begin(), recent_.begin() + held, segment);
      repeats_ += rate * (matches / held - repeats_);
    }
    recent_[seen_++ % kRecent] = segment;
  }

  double chance(Index arms) const {
    // No more segments than coefficients is as many separate bandits.
    const double dimension = mixer_.size() + 1, variety = continuous_ + 1;
    const double separate = std::min(repeats_ * dimension, 1.0) / (variety * std::sqrt(variety));
    // Among many arms, some draw would beat the best arm in nearly every round.
    return std::max(separate, 0.3 / dimension) * std::min(0.75, 5.0 / arms);
  }

  void serialize(const Archive& archive) {
    archive("previous", previous_);
    archive("steady", steady_);
    archive("recent", recent_);
    archive("seen", seen_);
    archive("continuous", continuous_);
    archive("repeats", repeats_);
  }

 private:
  static constexpr Index kRecent = 64, kMemory = 1000;
  static constexpr double kSteady = 0.05;

  Vector mixer_, previous_;
  Vector steady_;                         // how often each column equals its previous value
  std::array<double, kRecent> recent_{};  // fingerprints of segments
  Index seen_ = 0, continuous_ = 0;
  double repeats_ = 0;  // the chance that two recent segments are equal
};

}  // namespace ulmc
