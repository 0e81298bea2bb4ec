// Thompson sampling as the host calls it: with checked arguments, probabilities and a snapshot.
#pragma once

#include "ulmc/policy/shortlist.hpp"
#include "ulmc/policy/shuffle.hpp"
#include "ulmc/policy/slots.hpp"
#include "ulmc/policy/whole_rows.hpp"
#include "ulmc/policy/win_probabilities.hpp"

namespace ulmc {

template <RewardModel Model>
class PolicyOf final : public Policy {
 public:
  PolicyOf(const Settings& settings, std::uint64_t seed)
      : thompson_(settings, seed),
        notice_(settings.functions.at("set_aside")),
        waiting_before_(thompson_.waiting) {}

  void configure(const Settings& settings) override {
    Options changed(settings);
    changed.slot_features = options().slot_features;
    changed.features += changed.slot_features;
    Heartbeat::commit();
    thompson_.model.configure(changed);
  }
  void add_arms(const Settings& arm, Index count) override {
    thompson_.model.add_arms(arm, count, thompson_.random);
    thompson_.waiting.add_arms(count);
    for (Index added = arms().size() - count; added < arms().size(); ++added) {
      thompson_.wild.add_arm(model().screening(added));
    }
  }
  void remove_arm(Index arm) override {
    thompson_.model.remove_arm(checked_arm(arm));
    thompson_.waiting.remove_arm(arm);
    thompson_.wild.remove_arm(arm);
  }

  void learn(const Observations& batch) override {
    require_features();
    batch.check_each([&](const Observation& row) {
      checked_arm(row.arm);
      check_dense("context", row.context, row_width());
      if (!(row.weight >= 1 / kLargest && row.weight <= kLargest)) {
        fail("the weight must be positive and finite, not ", row.weight);
      }
      if (thompson_.wild.is_screened(row.arm)) check_dense("reward", row.reward, 1);
    });
    const WildRewards::Verdict verdict = thompson_.wild.judge(batch);
    const bool gains_slots = !has_slots() && !within(batch.slots, 0);
    // A model's parts learn in turn, and extreme values may overflow a late one. So keep a copy.
    // It also takes back the slots' features of a refused batch, and a long one that is cancelled.
    std::unique_ptr<Thompson<Model>> before;
    if (gains_slots || may_overflow(batch, verdict) || is_worth_a_copy(batch)) {
      before = std::make_unique<Thompson<Model>>(thompson_);
      Heartbeat::set_undoable(true);
    }
    waiting_before_ = thompson_.waiting;
    try {
      if (gains_slots) add_slot_features();
      learn_by(verdict, batch);
    } catch (...) {
      thompson_.waiting = waiting_before_;
      if (before) thompson_ = std::move(*before);
      Heartbeat::set_undoable(false);
      throw;
    }
    Heartbeat::set_undoable(false);
    Heartbeat::commit();
    for (const Index i : verdict.wild) notice_({{&batch.rewards[i], 1}}, {});
  }

  Index select(const Question& question) override {
    const Index entry = thompson_.select(candidates_of(question), round_);
    count_decision(question, entry);
    return entry;
  }

  std::vector<Index> rank(const Question& question) override {
    std::vector<Index> ranking = thompson_.rank(candidates_of(question), round_);
    count_decision(question, ranking[0]);
    return ranking;
  }

  std::pair<Index, double> decide(const Question& question, Values chances) override {
    const auto decision = decision_of(chances, thompson_.random);
    count_decision(question, decision.first);
    return decision;
  }

  void withdraw_decision() override { thompson_.waiting.withdraw_decision(); }
  double waiting_elsewhere() const override { return thompson_.waiting.elsewhere; }
  void set_waiting_elsewhere(double count) override { thompson_.waiting.elsewhere = count; }

