// Thompson sampling as the host calls it: with checked arguments, probabilities and a snapshot.
#pragma once

#include "ulmc/policy/win_probabilities.hpp"

namespace ulmc {

template <RewardModel Model>
class PolicyOf final : public Policy, Thompson<Model> {
  using Rule = Thompson<Model>;
  using Rule::model, Rule::random, Rule::scores;

 public:
  using Rule::Thompson;

  void configure(const Settings& options) override {
    Heartbeat::commit();
    model.configure(Options(options));
  }
  void add_arms(const Settings& arm, Index count) override { model.add_arms(arm, count, random); }
  void remove_arm(Index arm) override { model.remove_arm(checked(arm)); }

  void learn(const Observations& batch) override {
    require_features();
    batch.check_each([&](const Observation& row) {
      checked(row.arm);
      check_values("context", row.context, model.options.features);
      if (!(row.weight >= 1 / kLargest && row.weight <= kLargest)) {
        fail("the weight must be positive and finite, not ", row.weight);
      }
    });
    Rule::learn(batch);
  }

  Index select(const Question& question) override { return Rule::select(candidates_of(question)); }

  std::vector<Index> rank(const Question& question) override {
    return ranking_of(this->draw_scores(candidates_of(question)), random);
  }

  std::pair<Index, double> decide(const Question& question) override {
    return decision_of(probabilities(question), random);
  }

  Values probabilities(const Question& question) const override {
    return wins_.of<Model>(*this, candidates_of(question));
  }

  Values expected_rewards(const Question& question) const override {
    const Candidates candidates = candidates_of(question);
    scores.resize(candidates.size);
    model.score_at_centre(candidates, scores.data(), nullptr);
    model.to_rewards(scores);
    return scores;
  }

  Values observations(const Question& question) const override {
    const Candidates candidates = candidates_of(question);
    scores.resize(candidates.size);
    for (Index i = 0; i < candidates.size; ++i) scores[i] = model.observations(candidates.arm(i));
    return scores;
  }

  std::vector<double> believed_worth(const Question& question, Index draws) const override {
    const Candidates candidates = candidates_of(question);
    candidates.check(model.options.features);
    std::vector<double> worth;
    for (Index group = 0; group < candidates.groups(); ++group) {
      Matrix found = model.believe(candidates, group, {kReportWork / candidates.groups(), draws});
      to_worth(model, question, {found.data(), found.data() + found.size()}, found.cols(), group,
               true);
      // A dear chain gives fewer draws. Each repeat meets other draws of the other groups.
      for (Index i = 0; i < found.cols(); ++i) {
        for (Index k = 0, rows = found.rows(); k < draws; ++k) {
          worth.push_back(found((k + (k < rows ? 0 : mix(group, k / rows))) & (rows - 1), i));
        }
      }
    }
    return worth;
  }

  std::vector<double> sparse_names() const override {
    if constexpr (requires { model.sparse_names(); }) return model.sparse_names();
    return {};
  }

  void reseed(std::uint64_t seed) override {
    random = Random(seed);
    model.forget_draws();
  }

  std::unique_ptr<Draws> draws(Index arm, std::optional<std::uint64_t> seed) const override {
    return model.draws(checked(arm), seed);
  }

  void keep(Arrays& arrays, bool reading) override {
    const Snapshot snapshot(arrays, reading);
    model.keep(snapshot);
    snapshot("exploration", this->exploration);
    snapshot("random", random);
  }

 private:
  static constexpr double kReportWork = 2e9;  // multiply-adds: about a second

  void require_features() const {
    if (model.options.shared && !model.options.features && !model.options.sparse)
      fail("a candidate needs at least one feature");
  }

  Index checked(Index arm) const {
    if (arm < 0 || arm >= model.size()) fail("there is no arm at position ", arm);
    return arm;
  }

  Candidates candidates_of(const Question& question) const {
    require_features();
    for (const Index arm : model.options.shared ? Positions() : question.eligible) checked(arm);
    const Index arms = question.eligible.empty() ? model.size() : std::ssize(question.eligible);
    Heartbeat::report(question.features.size() + 100.0 * arms);
    const Index size = model.options.shared ? question.rows : arms;
    if (!question.values.empty()) check_values("list of values", question.values, size);
    return {question, size, model.options.shared};
  }

  mutable WinProbabilities wins_;
};

}  // namespace ulmc
