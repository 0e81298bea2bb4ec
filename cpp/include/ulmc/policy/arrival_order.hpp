// Two ways to find the rewards that later ones have overtaken. Neither stores the rows.
#pragma once

#include <ranges>

#include "ulmc/support/defaults.hpp"
#include "ulmc/support/snapshot.hpp"

namespace ulmc {

// An update names only its bin. So it is matched with the oldest decision in that bin which it can
// answer in turn: one that is not far behind the latest decision that was answered. Those further
// behind are given up as lost. Losses and slight jitter always leave such a match, so an update
// that has none was overtaken.
class DecisionQueue {
 public:
  // The decisions since the latest one that was answered.
  double lag() const { return now_ - answered_; }

  void add_decision(Index bin) {
    ++now_;
    const bool is_slice_full = runs_.empty() || now_ - runs_.back().start > lag() / kSlices;
    const double start = is_slice_full ? now_ : runs_.back().start;
    for (Run& run : runs_ | std::views::reverse) {
      if (run.start != start) break;
      if (run.bin != bin) continue;
      ++run.count;
      return;
    }
    runs_.push_back({start, static_cast<double>(bin), 1});
  }

  void withdraw_decision(Index bin) {
    const auto newest_first = runs_ | std::views::reverse;
    const auto run = std::ranges::find(newest_first, bin, &Run::bin);
    if (run == newest_first.end()) return;
    --run->count;
    --now_;
    drop_empty_runs();
  }

  void remove_bin(Index bin) {
    std::erase_if(runs_, [&](const Run& run) { return run.bin == bin; });
    for (Run& run : runs_) run.bin -= run.bin > bin;
  }

  // Matches one moment's updates. `weight_in(bin)` refers to their weight, and is left with the
  // part that was overtaken.
  void match(double total_weight, double delay, auto weight_in) {
    // The drift's horizon already covers this much. The 2 lets threads swap their updates.
    const double jitter = 2 + defaults::kJitterShare * std::max(delay, lag());
    const double oldest = answered_ - jitter;
    // One early reward must not make all the others look overtaken.
    const double farthest = answered_ + kLongestStep * total_weight;
    for (Run& run : runs_) {
      if (run.start < oldest) run.count = 0;
      double& weight = weight_in(run.bin);
      const double matched = std::min(run.count, weight);
      run.count -= matched;
      weight -= matched;
      if (matched > 0) answered_ = std::clamp(run.start, answered_, farthest);
    }
    drop_empty_runs();
  }

  void serialize(const Snapshot& snapshot, Index bins) {
    snapshot.unless_zero("now", now_);
    snapshot.unless_zero("answered", answered_);
    std::vector<double> flat;
    for (const Run& run : runs_) flat.insert(flat.end(), {run.start, run.bin, run.count});
    if (now_ > 0) snapshot("runs", flat);
    runs_.resize(flat.size() / 3);
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      runs_[i] = {flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]};
      snapshot.require(runs_[i].bin >= 0 && runs_[i].bin < bins, "runs");
    }
  }

 private:
  // Decisions are kept in slices of time, each this fraction of the wait. So the memory grows only
  // with the logarithm of their number.
  static constexpr double kSlices = 32;

  // The most decisions that one update may pass over.
  static constexpr double kLongestStep = 4;

  // One bin's decisions in one slice.
  struct Run {
    double start, bin, count;
  };

  void drop_empty_runs() {
    std::erase_if(runs_, [](const Run& run) { return run.count <= 0; });
    if (runs_.empty()) now_ = answered_ = 0;
  }

  std::vector<Run> runs_;          // the oldest first
  double now_ = 0, answered_ = 0;  // in decisions: the latest one, and the latest that was answered
};

// The times that rows have come with. They show the order even to a policy that makes no decisions.
// A time of 0 stands for none.
class RowTimes {
 public:
  // About how many of the rows so far happened after `time`.
  double rows_since(double time) const {
    const double latest = std::max(previous_, present_);
    if (time == 0 || time >= latest) return 0;
    return rows_ * (latest - time) / (latest - std::min(earliest_, time));
  }

  void add(Values times) {
    if (times.empty() || times[0] == 0) return;
    const double time = std::ranges::min(times);
    if (rows_ == 0) earliest_ = previous_ = present_ = time;
    earliest_ = std::min(earliest_, time);
    // A time in the future may be a mistake. So the present moves only as far as two updates in a
    // row agree, and by a limited number of the usual gaps.
    const double span = present_ - earliest_;
    const double longest = span > 0 ? kLongestStep * times.size() * span / rows_ : INFINITY;
    present_ = std::clamp(std::min(time, previous_), present_, present_ + longest);
    previous_ = time;
    rows_ += times.size();
  }

  void serialize(const Snapshot& snapshot) {
    snapshot.unless_zero("rows", rows_);
    snapshot.unless_zero("earliest", earliest_);
    snapshot.unless_zero("previous", previous_);
    snapshot.unless_zero("present", present_);
  }

 private:
  static constexpr double kLongestStep = 100;  // in usual gaps between rows

  double rows_ = 0, earliest_ = 0, previous_ = 0, present_ = 0;
};

}  // namespace ulmc