  Values probabilities(const Question& question) const override {
    const Candidates candidates = candidates_of(question);
    if constexpr (Sketches<Model>) {
      if (candidates.sketch_seed) return shortlist_.probabilities(thompson_, candidates, round_);
    }
    return wins_.of(thompson_, candidates, round_);
  }

  // A user who sets `explore` asks for the chain's own draws.
  bool makes_shortlist(const Question& question) const override {
    const bool is_large = question.entries(question.rows) > kMostExact;
    return Sketches<Model> && options().shared && is_large && !options().explore;
  }

  Values expected_rewards(const Question& question) const override {
    model().describe(candidates_of(question), Detail::kDraws, round_.scores);
    std::vector<double>& rewards = round_.values;
    rewards.resize(round_.scores.size());
    for (Index i = 0; i < round_.scores.size(); ++i) rewards[i] = round_.scores[i].centre;
    to_rewards(model(), round_.scores, rewards);
    return rewards;
  }

  Values optimistic_worth(const Question& question, Index draws) const override {
    const Candidates candidates = candidates_of(question);
    Scores& scores = round_.scores;
    model().describe(candidates, Detail::kVariances, scores);
    round_.exploration.apply_default(arms(), candidates, thompson_.waiting, scores);
    draws = round_.exploration.has_waiting() ? draws : 1;
    std::vector<double>& worth = round_.values;
    worth.resize(candidates.size * draws);
    Random random(seed_of(candidates.arm(0)));
    for (Index i = 0; i < candidates.size; ++i) {
      const double sd = round_.exploration.wide_sd(i, options().temperature(candidates.arm(i)));
      const float* normals = random.normals(draws);
      for (Index k = 0; k < draws; ++k) worth[i * draws + k] = scores[i].centre + sd * normals[k];
    }
    to_worth(model(), question, scores, worth);
    return worth;
  }

  Values observations(const Question& question) const override {
    const Candidates candidates = checked(question);
    std::vector<double>& counts = round_.values;
    counts.resize(candidates.size);
    for (Index i = 0; i < candidates.size; ++i) counts[i] = arms().observations(candidates.arm(i));
    return counts;
  }

