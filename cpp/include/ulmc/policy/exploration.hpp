// The default chance that an arm is scored by a draw. Contexts that vary explore by themselves,
// and the more so the more dimensions they vary in; contexts that repeat do not.
#pragma once

#include <array>

#include "ulmc/random/engine.hpp"

namespace ulmc {

class Exploration {
 public:
  explicit Exploration(Index features) : mixer_(features) {
    for (Index j = 0; j < features; ++j) mixer_[j] = 1 + (mix(0, j) >> 11) * 0x1p-53;
  }

  void observe(Values context) {
    const double fingerprint = mixer_.dot(view(context));
    const Index held = std::min(seen_, kRecent);
    if (held > 0) {
      Index matches = 0;
      for (Index i = 0; i < held; ++i) matches += recent_[i] == fingerprint;
      repeats_ += (static_cast<double>(matches) / held - repeats_) / std::min<Index>(seen_, 1000);
    }
    recent_[seen_++ % kRecent] = fingerprint;
  }

  double chance(Index arms) const {
    // No more distinct contexts than coefficients is as many separate bandits.
    const double dimension = mixer_.size() + 1;
    const double need = std::clamp(repeats_ * dimension, 0.3 / dimension, 1.0);
    // Among many arms, some draw would beat the best arm in nearly every round.
    return need * std::min(0.75, 5.0 / arms);
  }

  void serialize(const Archive& archive) {
    archive("recent", recent_);
    archive("seen", seen_);
    archive("repeats", repeats_);
  }

 private:
  static constexpr Index kRecent = 64;

  Vector mixer_;
  std::array<double, kRecent> recent_{};
  Index seen_ = 0;
  double repeats_ = 0;  // the chance that two recent contexts are equal
};

}  // namespace ulmc
