// The default chance that an arm is scored by a draw. Contexts that vary explore by themselves,
// and the more so the more dimensions they vary in; contexts that repeat do not.
#pragma once

#include <array>

#include "ulmc/models/reward_model.hpp"

namespace ulmc {

class Exploration {
 public:
  struct Rule {
    double explore;   // the chance that a posterior is scored by a draw
    double optimism;  // otherwise, the sds above its centre at which it is scored
  };

  // Arms that each have one fixed context are a plain bandit.
  explicit Exploration(const Settings& settings)
      : mixer_(settings.number("fixed_contexts").value_or(0) ? 0 : *settings.number("features")),
        previous_(mixer_),
        steady_(mixer_) {
    for (Index j = 0; j < mixer_.size(); ++j) mixer_[j] = 1 + (mix(0, j) >> 11) * 0x1p-53;
  }

  void observe(const Observation& row) {
    const Values context = row.context;
    // A column that hardly ever repeats is continuous. The other columns name a segment.
    const double rate = seen_ > 0 ? 1.0 / std::min(seen_, kMemory) : 0;
    for (Index j = 0; j < mixer_.size(); ++j) {
      steady_[j] += rate * ((context[j] == previous_[j] ? 1.0 : 0.0) - steady_[j]);
      previous_[j] = context[j];
    }
    double segment = 0;
    for (Index j = 0; j < mixer_.size(); ++j) {
      segment += steady_[j] < kSteady ? 0 : mixer_[j] * context[j];
    }
    double levels = 0, others = 0;
    for (const std::int64_t id : row.entries.ids) {
      if (kind_of(id) != kLevel)
        ++others;
      else
        segment += (mix(1, id) >> 11) * 0x1p-53, levels += index_of(id) + 1;
    }
    // A column's levels are numbered as they come, so the highest numbers count them.
    levels_ = std::max(levels_, levels);
    others_ += (others - others_) / std::min(seen_ + 1, kMemory);
    if (const Index held = std::min(seen_, kRecent)) {
      const double matches = std::count(recent_.begin(), recent_.begin() + held, segment);
      repeats_ += rate * (matches / held - repeats_);
    }
    recent_[seen_++ % kRecent] = segment;
    count_continuous();
  }

  // Optimism costs O(d²) a candidate, and needs a model that knows its spread. More draws replace
  // it. Shared sparse coefficients have a cheap sd, though one that is too small where they
  // overlap.
  Rule rule(const Options& options, Index arms, bool knows_spread, double idleness) const {
    if (options.explore) return {*options.explore, 0};
    // No more segments than coefficients is as many separate bandits.
    const double dimension = mixer_.size() + 1 + levels_ + others_,
                 variety = continuous_ + 1 + others_;
    const double separate = std::min(repeats_ * dimension, 1.0) / (variety * std::sqrt(variety));
    // Among many arms, some draw would beat the best arm in nearly every round.
    const double chance =
        std::max({separate, 0.3 / dimension, levels_ + others_ > 0 ? 0 : idleness}) *
        std::min(0.75, 5.0 / arms);
    if (knows_spread && !options.shared) return {chance, kOptimism};
    if (levels_ + others_ > 0) return {std::max(chance, kFewestDraws / 2), 2 * kOptimism};
    return {std::max(chance, kFewestDraws), 0};
  }

  void keep(const Snapshot& snapshot) {
    snapshot("previous", previous_);
    snapshot("steady", steady_);
    snapshot("recent", recent_);
    snapshot("seen", seen_);
    snapshot("repeats", repeats_);
    snapshot.unless_zero("levels", levels_);
    snapshot.unless_zero("others", others_);
    count_continuous();
  }

 private:
  static constexpr Index kRecent = 64, kMemory = 1000;
  static constexpr double kSteady = 0.05;
  // With less of either, an arm that started badly waits too long; with more, bad arms play on.
  static constexpr double kOptimism = 0.75, kFewestDraws = 0.2;

  void count_continuous() {
    Index count = 0;
    for (const double steady : steady_) count += steady < kSteady;
    continuous_ = seen_ > 0 ? count : 0;
  }

  Vector mixer_, previous_;
  Vector steady_;                         // how often each column equals its previous value
  std::array<double, kRecent> recent_{};  // fingerprints of segments
  Index seen_ = 0, continuous_ = 0;
  double repeats_ = 0;              // the chance that two recent segments are equal
  double levels_ = 0, others_ = 0;  // sparse ones: all the levels, and a row's other entries
};

}  // namespace ulmc