  std::vector<double> worth_draws(const Question& question, Index draws) const override {
    const Candidates candidates = whole(checked(question));
    Scores scores;
    model().describe(candidates, Detail::kPosterior, scores);
    const CachedDraws chains(model().chains(), candidates, scores, /*cooling=*/1);
    std::vector<double> worth;
    worth.reserve(draws * candidates.size);
    for (Index group = 0; group < candidates.groups(); ++group) {
      const Matrix found = chains.of_posterior(group, {kReportWork / candidates.groups(), draws});
      // An expensive chain gives fewer draws than were asked for, so they are repeated. Each repeat
      // is rotated, to pair it with other draws of the other groups.
      const Index rows = found.rows();
      for (const auto column : found.colwise()) {
        for (Index done = 0; done < draws; done += rows) {
          const Index first = done == 0 ? 0 : mix(group, done / rows) % rows;
          const Index count = std::min(rows, draws - done), head = std::min(count, rows - first);
          worth.insert(worth.end(), column.data() + first, column.data() + first + head);
          worth.insert(worth.end(), column.data(), column.data() + count - head);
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

  bool has_learned() const override {
    for (Index arm = 0; arm < arms().size(); ++arm) {
      if (arms().observations(arm) > 0) return true;
    }
    return false;
  }
  std::vector<double> first_medians() const override {
    if constexpr (requires { arms().first_medians(); }) return arms().first_medians();
    return {};
  }

  bool has_slots() const override { return options().slot_features > 0; }
  std::vector<std::string> slot_names() const override {
    return has_slots() ? slots::feature_names() : std::vector<std::string>();
  }
  std::vector<double> sparse_names() const override { return model().sparse_names(); }

  std::optional<std::vector<double>> free_forgotten() override {
    bool is_due = false;
    thompson_.model.for_each_part([&](auto& part) { is_due |= part.is_worth_freeing(); });
    if (!is_due) return std::nullopt;
    std::vector<double> kept;
    thompson_.model.for_each_part([&](auto& part) { part.free_forgotten(kept); });
    for (const KeptRow& row : thompson_.wild.set_aside()) {
      std::ranges::copy(row.ids, std::back_inserter(kept));
    }
    return kept;
  }

  std::vector<double> set_aside() const override {
    std::vector<double> rewards;
    for (const KeptRow& row : thompson_.wild.set_aside()) rewards.push_back(row.reward);
    return rewards;
  }

  void reseed(std::uint64_t seed) override {
    thompson_.random = Random(seed);
    thompson_.model.chains().decorrelate();
  }

  std::unique_ptr<Draws> draws(Index arm, std::optional<std::uint64_t> seed) const override {
    return model().draws(checked_arm(arm), seed);
  }

  Arrays save(bool with_rows) override { return Snapshot::save(*this, with_rows); }
  void restore(Arrays arrays) override { Snapshot::restore(*this, std::move(arrays)); }

  void serialize(const Snapshot& snapshot) {
    bool needs_slots = has_slots();
    snapshot.unless_zero("has_slots", needs_slots);
    if (needs_slots && !has_slots()) add_slot_features();
    thompson_.model.serialize(snapshot);
    snapshot("random", thompson_.random);
    snapshot("waiting", thompson_.waiting);
    snapshot("wild", thompson_.wild);
  }

 private:
  static constexpr double kReportWork = 2e9;  // multiply-adds: about a second

  const Model& model() const { return thompson_.model; }
  const auto& arms() const { return model().chains().arms; }
  const Options& options() const { return thompson_.options(); }

  // The number of dense features in a caller's row.
  Index row_width() const { return options().given_features() - options().slot_features; }

  void add_slot_features() { thompson_.model.add_slots(slots::kFeatures); }

  // A seed that changes with each decision and each update.
  std::uint64_t seed_of(Index arm) const {
    return mix(bits_of(thompson_.waiting.count()), bits_of(arms().observations(arm)));
  }

  void count_decision(const Question& question, Index entry) {
    if (!options().shared) return thompson_.waiting.add_decision(question.position(entry));
    const Candidates offer{question, question.entries(question.rows), /*shared=*/true};
    if (question.taken.empty()) thompson_.model.note_offer(offer);
    thompson_.waiting.add_decision(
        shared_bin({question.dense_context, offer.features(entry)}, offer.entries(entry)));
  }

  // The bin in which a shared policy's decision waits (waiting.hpp). It is hashed by what is the
  // same at its decision and at its update: not by words that the update first learns.
  static Index shared_bin(std::initializer_list<Values> features, Entries entries) {
    std::uint64_t hash = 0;
    for (const Values part : features) {
      for (const double value : part) hash = mix(hash, bits_of(value));
    }
    for (const std::int64_t id : entries.ids) {
      if (kind_of(id) == kLevel && !is_of_context(id)) hash += mix(id, 0);
    }
    return hash % Waiting::kSharedBins;
  }

  // Whether the values are beyond any real row's, even with nanoseconds as a feature.
  static bool is_extreme(const Observations& batch) {
    if (!within(batch.contexts, 1e20) || !within(batch.sparse.all.values, 1e20)) return true;
    double heaviest = 1;
    for (const double weight : batch.weights) heaviest = std::max(heaviest, weight);
    return !within(batch.rewards, 1e25 / heaviest);
  }

  // The earlier wild rows that the batch confirms count too.
  bool may_overflow(const Observations& batch, const WildRewards::Verdict& verdict) const {
    const auto is_extreme_row = [](const KeptRow& row) { return is_extreme(row.as_batch()); };
    const auto confirmed = std::span(thompson_.wild.set_aside()).subspan(verdict.still_wild);
    return is_extreme(batch) || std::ranges::any_of(confirmed, is_extreme_row);
  }

  // Whether a batch takes so long that a user may cancel it, and longer than a copy of the model.
  // A model's size grows with its rows at most, and a row is copied far faster than it is learned.
  bool is_worth_a_copy(const Observations& batch) const {
    constexpr double kRowWork = 100;   // in sparse entries
    constexpr double kLongWork = 2e6;  // about a tenth of a second
    constexpr double kLeastShare = 0.1;
    if (kRowWork * batch.size() + batch.sparse.all.values.size() < kLongWork) return false;
    double learned = 0;
    for (Index arm = 0; arm < arms().size(); ++arm) learned += arms().observations(arm);
    return batch.size() >= kLeastShare * learned;
  }

  // Learns a batch's ordinary rows, and then any earlier wild ones that it confirms.
  void learn_by(const WildRewards::Verdict& verdict, Observations batch) {
    thompson_.waiting.add_updates(batch, [&](const Observation& row) {
      return options().shared ? shared_bin({row.context}, row.entries) : row.arm;
    });
    std::vector<double> wide;
    if (has_slots()) {
      batch.contexts = slots::append_features(batch.contexts, batch.size(), batch.slots, wide);
    }
    teach(batch, verdict.wild);
    Heartbeat::commit();
    for (KeptRow& confirmed : thompson_.wild.accept(batch, verdict)) {
      // The policy may have gained the features of slots since, which come last and were 0.
      confirmed.context.resize(options().given_features());
      teach(confirmed.as_batch(), {});
    }
  }

  // Has the model learn a batch, without the rows that are `left_out`.
  void teach(Observations batch, std::span<const Index> left_out) {
    batch.lateness = thompson_.waiting.lateness();
    std::vector<double> weights;
    if (!left_out.empty()) {
      weights.assign(batch.weights.begin(), batch.weights.end());
      for (const Index i : left_out) weights[i] = 0;
      batch.weights = weights;
    }
    // The caller's order matters only if the half-life counts updates. Otherwise, rows are learned
    // in an order that depends only on their contents.
    std::vector<std::int64_t> order;
    if (batch.size() > 1 && !options().counts_updates()) order = content_order(batch);
    batch.order = order;
    thompson_.model.learn(batch);
  }

  void require_features() const {
    if (options().shared && !options().given_features() && !options().sparse)
      fail("a candidate needs at least one feature");
  }

  Index checked_arm(Index arm) const {
    if (arm < 0 || arm >= arms().size()) fail("there is no arm at position ", arm);
    return arm;
  }

  Candidates checked(const Question& question) const {
    require_features();
    const bool shared = options().shared;
    for (const Index position : question.eligible) {
      if (!shared) checked_arm(position);
      if (shared && (position < 0 || position >= question.rows))
        fail("there is no candidate at position ", position);
    }
    const Index size = question.entries(shared ? question.rows : arms().size());
    Heartbeat::report(100.0 * size);
    if (!question.values.empty()) check_dense("list of values", question.values, size);
    return {question, size, shared};
  }

  Candidates whole(const Candidates& asked) const {
    Heartbeat::report(asked.question.features.size());
    return model().candidates_for(whole_rows_.of(asked, options()), asked.size);
  }

  Candidates candidates_of(const Question& question) const {
    Candidates asked = checked(question);
    if (!makes_shortlist(question)) return whole(asked);
    asked.sketch_seed = mix(mix(seed_of(0), question.repetition), model().chains().of(0).seed);
    return asked;
  }

  Thompson<Model> thompson_;
  Callback notice_;  // tells the user of a reward that is set aside
  // Scratch space. An answer refers to it until the next call.
  Waiting waiting_before_;
  mutable WholeRows whole_rows_;
  mutable Round round_;
  mutable WinProbabilities wins_;
  mutable Shortlist shortlist_;
};

}  // namespace ulmc
