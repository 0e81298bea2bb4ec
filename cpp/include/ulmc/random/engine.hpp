// Sixteen xoshiro128++ generators (Blackman and Vigna) side by side. The number of lanes is
// fixed, so every instruction set gives the same words.
#pragma once

#include <array>
#include <cstdint>

#include "ulmc/support/hash.hpp"
#include "ulmc/support/snapshot.hpp"

namespace ulmc {

class Engine {
 public:
  static constexpr Index kLanes = 16;

  explicit Engine(std::uint64_t seed) {
    const std::uint64_t scrambled = mix(seed, 0);
    for (std::size_t i = 0; i < state_.size(); ++i) state_[i] = mix(scrambled, i) >> 32;
  }

  // `count` must be a multiple of kLanes.
  void fill(std::uint32_t* words, Index count) {
    // `Words` is one SIMD register of lanes, and kGroups of them cover all the lanes.
    typedef std::uint32_t Words __attribute__((vector_size(sizeof(Pack)), aligned(4), may_alias));
    const auto rotate = [](Words x, int bits) { return (x << bits) | (x >> (32 - bits)); };
    constexpr Index kGroups = kLanes * 4 / sizeof(Words);
    Words* stored = reinterpret_cast<Words*>(state_.data());
    Words* out = reinterpret_cast<Words*>(words);
    Words s[4][kGroups];
    for (Index i = 0; i < 4 * kGroups; ++i) s[i / kGroups][i % kGroups] = stored[i];
    for (Index done = 0; done < count; done += kLanes) {
      for (Index g = 0; g < kGroups; ++g) {
        *out++ = rotate(s[0][g] + s[3][g], 7) + s[0][g];
        const Words shifted = s[1][g] << 9;
        s[2][g] ^= s[0][g];
        s[3][g] ^= s[1][g];
        s[1][g] ^= s[2][g];
        s[0][g] ^= s[3][g];
        s[2][g] ^= shifted;
        s[3][g] = rotate(s[3][g], 11);
      }
    }
    for (Index i = 0; i < 4 * kGroups; ++i) stored[i] = s[i / kGroups][i % kGroups];
  }

  void serialize(const Snapshot& snapshot) { snapshot("state", state_); }

 private:
  std::array<std::uint32_t, 4 * kLanes> state_;
};

}  // namespace ulmc
