// A policy together with its limits on what a decision may use on average, such as dollars.
//
// Each limit has a regression that predicts its usage (usage.hpp), and a price. The prices are
// solved (market.hpp) so that the expected usage of the recent decisions meets a target
// (account.hpp). While every price is zero, the policy answers as usual.
//
// This folder knows a policy only by its interface, so it is compiled once, with the bindings.
#pragma once

#include "ulmc/limits/market.hpp"
#include "ulmc/limits/remaining.hpp"
#include "ulmc/limits/usage.hpp"

namespace ulmc {

class Limited {
 public:
  Limited(const Core& core, const Settings& settings, std::uint64_t seed)
      : core_(core),
        policy_(core.policy(settings, seed)),
        shared_(settings.number("shared").value_or(false)) {}

  // The policy itself, for the calls that the limits have no part in.
  Policy& policy() const { return *policy_; }

  // `limits` has an entry for each name that has ever had one, which is unset if it was lifted.
  // `settings` are those of a usage's regression, with the host's functions for notices.
  void set_limits(const std::vector<std::optional<double>>& limits, Settings settings) {
    if (limits.size() < usages_.size()) fail("a limit can be lifted, but not removed");
    settings_ = std::move(settings);
    // Only the policy itself warns of odd rewards.
    settings_.functions["notice"] = settings_.functions["set_aside"] = [](auto, auto) {};
    for_each_regression([&](Policy& regression) { regression.configure(settings_); });
    usages_.resize(limits.size());
    std::vector<Index> in_force;
    bool has_changed = false;
    for (Index n = 0; n < std::ssize(limits); ++n) {
      has_changed |= limits[n] != usages_[n].account.limit;
      usages_[n].account.set_limit(limits[n]);
      if (limits[n]) in_force.push_back(n);
    }
    if (in_force != in_force_) market_.reset(std::ssize(in_force));
    in_force_ = in_force;
    if (has_changed) market_.solve(aims());
  }

  void add_arms(const Settings& model, Index count) {
    policy_->add_arms(model, count);
    for_each_regression([&](Policy& regression) { regression.add_arms(settings_, count); });
    arms_ += count;
  }

  void remove_arm(Index arm) {
    policy_->remove_arm(arm);
    for_each_regression([&](Policy& regression) { regression.remove_arm(arm); });
    --arms_;
  }

  // `used` has each row's usage of each name, which is NaN if unknown. It is empty if all are.
  // The flags say which of the two the batch is to teach.
  void learn(Observations batch, Values used, bool of_rewards = true, bool of_usage = true) {
    const Index names = std::ssize(usages_);
    if (!used.empty() && std::ssize(used) != batch.size() * names) fail("the usages do not fit");
    if (of_rewards) policy_->learn(batch);
    if (!of_usage) return;
    batch.slots = {};
    for (Index n = 0; n < names; ++n) {
      std::vector<double> column(batch.size(), NAN);
      for (Index i = 0; !used.empty() && i < batch.size(); ++i) column[i] = used[i * names + n];
      const Account& account = usages_[n].account;
      const bool was_known = account.is_never_reported();
      usages_[n].learn(batch, std::move(column), market_.decisions > 0, new_regression());
      if (account.limit && account.is_never_reported() && !was_known) notify("never_reported", n);
    }
  }

  Index select(Question question) {
    const Plan plan = plan_for(question, /*is_decision=*/true);
    if (plan.chances.empty()) return policy_->select(question);
    return policy_->decide(question, plan.chances).first;
  }

  // Draws the first choice as `select` does, and orders the others by their worth after prices.
  std::vector<Index> rank(Question question) {
    const Plan plan = plan_for(question, /*is_decision=*/true);
    if (plan.chances.empty()) return policy_->rank(question);
    std::vector<double> worth = plan.worth_after_prices;
    worth[policy_->decide(question, plan.chances).first] = INFINITY;
    std::vector<Index> order(worth.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](Index i) { return worth[i]; });
    return order;
  }

  std::pair<Index, double> decide(Question question, double floor) {
    question.floor = floor;
    const Plan plan = plan_for(question, /*is_decision=*/true);
    const Values chances = plan.chances.empty() ? policy_->probabilities(question) : plan.chances;
    return policy_->decide(question, chances);
  }

  std::vector<double> probabilities(Question question, double floor, Index repetition) {
    question.floor = floor;
    question.repetition = repetition;
    return chances_for(question, /*is_decision=*/false);
  }

