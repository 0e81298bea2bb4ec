// Two ways to tell whether rewards come in the order of their decisions. Neither stores the rows.
#pragma once

#include "ulmc/support/defaults.hpp"
#include "ulmc/support/hash.hpp"
#include "ulmc/support/snapshot.hpp"

namespace ulmc {

// Compares the sequence of the decisions' bins with that of the updates', by a running hash of
// each. It notes the decisions' hash, and checks it when the updates have come as far.
class ArrivalOrder {
 public:
  // Decisions that have all been in one bin show nothing, so they are not trusted.
  bool is_kept() const { return has_varied_ && !is_broken_; }

  void add_decision(Index bin) {
    has_varied_ |= previous_bin_ > 0 && previous_bin_ != bin + 1;
    previous_bin_ = bin + 1;
    decided_ = mix(decided_, bin);
    ++since_note_;
  }

  void add_update(Index bin) {
    if (until_check_ == 0) {
      noted_ = decided_;
      until_check_ = std::max<Index>(1, std::exchange(since_note_, 0));
    }
    updated_ = mix(updated_, bin);
    --until_check_;
    is_broken_ |= until_check_ == 0 && updated_ != noted_;
  }

  // The two sequences can be lined up again when no decision waits.
  void restart() {
    decided_ = updated_ = noted_ = 0;
    since_note_ = until_check_ = 0;
    is_broken_ = false;
  }

  void serialize(const Snapshot& snapshot) {
    snapshot.unless_zero("decided", decided_);
    snapshot.unless_zero("updated", updated_);
    snapshot.unless_zero("noted", noted_);
    snapshot.unless_zero("since_note", since_note_);
    snapshot.unless_zero("until_check", until_check_);
    snapshot.unless_zero("previous", previous_bin_);
    snapshot.unless_zero("varied", has_varied_);
    snapshot.unless_zero("broken", is_broken_);
  }

 private:
  std::uint32_t decided_ = 0, updated_ = 0, noted_ = 0;  // hashes
  Index since_note_ = 0;                                 // decisions
  Index until_check_ = 0;                                // updates
  Index previous_bin_ = 0;                               // counted from 1
  bool has_varied_ = false, is_broken_ = false;
};

// The times that rows have come with. They show the order even to a policy that makes no decisions.
// A time of 0 stands for none.
class RowTimes {
 public:
  // About how many of the rows so far happened after `time`.
  double rows_since(double time) const {
    if (time == 0 || time >= second_latest_ || rows_ < 2) return 0;
    return rows_ * (second_latest_ - time) / (second_latest_ - std::min(earliest_, time));
  }

  void add(double time) {
    if (time == 0) return;
    if (rows_++ == 0) earliest_ = second_latest_ = latest_ = time;
    earliest_ = std::min(earliest_, time);
    second_latest_ = std::clamp(time, second_latest_, latest_);
    latest_ = std::max(latest_, time);
  }

  void serialize(const Snapshot& snapshot) {
    snapshot.unless_zero("rows", rows_);
    snapshot.unless_zero("earliest", earliest_);
    snapshot.unless_zero("second_latest", second_latest_);
    snapshot.unless_zero("latest", latest_);
  }

 private:
  double rows_ = 0, earliest_ = 0, latest_ = 0;
  double second_latest_ = 0;  // stands for the present, since the latest may be a mistake
};

}  // namespace ulmc
