// A well-mixed function of a seed and a counter (SplitMix64). It derives further seeds, and makes
// choices that look random but need no generator.
#pragma once

#include <bit>
#include <cstdint>

namespace ulmc {

constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t counter) {
  std::uint64_t z = seed + (counter + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// Adding 0.0 turns -0.0 into 0.0.
constexpr std::uint64_t bits_of(double value) { return std::bit_cast<std::uint64_t>(value + 0.0); }

}  // namespace ulmc
