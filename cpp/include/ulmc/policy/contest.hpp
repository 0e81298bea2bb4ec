// Win probabilities of independent arms, from many imagined rounds played side by side.
#pragma once

#include <bit>
#include <numbers>

#include "ulmc/policy/best.hpp"

namespace ulmc {

class Contest {
 public:
  static constexpr Index kRounds = 8192, kFewestDraws = 64;

  // A power of two of distinct draws that keeps a probability's standard error under 0.01.
  static Index draws_needed(double explore) {
    const double wanted = std::max<double>(kFewestDraws, 0.7 * kRounds * square(explore));
    return std::bit_ceil(static_cast<std::size_t>(wanted));
  }

  // An arm scores `resting`, or with probability `explore` a draw: centre + sd × a standard normal,
  // plus scale × one of `deviations`, whose number comes from draws_needed.
  struct Arm {
    double resting, explore, centre, sd, scale = 0;
    std::span<const float> deviations = kNoDeviations;
  };

  void clear() {
    best_.assign(kRounds, -std::numeric_limits<double>::infinity());
    winners_.assign(kRounds, 0);
    resting_.clear();
  }

  void enter(const Arm arm) {
    // Each arm reads the shuffled tables from a place of its own, as if by independent coins.
    const Index position = std::ssize(resting_), start = position * 5063 % kRounds;
    const Index size = std::ssize(arm.deviations);
    const auto code = static_cast<std::int32_t>(2 * position);  // plus one for a win by a draw
    for (Index first = 0; first < kRounds; first += size) {
      const float* __restrict coins = &tables().coins[start + first];
      const float* __restrict normals = &tables().normals[start + first];
      const float* __restrict deviations = arm.deviations.data();
      double* __restrict best = &best_[first];
      std::int32_t* __restrict winners = &winners_[first];
      for (Index i = 0; i < size; ++i) {
        const bool drawn = coins[i] < static_cast<float>(arm.explore);
        const double draw = arm.centre + arm.sd * normals[i] + arm.scale * deviations[i];
        const double score = drawn ? draw : arm.resting, top = best[i];
        const std::int32_t winner = winners[i];
        winners[i] = score > top ? code + (score != arm.resting) : winner;
        best[i] = score > top ? score : top;
      }
    }
    resting_.emplace_back(arm.resting, position);
  }

  void finish(std::span<double> probabilities) {
    // Several tallies let the increments of one winner overlap.
    tallies_.assign(2 * resting_.size(), {});
    for (Index i = 0; i < kRounds; ++i) ++tallies_[winners_[i]][i % kTallies];
    const auto share = [&](Index code) {
      return std::accumulate(tallies_[code].begin(), tallies_[code].end(), 0.0) / kRounds;
    };
    // Arms with equal resting scores split the rounds that those scores won.
    std::sort(resting_.begin(), resting_.end());
    for (auto first = resting_.begin(), last = first; first != resting_.end(); first = last) {
      double tied = 0;
      do tied += share(2 * last->second);
      while (++last != resting_.end() && last->first == first->first);
      for (auto arm = first; arm != last; ++arm) {
        probabilities[arm->second] = tied / (last - first) + share(2 * arm->second + 1);
      }
    }
  }

 private:
  static constexpr Index kTallies = 4;
  static constexpr std::array<float, 512> kNoDeviations{};

  // Evenly spaced coins, each paired with a normal quantile so that the rounds under any coin have
  // evenly spread normals. They are shuffled, and stored twice over for reading from any place.
  struct Tables {
    Tables() {
      Random random(0);
      const std::vector<Index> order = shuffled(kRounds, random);
      for (Index i = 0; i < kRounds; ++i) {
        const double rank = order[i] + 0.5;
        coins[i] = coins[i + kRounds] = rank / kRounds;
        normals[i] = normals[i + kRounds] = quantile(std::fmod(rank / std::numbers::phi, 1.0));
      }
    }

    static double quantile(double p) {
      double x = 0, step = 1;
      while (std::abs(step) > 1e-6) {
        const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
        x -= step = (std::erfc(-x / std::numbers::sqrt2) / 2 - p) / density;
      }
      return x;
    }

    std::array<float, 2 * kRounds> coins, normals;
  };

  static const Tables& tables() {
    static const Tables shared;
    return shared;
  }

  std::vector<double> best_;
  std::vector<std::int32_t> winners_;
  std::vector<std::pair<double, Index>> resting_;
  std::vector<std::array<std::int32_t, kTallies>> tallies_;
};

}  // namespace ulmc
