// Sixteen xoshiro128++ generators (Blackman and Vigna) side by side. The number of lanes is
// fixed, so every instruction set gives the same words.
#pragma once

#include <array>
#include <cstdint>

#include "ulmc/support/archive.hpp"

namespace ulmc {

// A well-mixed function of a seed and a counter (SplitMix64), for deriving further seeds.
constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t counter) {
  std::uint64_t z = seed + (counter + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

class Engine {
 public:
  static constexpr Index kLanes = 16;

  explicit Engine(std::uint64_t seed) {
    const std::uint64_t scrambled = mix(seed, 0);
    for (std::size_t i = 0; i < state_.size(); ++i) state_[i] = mix(scrambled, i) >> 32;
  }

  // `count` must be a multiple of kLanes.
  void fill(std::uint32_t* words, Index count) {
    using Words = std::uint32_t __attribute__((vector_size(sizeof(Pack))));
    const auto rotate = [](Words x, int bits) { return (x << bits) | (x >> (32 - bits)); };
    for (Index lane = 0; lane < kLanes; lane += sizeof(Words) / 4) {
      Words s[4];
      for (int k = 0; k < 4; ++k) std::memcpy(&s[k], &state_[k * kLanes + lane], sizeof(Words));
      for (Index i = lane; i < count; i += kLanes) {
        const Words result = rotate(s[0] + s[3], 7) + s[0];
        std::memcpy(words + i, &result, sizeof result);
        const Words shifted = s[1] << 9;
        s[2] ^= s[0];
        s[3] ^= s[1];
        s[1] ^= s[2];
        s[0] ^= s[3];
        s[2] ^= shifted;
        s[3] = rotate(s[3], 11);
      }
      for (int k = 0; k < 4; ++k) std::memcpy(&state_[k * kLanes + lane], &s[k], sizeof(Words));
    }
  }

  void serialize(const Archive& archive) { archive("state", state_); }

 private:
  std::array<std::uint32_t, 4 * kLanes> state_;
};

}  // namespace ulmc
