// Thompson sampling as the host calls it: with checked arguments, probabilities and a snapshot.
#pragma once

#include "ulmc/policy/shuffle.hpp"
#include "ulmc/policy/win_probabilities.hpp"

namespace ulmc {

template <RewardModel Model>
class PolicyOf final : public Policy {
 public:
  PolicyOf(const Settings& settings, std::uint64_t seed) : thompson_(settings, seed) {}

  void configure(const Settings& options) override {
    Heartbeat::commit();
    thompson_.model.configure(Options(options));
  }
  void add_arms(const Settings& arm, Index count) override {
    thompson_.model.add_arms(arm, count, thompson_.random);
  }
  void remove_arm(Index arm) override { thompson_.model.remove_arm(checked_arm(arm)); }

  void learn(const Observations& batch) override {
    require_features();
    batch.check_each([&](const Observation& row) {
      checked_arm(row.arm);
      check_dense("context", row.context, options().given_features());
      if (!(row.weight >= 1 / kLargest && row.weight <= kLargest)) {
        fail("the weight must be positive and finite, not ", row.weight);
      }
    });
    // The caller's order matters only if the half-life counts updates. Otherwise, rows are learned
    // in an order that depends only on their contents.
    if (batch.size() == 1 || options().counts_updates()) return thompson_.model.learn(batch);
    const std::vector<std::int64_t> order = content_order(batch);
    Observations shuffled = batch;
    shuffled.order = order;
    thompson_.model.learn(shuffled);
  }

  Index select(const Question& question) override {
    return thompson_.select(candidates_of(question), round_);
  }

  std::vector<Index> rank(const Question& question) override {
    return thompson_.rank(candidates_of(question), round_);
  }

  std::pair<Index, double> decide(const Question& question) override {
    return decision_of(probabilities(question), thompson_.random);
  }

  Values probabilities(const Question& question) const override {
    return wins_.of(thompson_, candidates_of(question), round_);
  }

  Values expected_rewards(const Question& question) const override {
    model().describe(candidates_of(question), Detail::kDraws, round_.scores);
    std::vector<double>& rewards = round_.values;
    rewards.resize(round_.scores.size());
    for (Index i = 0; i < round_.scores.size(); ++i) rewards[i] = round_.scores[i].centre;
    to_rewards(model(), round_.scores, rewards);
    return rewards;
  }

  Values optimistic_worth(const Question& question) const override {
    const Candidates candidates = candidates_of(question);
    model().describe(candidates, Detail::kVariances, round_.scores);
    Exploration::add_optimism(options(), candidates, thompson_.observations(candidates),
                              round_.scores);
    std::vector<double>& worth = round_.values;
    worth.resize(candidates.size);
    for (Index i = 0; i < candidates.size; ++i) worth[i] = round_.scores[i].centre;
    to_worth(model(), question, round_.scores, worth);
    return worth;
  }

  Values observations(const Question& question) const override {
    const Candidates candidates = candidates_of(question);
    std::vector<double>& counts = round_.values;
    counts.resize(candidates.size);
    for (Index i = 0; i < candidates.size; ++i) counts[i] = arms().observations(candidates.arm(i));
    return counts;
  }

  std::vector<double> worth_draws(const Question& question, Index draws) const override {
    const Candidates candidates = candidates_of(question);
    Scores scores;
    model().describe(candidates, Detail::kPosterior, scores);
    const CachedDraws chains(model().chains(), candidates, /*cooling=*/1);
    std::vector<double> worth;
    for (Index group = 0; group < candidates.groups(); ++group) {
      const Matrix found = chains.of_posterior(group, {kReportWork / candidates.groups(), draws});
      // An expensive chain gives fewer draws than were asked for, so they are repeated. Each repeat
      // is rotated, to pair it with other draws of the other groups.
      const Index rows = found.rows();
      for (Index i = 0; i < found.cols(); ++i) {
        for (Index k = 0; k < draws; ++k) {
          const std::uint64_t rotation = k < rows ? 0 : mix(group, k / rows);
          worth.push_back(found((k + rotation) % rows, i));
        }
      }
    }
    Random random(~chains.seed(0));
    const auto sd_factor = [](Index) { return 1.0; };
    scores.complete(Eigen::Map<Matrix>(worth.data(), draws, candidates.size), /*first=*/0,
                    sd_factor, random);
    to_worth(model(), question, scores, worth);
    return worth;
  }

  std::vector<double> sparse_names() const override { return model().sparse_names(); }

  std::optional<std::vector<double>> free_forgotten() override {
    bool is_due = false;
    thompson_.model.for_each_sparse_part([&](auto& part) { is_due |= part.has_doubled(); });
    if (!is_due) return std::nullopt;
    std::vector<double> kept;
    thompson_.model.for_each_sparse_part([&](auto& part) {
      part.free_forgotten();
      std::ranges::copy(part.names(), std::back_inserter(kept));
    });
    return kept;
  }

  void reseed(std::uint64_t seed) override {
    thompson_.random = Random(seed);
    thompson_.model.chains().decorrelate();
  }

  std::unique_ptr<Draws> draws(Index arm, std::optional<std::uint64_t> seed) const override {
    return model().draws(checked_arm(arm), seed);
  }

  void serialize(Arrays& arrays, bool reading) override {
    const Snapshot snapshot(arrays, reading);
    thompson_.model.serialize(snapshot);
    snapshot("random", thompson_.random);
  }

 private:
  static constexpr double kReportWork = 2e9;  // multiply-adds: about a second

  const Model& model() const { return thompson_.model; }
  const auto& arms() const { return model().chains().arms; }
  const Options& options() const { return thompson_.options(); }

  void require_features() const {
    if (options().shared && !options().given_features() && !options().sparse)
      fail("a candidate needs at least one feature");
  }

  Index checked_arm(Index arm) const {
    if (arm < 0 || arm >= arms().size()) fail("there is no arm at position ", arm);
    return arm;
  }

  Candidates candidates_of(const Question& question) const {
    require_features();
    for (const Index arm : options().shared ? Positions() : question.eligible) checked_arm(arm);
    const Index count = question.eligible.empty() ? arms().size() : std::ssize(question.eligible);
    Heartbeat::report(question.features.size() + 100.0 * count);
    const Index size = options().shared ? question.rows : count;
    if (!question.values.empty()) check_dense("list of values", question.values, size);
    return model().candidates_for(question, size);
  }

  Thompson<Model> thompson_;
  // Scratch space. An answer refers to it until the next call.
  mutable Round round_;
  mutable WinProbabilities wins_;
};

}  // namespace ulmc
