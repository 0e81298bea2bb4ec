// Refuses inputs and chain states that are NaN, infinite or too large in magnitude.
#pragma once

#include "ulmc/support/vector.hpp"

namespace ulmc {

// The largest magnitude allowed. A product of six such numbers still fits in a double.
inline constexpr double kLargest = 1e50;

[[noreturn]] inline void throw_divergence(double step_size) {
  fail<Divergence>("the chain diverged with step_size=", step_size, "; use a smaller step size");
}

inline bool within(Values values, double limit) {
  // The negated comparison also catches NaN. The loop has no branch, so that it is vectorised.
  long outside = 0;
  for (const double value : values) outside |= !(std::abs(value) <= limit);
  return !outside;
}

inline bool within(const Vector& vector, double limit) {
  // A Vector owns its padding, which is zero.
  return within(Values(vector.data(), padded(vector.size())), limit);
}

inline void check_sparse(Entries entries) {
  if (!within(entries.values, kLargest)) fail("a feature must be finite and at most 1e+50 in size");
}

inline void check_dense(const char* name, Values values, Index length) {
  if (std::ssize(values) != length) {
    fail("the ", name, " has ", values.size(), " values, but this policy takes ", length);
  }
  if (within(values, kLargest)) return;
  Index i = 0;
  while (std::abs(values[i]) <= kLargest) ++i;
  const std::string place = length > 1 ? text_of(" at position ", i) : "";
  if (std::isnan(values[i])) fail("the ", name, " is NaN", place);
  fail("the ", name, " is ", values[i], place, "; values must be finite and at most 1e+50 in size");
}

}  // namespace ulmc
