// The core's errors, and the limit on the size of its inputs.
#pragma once

#include <cmath>
#include <sstream>
#include <stdexcept>

#include "ulmc/support/vector.hpp"

namespace ulmc {

inline constexpr double kLargest = 1e50;

struct Divergence : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Error = std::invalid_argument, class... Parts>
[[noreturn, gnu::cold]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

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

inline void check_values(const char* name, Values values, Index size) {
  if (std::ssize(values) != size) {
    fail("the ", name, " has ", values.size(), " values, but this policy takes ", size);
  }
  if (within(values, kLargest)) return;
  for (Index i = 0;; ++i) {
    const std::string place = size > 1 ? " at position " + std::to_string(i) : "";
    if (std::isnan(values[i])) fail("the ", name, " is NaN", place);
    if (std::abs(values[i]) > kLargest) {
      fail("the ", name, " is ", values[i], place, "; values must be finite and at most ", kLargest,
           " in size");
    }
  }
}

// Runs `check`, naming the row in its error.
template <class Check>
void in_row(Index row, Check&& check) {
  try {
    check();
  } catch (const std::invalid_argument& error) {
    fail("row ", row, ": ", error.what());
  }
}

}  // namespace ulmc
