// The Box-Muller transform in single precision, without branches or library calls, so that the
// compiler vectorises it. The radius comes from 31 bits, which cuts the tails at 6.66 sd.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "ulmc/support/vector.hpp"

namespace ulmc {

// -2 log u for a uniform u in (0, 1].
inline float squared_radius(std::uint32_t word) {
  const float u = (static_cast<float>(static_cast<std::int32_t>(word >> 1)) + 0.5f) * 0x1p-31f;
  // u = 2^exponent * m with m within a factor sqrt(2) of 1, and log m = 2 atanh((m-1) / (m+1)).
  const auto bits = std::bit_cast<std::int32_t>(u);
  const std::int32_t exponent = (bits - std::bit_cast<std::int32_t>(0.70710678f)) >> 23;
  const float m = std::bit_cast<float>(bits - exponent * (1 << 23));
  const float s = (1 - m) / (1 + m), s2 = s * s;
  const float series = 4 + s2 * (4.f / 3 + s2 * (4.f / 5 + s2 * (4.f / 7)));
  return s * series - 2 * std::numbers::ln2_v<float> * static_cast<float>(exponent);
}

// Turns 2 * pairs random words into as many independent standard normals.
inline void box_muller(const std::uint32_t* __restrict words, float* __restrict normals,
                       Index pairs) {
  // In one loop, the root would wait for the logarithm's division.
  for (Index i = 0; i < pairs; ++i) normals[i] = squared_radius(words[i]);
  for (Index i = 0; i < pairs; ++i) {
    const float radius = std::sqrt(normals[i]);
    // Thirty bits give an angle within pi/4 of zero, and two choose the quarter of the circle.
    const std::uint32_t word = words[pairs + i];
    const float angle = static_cast<float>(static_cast<std::int32_t>(word << 2)) *
                        (std::numbers::pi_v<float> / 4 * 0x1p-31f);
    const float a2 = angle * angle;
    const float sine = angle * (1 - a2 * (1.f / 6 - a2 * (1.f / 120 - a2 * (1.f / 5040))));
    const float cosine = 1 - a2 * (0.5f - a2 * (1.f / 24 - a2 * (1.f / 720 - a2 * (1.f / 40320))));
    // The top bit flips the cosine's sign. The next bit swaps the two results, by a masked XOR.
    const auto along = std::bit_cast<std::uint32_t>(radius * cosine) ^ (word & 0x80000000);
    const auto across = std::bit_cast<std::uint32_t>(radius * sine);
    const std::uint32_t swap = (along ^ across) & (static_cast<std::int32_t>(word << 1) >> 31);
    normals[i] = std::bit_cast<float>(along ^ swap);
    normals[pairs + i] = std::bit_cast<float>(across ^ swap);
  }
}

}  // namespace ulmc
