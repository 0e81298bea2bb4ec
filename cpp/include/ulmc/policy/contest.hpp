// Win probabilities of independent arms, from many imagined rounds played side by side.
#pragma once

#include <numbers>

#include "ulmc/policy/best.hpp"

namespace ulmc {

class Contest {
 public:
  static constexpr Index kRounds = 4096;

  // Distinct draws that keep the standard error of a probability under 0.008.
  static Index draws_needed(double explore) {
    return std::bit_ceil(static_cast<std::size_t>(std::max(64.0, kRounds * square(explore))));
  }

  // The normal's quantiles, in an order that spreads every prefix evenly.
  static const Eigen::ArrayXd& normal_scores() {
    static const Eigen::ArrayXd scores = Eigen::ArrayXd::NullaryExpr(kRounds, [](Index i) {
      const double p = std::fmod((i + 0.5) / std::numbers::phi, 1.0);
      double x = 0;
      for (int step = 0; step < 30; ++step) {
        const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
        x -= (std::erfc(-x / std::numbers::sqrt2) / 2 - p) / density;
      }
      return x;
    });
    return scores;
  }

  void clear() {
    best_.setConstant(kRounds, -std::numeric_limits<double>::infinity());
    winner_.setZero(kRounds);
    centres_.clear();
  }

  // An arm that scores `draw(i)` in `draws` of the rounds, and `centre` in the others.
  void enter(double centre, Index draws, auto draw) {
    const auto arm = static_cast<std::int32_t>(centres_.size());
    centres_.push_back({centre, draws});
    for (Index i = 0; i < draws; ++i) {
      const Index round = round_of(arm, i);
      const double score = draw(i);
      winner_[round] = score > best_[round] ? arm : winner_[round];
      best_[round] = std::max(best_[round], score);
    }
  }

  void finish(std::span<double> probabilities) {
    std::fill(probabilities.begin(), probabilities.end(), 0);
    order_.resize(centres_.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::sort(order_.begin(), order_.end(),
              [&](Index a, Index b) { return centres_[a].score > centres_[b].score; });
    // Most rounds go to the best centre, which the first pass settles; later ones see few rounds.
    open_.resize(kRounds);
    std::iota(open_.begin(), open_.end(), 0);
    Index open = kRounds;
    for (auto first = order_.begin(); first != order_.end() && open > 0;) {
      const double score = centres_[*first].score;
      auto last = first + 1;
      while (last != order_.end() && centres_[*last].score == score) ++last;
      open = settle({first, last}, score, open, probabilities);
      first = last;
    }
    for (Index i = 0; i < open; ++i) probabilities[winner_[open_[i]]] += 1;
    for (double& probability : probabilities) probability /= kRounds;
  }

 private:
  struct Entry {
    double score;
    Index draws;
  };

  struct Permutation {
    Permutation() {
      Random random(0);
      const std::vector<Index> order = shuffled(kRounds, random);
      for (Index i = 0; i < kRounds; ++i) inverse[forward[i] = order[i]] = i;
    }
    std::array<std::uint16_t, kRounds> forward, inverse;
  };
  static inline const Permutation kPermutation;

  // Each arm takes its draws in rounds of its own, as if by independent coins.
  static Index key(Index arm) { return (arm * 2531) % kRounds; }
  static Index round_of(Index arm, Index draw) { return kPermutation.forward[draw] ^ key(arm); }
  bool is_centred(Index arm, Index round) const {
    return kPermutation.inverse[round ^ key(arm)] >= centres_[arm].draws;
  }

  // Gives arms with equal centres the open rounds that they win. Returns how many stay open.
  Index settle(std::span<const Index> tied, double score, Index open, std::span<double> wins) {
    Index kept = 0;
    double shared = 0;
    for (Index i = 0; i < open; ++i) {
      const Index round = open_[i];
      bool centred = false;
      for (const Index arm : tied) centred = centred || is_centred(arm, round);
      const bool won = centred && score >= best_[round];
      shared += won;
      open_[kept] = round;
      kept += !won;
    }
    for (const Index arm : tied) wins[arm] += shared / tied.size();
    return kept;
  }

  Eigen::ArrayXd best_;
  Eigen::ArrayXi winner_;
  std::vector<Entry> centres_;
  std::vector<Index> order_;
  std::vector<std::int32_t> open_;
};

}  // namespace ulmc
