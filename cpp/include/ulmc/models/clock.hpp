// Forgetting in ticks, about eight a half-life, since each one costs every arm a factorisation.
#pragma once

#include "ulmc/support/snapshot.hpp"

namespace ulmc {

class Clock {
 public:
  void set(double half_life) {
    half_life_ = half_life;
    period_ = std::isinf(half_life) ? 0 : std::clamp(std::round(half_life / 8), 1.0, 1e15);
    factor_ = std::exp2(-period_ / half_life);
  }

  double factor() const { return factor_; }

  // Ticks after which a row's weight is a thousandth of what it was.
  Index lifetime() const { return static_cast<Index>(std::ceil(10 * half_life_ / period_)); }

  // Counts an update; true if the weights are to be multiplied by factor().
  bool advance() { return period_ > 0 && ++updates_ % period_ == 0; }

  // The ticks that fall within the next `count` updates.
  Index ticks_in(Index count) const {
    return period_ > 0 ? (updates_ + count) / period_ - updates_ / period_ : 0;
  }

  void keep(const Snapshot& snapshot) { snapshot("updates", updates_); }

 private:
  double half_life_ = 0, factor_ = 1;
  Index period_ = 0, updates_ = 0;
};

}  // namespace ulmc
