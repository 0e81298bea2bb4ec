// The decisions that still wait for their rewards. They govern how a policy explores
// (exploration.hpp), and how fast a drift it believes (models/drift/).
//
// The count is the decisions less the updates, never under 0. But a reward that is lost stays in
// that count for ever, and is no delay. The two differ in one way: a lost reward never brings a
// count down again. So the decisions are counted in bins, one for each arm, and
//
//   waiting = min(the count, the decisions since the last update + 10 × the bins' recent falls)
//
// Under a delay the traffic moves between the bins, and their counts fall as well as rise. The more
// it moves, the more the delay matters, and the more of the count is believed.
//
// The drift reads the order of arrival as time. Rewards that overtake others (arrival_order.hpp)
// can fake a change, so they hold it back far more than those that are late but in turn:
//
//   horizon = the delay + 8 × the delay while out of order
//
// Such disorder shows only once the late rewards come, and the drift has by then followed the early
// ones. So it starts afresh whenever the disorder proves twice as large as was allowed for.
#pragma once

#include "ulmc/policy/arrival_order.hpp"
#include "ulmc/support/defaults.hpp"

namespace ulmc {

class Waiting {
 public:
  // A shared policy has only one arm, so it hashes its candidates into this many bins.
  static constexpr Index kSharedBins = 16;
  // A count this large says only that the true one is not known. As VERY_MANY in policies/base.py.
  static constexpr double kVeryMany = 1e12;

  explicit Waiting(bool shared) : shared_(shared), bins_(shared ? kSharedBins : 0) {}

  void add_arms(Index count) {
    if (!shared_) bins_.resize(bins_.size() + count);
  }
  void remove_arm(Index arm) {
    count_ = std::max(0.0, count_ - bins_[arm].count);
    bins_.erase(bins_.begin() + arm);
    queue_.remove_bin(arm);
  }

  // The waiting decisions that will inform an arm. For a shared policy's candidate that is all of
  // them, since a candidate that wins now would go on winning until they are answered.
  double of(Index arm) const {
    const double believed = std::min(count_, unanswered_run_ + proven_);
    return elsewhere + (shared_ ? believed : std::min(believed, bins_[arm].count));
  }

  // From 0 to 1: how far the rewards that have come may be unlike those that still wait.
  double bias() const {
    return std::min(1.0, defaults::kDisorderFactor * disorder_ / (1 + delay_));
  }

  // A number that changes with each decision.
  double count() const { return count_ + elsewhere; }

  // What the latest updates have shown.
  Lateness lateness() const {
    return {delay_ + defaults::kDisorderFactor * disorder_, has_misled_};
  }

  void add_decision(Index bin) {
    ++count_;
    ++unanswered_run_;
    ++bins_[bin].count;
    // The -1 makes room for this decision's own reward, which is no sign of a delay.
    bins_[bin].fall = std::max(-1.0, bins_[bin].fall - 1);
    queue_.add_decision(bin);
    latest_bin_ = bin;
  }

  // Takes back the decision that was just made.
  void withdraw_decision() {
    if (unanswered_run_ == 0) return;
    --count_;
    --unanswered_run_;
    --bins_[latest_bin_].count;
    queue_.withdraw_decision(latest_bin_);
  }

  // A row of weight w answers w decisions.
  void add_updates(const Observations& batch, auto bin_of) {
    double weight = 0;
    Overtaken overtaken;
    for (Index i = 0; i < batch.size(); ++i) {
      const Observation row = batch.given(i);
      weight += row.weight;
      overtaken.add(row.weight, times_.rows_since(row.time));
      if (count_ > 0) answer(bin_of(row), row.weight);
    }
    times_.add(batch.times);
    const double lag = queue_.lag();
    queue_.match(weight, delay_, [&](Index bin) -> double& { return bins_[bin].unmatched; });

    const double fading = defaults::kDelayFading * weight;
    const double fall = total_fall(fading);
    proven_ = std::max({0.0, proven_ - fading, defaults::kProofFactor * fall});
    // A batch that answers every decision leaves none behind. But it may prove that those which the
    // previous update left behind were late, and not lost.
    const double left_behind = std::min(std::max(left_behind_, count_), proven_);
    const double published = elsewhere < kVeryMany ? elsewhere : 0;
    delay_ = std::max({delay_ - fading, std::min(left_behind, lag), published});

    for (Bin& bin : bins_) {
      overtaken.add(std::exchange(bin.unmatched, 0), std::max(delay_, left_behind));
    }
    // While the traffic stays evenly spread, every update has a match. But rewards are out of turn
    // too if some have lately come far sooner than they do now.
    if (unanswered_run_ > 0) {
      shortest_lag_ = shortest_lag_ > 0 ? std::min(1 + lag, shortest_lag_ + fading) : 1 + lag;
      if (delay_ > defaults::kProofFactor * shortest_lag_) overtaken.add(1, delay_);
    }
    learn_disorder(overtaken, fading);

    left_behind_ = count_;
    unanswered_run_ = 0;
    elsewhere = 0;
  }

