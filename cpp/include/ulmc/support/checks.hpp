// The limit on the size of inputs and states.
#pragma once

#include "ulmc/support/vector.hpp"

namespace ulmc {

inline constexpr double kLargest = 1e50;

[[noreturn]] inline void diverged(double step_size) {
  fail<Divergence>("the chain diverged with step_size=", step_size, "; use a smaller step size");
}

inline bool within(Values values, double limit) {
  long outside = 0;
  for (const double value : values) outside |= !(std::abs(value) <= limit);
  return !outside;
}

inline bool within(const Vector& vector, double limit) {
  return within(Values(vector.data(), padded(vector.size())), limit);
}

inline void check_entries(Entries entries) {
  if (!within(entries.values, kLargest)) fail("a feature must be finite and at most 1e+50 in size");
}

inline void check_values(const char* name, Values values, Index size) {
  if (std::ssize(values) != size) {
    fail("the ", name, " has ", values.size(), " values, but this policy takes ", size);
  }
  if (within(values, kLargest)) return;
  Index i = 0;
  while (std::abs(values[i]) <= kLargest) ++i;
  const std::string place = size > 1 ? text_of(" at position ", i) : "";
  if (std::isnan(values[i])) fail("the ", name, " is NaN", place);
  fail("the ", name, " is ", values[i], place, "; values must be finite and at most 1e+50 in size");
}

}  // namespace ulmc
