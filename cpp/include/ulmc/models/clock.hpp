// Forgetting. The clock reads either updates or seconds, and moves in ticks, since each one costs
// every arm a factorisation. A row counts by the ticks between its own and the latest, so the order
// in which timed rows come does not matter.
#pragma once

#include <numbers>

#include "ulmc/models/options.hpp"
#include "ulmc/support/snapshot.hpp"

namespace ulmc {

class Clock {
 public:
  struct Step {
    double ticks, age;  // by which the earlier rows age; the share of the new row that is left
  };
  struct Steps {
    double ticks;
    std::vector<double> ages;  // at the end of the batch
  };

  void set(const Options& options) {
    half_life_ = options.half_life;
    timed_ = options.timed;
    period_ = timed_ ? half_life_ / kTimedTicks
                     : std::clamp(std::round(half_life_ / kCountedTicks), 1.0, 1e15);
    if (!timed_) latest_ = recent_ = 0;
  }

  // Takes in a row. Rows from before the first that had a time are as old as that one.
  Step advance(double time) {
    if (std::isinf(half_life_)) return {0, 1};
    if (recent_ == 0) latest_ = timed_ ? time : 0;
    const double before = tick(), own = tick_of(time);
    if (timed_)
      latest_ = std::max(latest_, time);
    else
      ++updates_;
    const Step step{tick() - before, share(tick() - own)};
    if (timed_) recent_ = recent_ * share(step.ticks) + step.age;
    return step;
  }

  Steps advance(const Observations& batch) {
    Steps steps{0, std::vector<double>(batch.size())};
    for (Index i = 0; i < batch.size(); ++i) {
      steps.ages[i] = tick_of(batch.time(i));
      steps.ticks += advance(batch.time(i)).ticks;
    }
    for (double& age : steps.ages) age = share(tick() - age);
    return steps;
  }

  // What is left of a weight after so many ticks.
  double share(double ticks) const {
    return ticks == 0 ? 1 : std::exp2(-std::min(ticks * period_ / half_life_, kLongestGap));
  }

  // Ticks after which a row's weight is a thousandth of what it was.
  Index lifetime() const { return static_cast<Index>(std::ceil(10 * half_life_ / period_)); }

  // The updates in a half-life, at the recent rate.
  double updates_per_half_life() const { return timed_ ? std::numbers::ln2 * recent_ : half_life_; }

  void serialize(const Snapshot& snapshot) {
    snapshot("updates", updates_);
    snapshot.unless_zero("latest", latest_);
    snapshot.unless_zero("recent", recent_);
  }

 private:
  // Ticks in a half-life. Fewer make weights coarser: 9% and 2% here. More cost time, though timed
  // ticks do not grow with the traffic.
  static constexpr double kCountedTicks = 8, kTimedTicks = 32;
  // In half-lives. Less leaves a trace of heavy rows; more makes weights underflow.
  static constexpr double kLongestGap = 200;

  double tick_of(double time) const { return std::floor((timed_ ? time : updates_) / period_); }
  double tick() const { return tick_of(latest_); }

  double half_life_ = INFINITY, period_ = 1;
  bool timed_ = false;
  Index updates_ = 0;
  double latest_ = 0, recent_ = 0;  // of timed rows: the latest time, and their ages' sum
};

}  // namespace ulmc