  // Decides once for each slot, among the entries that are left. If there is a `choose`, it draws
  // each entry from the probabilities, and the decisions are not counted as waiting here.
  std::vector<std::pair<Index, double>> slate(Question question, double floor, Index slots,
                                              const Callback& choose) {
    const Index size = size_of(question);
    if (slots > size) fail("k is ", slots, ", but there are only ", size, " eligible choices");
    question.floor = floor;
    const bool has_shortlist = in_force_.empty() && policy_->makes_shortlist(question);
    if (has_shortlist) question.slots = slots;
    std::vector<std::pair<Index, double>> decisions;
    std::vector<std::int64_t> taken;
    std::vector<double> asked_again;
    while (std::ssize(taken) < slots) {
      question.taken = taken;
      if (!has_shortlist) {
        const Remaining left(question, size, shared_);
        asked_again = left.among_all(chances_for(left.question, /*is_decision=*/true));
      }
      const Values chances = has_shortlist ? policy_->probabilities(question) : asked_again;
      decisions.push_back(choose ? chosen_by(choose, chances, taken)
                                 : policy_->decide(question, chances));
      taken.push_back(decisions.back().first);
    }
    return decisions;
  }

  // How a limit in force stands: its mean usage, its price, and the account's two problems.
  std::tuple<double, double, double, bool> spending(Index name) const {
    const auto found = std::ranges::find(in_force_, name);
    if (found == in_force_.end()) fail("there is no limit at position ", name);
    const Account& account = usages_[name].account;
    const double price = market_.prices().of_usage[found - in_force_.begin()];
    return {account.mean(), price, account.excess(), account.is_never_reported()};
  }

  // Counts decisions that other copies of this policy have made. The count may be negative.
  void count_decisions(Index count) {
    if (!usages_.empty()) market_.decisions += count;
  }

  // Goes on from the recent decisions of a policy with the same limits, which this one replaces.
  void take_over(const Limited& older) {
    if (older.in_force_ != in_force_) fail("the policies have different limits");
    market_ = older.market_;
    market_.solve(aims());
  }

  Arrays save(bool with_rows) {
    Arrays arrays = policy_->save(with_rows);
    arrays.merge(Snapshot::save(*this, with_rows));
    return arrays;
  }

  // The limits must have been set.
  void restore(Arrays arrays) {
    Arrays of_limits;
    for (auto& [name, values] : arrays) {
      if (name.starts_with("limits.")) of_limits[name] = std::move(values);
    }
    Snapshot::restore(*this, std::move(of_limits));
    policy_->restore(std::move(arrays));
  }

  void serialize(const Snapshot& snapshot) {
    if (usages_.empty()) return;
    snapshot("limits", market_);
    for (Index n = 0; n < std::ssize(usages_); ++n) {
      usages_[n].serialize(snapshot.at("limits").at(n), new_regression());
    }
  }

 private:
  // While decisions wait, a choice's probability is its mean over this many draws of the worth.
  static constexpr Index kDraws = 64;
  // A floor up to the default (DEFAULT_FLOOR in the host) may add at most this fraction of a limit
  // to the usage. A larger floor is the user's own choice, and stands.
  static constexpr double kDefaultFloor = 0.001, kMostFloorUsage = 0.1;
  // A limit is reported as impossible only after this many reports of usage, and only if the least
  // possible usage is more than this multiple of it.
  static constexpr double kReportsBeforeWarning = 100, kImpossibleRatio = 1.05;

  // Both are empty if the limits change nothing but the floor.
  struct Plan {
    std::vector<double> chances, worth_after_prices;
  };

  Index size_of(const Question& question) const {
    return question.entries(shared_ ? question.rows : arms_);
  }

  // If `is_decision`, a choice will be drawn from these, so the prices allow for it.
  std::vector<double> chances_for(Question question, bool is_decision) {
    const Plan plan = plan_for(question, is_decision);
    if (!plan.chances.empty()) return plan.chances;
    const Values chances = policy_->probabilities(question);
    return {chances.begin(), chances.end()};
  }

  static std::pair<Index, double> chosen_by(const Callback& choose, Values chances,
                                            Positions taken) {
    double entry;
    choose({{chances.data(), std::ssize(chances)}}, {&entry, 1});
    const bool is_entry = entry >= 0 && entry < chances.size();
    if (!is_entry || std::ranges::count(taken, Index(entry)))
      fail("the choice ", entry, " is not open");
    return {entry, chances[entry]};
  }