  void serialize(const Snapshot& snapshot) {
    snapshot.unless_zero("count", count_);
    snapshot.unless_zero("elsewhere", elsewhere);
    snapshot.unless_zero("run", unanswered_run_);
    snapshot.unless_zero("left_behind", left_behind_);
    snapshot.unless_zero("proven", proven_);
    snapshot.unless_zero("delay", delay_);
    snapshot.unless_zero("disorder", disorder_);
    snapshot.unless_zero("shortest_lag", shortest_lag_);
    snapshot.unless_zero("allowed_for", allowed_for_);
    queue_.serialize(snapshot.at("queue"), std::ssize(bins_));
    snapshot("times", times_);
    std::vector<double> flat;
    for (const Bin& bin : bins_) flat.insert(flat.end(), {bin.count, bin.fall});
    snapshot.unless_zero("bins", flat);
    snapshot.require(flat.size() == 2 * bins_.size(), "bins");
    for (std::size_t i = 0; i < bins_.size(); ++i) bins_[i] = {flat[2 * i], flat[2 * i + 1]};
  }

  // The decisions that wait in other copies of the policy, as the host knows. An update clears it.
  double elsewhere = 0;

 private:
  struct Bin {
    double count = 0;
    double fall = 0;       // how far the count has come down from its peak
    double unmatched = 0;  // the weight of the updates in hand; 0 between calls
  };

  // The rows of one update that later ones have overtaken.
  struct Overtaken {
    void add(double row_weight, double by_rows) {
      if (row_weight == 0 || by_rows == 0) return;
      weight += row_weight;
      farthest = std::max(farthest, by_rows);
    }

    double weight = 0, farthest = 0;
  };

  void answer(Index bin, double weight) {
    const double answered = std::min(weight, bins_[bin].count);
    bins_[bin].count -= answered;
    bins_[bin].fall += answered;
    count_ = std::max(0.0, count_ - weight);
    bins_[bin].unmatched += answered;
  }

  void learn_disorder(const Overtaken& overtaken, double fading) {
    // One straggler says little, so the disorder rises only step by step.
    const double raised = disorder_ + defaults::kProofFactor * overtaken.weight;
    disorder_ = std::max({0.0, disorder_ - fading, std::min(overtaken.farthest, raised)});
    // The added 2 lets a few threads swap their updates.
    has_misled_ = disorder_ > 2 * allowed_for_ + 2;
    allowed_for_ = has_misled_ ? disorder_ : std::min(allowed_for_, 2 * disorder_);
  }

  // Returns the sum of the bins' falls, which then fade at the same pace as `proven_`.
  double total_fall(double fading) {
    double total = 0;
    for (Bin& bin : bins_) {
      total += std::max(0.0, bin.fall);
      // An update may name another arm than its decision did, and leave a count in a bin.
      bin.count = std::min(bin.count, count_);
    }
    if (total == 0) return 0;
    const double retained = std::max(0.0, 1 - fading / defaults::kProofFactor / total);
    for (Bin& bin : bins_) bin.fall = std::min(bin.fall, retained * bin.fall);
    return total;
  }

  bool shared_;
  std::vector<Bin> bins_;
  Index latest_bin_ = 0;
  double count_ = 0;
  double unanswered_run_ = 0;  // the decisions since the last update
  double left_behind_ = 0;     // the count just after the last update
  // Each of these three is a recent peak, which fades as updates come.
  double proven_ = 0;        // the most decisions that the bins' falls show to be late
  double delay_ = 0;         // the decisions that were still waiting when an update was learned
  double disorder_ = 0;      // the same, while the updates were out of order
  double shortest_lag_ = 0;  // a recent trough of the queue's lag, plus 1
  double allowed_for_ = 0;   // the disorder when the drift last started afresh
  bool has_misled_ = false;  // holds only during an update
  DecisionQueue queue_;
  RowTimes times_;
};

}  // namespace ulmc
