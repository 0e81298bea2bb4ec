// A batch of observations, and the clock that ages them.
#pragma once

#include <cstdint>

#include "ulmc/support/archive.hpp"

namespace ulmc {

struct Observation {
  Index arm;
  Values reward, context;
  double weight;
};

struct Observations {
  std::span<const std::int64_t> arms;
  Values rewards, contexts, weights;  // a row for each arm entry

  Index size() const { return std::ssize(arms); }
  Observation operator[](Index i) const {
    const auto row = [&](Values all) {
      return all.subspan(i * (all.size() / size()), all.size() / size());
    };
    return {arms[i], row(rewards), row(contexts), weights[i]};
  }
};

// Forgetting in ticks, about eight a half-life, since each one costs every arm a factorisation.
class Clock {
 public:
  explicit Clock(double half_life) : half_life_(half_life) {
    if (std::isinf(half_life)) return;
    period_ = static_cast<Index>(std::clamp(std::round(half_life / 8), 1.0, 1e15));
    factor_ = std::exp2(-period_ / half_life);
  }

  double half_life() const { return half_life_; }
  double factor() const { return factor_; }

  // Ticks after which a row's weight is a thousandth of what it was.
  Index lifetime() const { return static_cast<Index>(std::ceil(10 * half_life_ / period_)); }

  // Counts an update; true if the weights are to be multiplied by factor().
  bool advance() { return period_ > 0 && ++updates_ % period_ == 0; }

  // The ticks that fall within the next `count` updates.
  Index ticks_in(Index count) const {
    return period_ > 0 ? (updates_ + count) / period_ - updates_ / period_ : 0;
  }

  void serialize(const Archive& archive) { archive("updates", updates_); }

 private:
  double half_life_, factor_ = 1;
  Index period_ = 0, updates_ = 0;
};

}  // namespace ulmc