  // Also lowers the question's floor to what the limits can afford.
  Plan plan_for(Question& question, bool is_decision) {
    if (in_force_.empty()) return {};
    const Matrix draws = worth_of(question);
    const Matrix usage = usage_of(question, draws.rows());
    const Aims aimed = aims();
    question.floor = affordable_floor(question.floor, usage, aimed.limits);
    Choices choices({draws.col(0).begin(), draws.col(0).end()}, usage, question.floor);
    const Prices prices = market_.prices_for(choices, aimed);
    Plan plan;
    if ((prices.of_usage > 0).any() || !draws.col(0).allFinite()) {
      plan = {mean_chances(prices, draws, usage, question.floor), choices.worth};
      prices.deduct(usage, plan.worth_after_prices);
    }
    if (is_decision) {
      market_.record(std::move(choices), aimed);
      warn_of_impossible_limits();
    }
    return plan;
  }

  // Each choice's optimistic worth, with a column for each draw. There is only one if no decision
  // waits. A silent choice has the worth -∞, and so gets only the floor's share.
  Matrix worth_of(const Question& question) const {
    const Values drawn = policy_->optimistic_worth(question, kDraws);
    if (!within(drawn, 1e300)) fail(kScoresOverflow);
    const Index size = size_of(question);
    Matrix draws = Eigen::Map<const Matrix>(drawn.data(), drawn.size() / size, size).transpose();
    for (const Index n : in_force_) {
      const std::vector<Index> silent = usages_[n].silent_choices(question, shared_);
      const auto is_open = [&](Index i) { return draws(i, 0) > -INFINITY; };
      // Some choice has to be made.
      if (std::ranges::count_if(silent, is_open) == draws.col(0).array().isFinite().count())
        continue;
      for (const Index i : silent) {
        draws.row(i).setConstant(-INFINITY);
        notify("silent", n, question.position(i));
      }
    }
    return draws;
  }

  Matrix usage_of(const Question& question, Index choices) const {
    Matrix usage = Matrix::Zero(std::ssize(in_force_), choices);
    for (Index l = 0; l < usage.rows(); ++l) usages_[in_force_[l]].estimate(question, usage.row(l));
    if (!usage.allFinite()) fail(kScoresOverflow);
    return usage;
  }

  static double affordable_floor(double floor, const Matrix& usage, const PerLimit& limits) {
    for (Index l = 0; floor <= kDefaultFloor && l < usage.rows(); ++l) {
      const double excess = usage.row(l).mean() - usage.row(l).minCoeff();
      const double allowed = kMostFloorUsage * limits[l];
      if (allowed > 0 && floor * excess > allowed) floor = allowed / excess;
    }
    return floor;
  }

  static std::vector<double> mean_chances(const Prices& prices, Matrix draws, const Matrix& usage,
                                          double floor) {
    const std::size_t size = draws.rows();
    std::vector<double> mean(size, floor / size);
    for (Index k = 0; k < draws.cols(); ++k) {
      prices.to_chances(usage, {&draws(0, k), size});
      for (std::size_t i = 0; i < size; ++i) mean[i] += (1 - floor) * draws(i, k) / draws.cols();
    }
    return mean;
  }

  Aims aims() const {
    Aims aimed{PerLimit(in_force_.size()), PerLimit(in_force_.size())};
    for (Index l = 0; l < std::ssize(in_force_); ++l) {
      aimed.limits[l] = *usages_[in_force_[l]].account.limit;
      aimed.targets[l] = usages_[in_force_[l]].account.target();
    }
    return aimed;
  }

  void warn_of_impossible_limits() {
    const std::optional<PerLimit> least = market_.least_usage();
    for (Index l = 0; least && l < least->size(); ++l) {
      Account& account = usages_[in_force_[l]].account;
      const bool is_sure = account.debt > 0 && account.reports >= kReportsBeforeWarning;
      if (is_sure && (*least)[l] > kImpossibleRatio * *account.limit && !account.is_announced) {
        account.is_announced = true;
        notify("impossible", in_force_[l], (*least)[l]);
      }
    }
  }

  // Calls one of the host's functions with the number of a limit's name, and one more number.
  void notify(const char* notice, Index name, double detail = 0) const {
    const double arguments[]{1.0 * name, detail};
    settings_.functions.at(notice)({{arguments, 2}}, {});
  }

  NewRegression new_regression() const {
    return [this] {
      std::unique_ptr<Policy> regression = core_.policy(settings_, /*seed=*/0);
      regression->add_arms(settings_, arms_);
      return regression;
    };
  }

  void for_each_regression(auto visit) {
    for (Usage& usage : usages_) usage.for_each_regression(visit);
  }

  const Core& core_;
  std::unique_ptr<Policy> policy_;
  bool shared_;
  Index arms_ = 0;
  Settings settings_;
  std::vector<Usage> usages_;    // one for each name
  std::vector<Index> in_force_;  // the names that have a limit now
  Market market_;
};

}  // namespace ulmc
