// The part of a regression's η that comes from sparse entries: words, levels, wide vectors and
// products.
//
// The dense part learns each row first, with this part as an offset, and at less weight while that
// is uncertain. The sparse coefficients then learn what is left.
#pragma once

#include "ulmc/models/glm/arms.hpp"
#include "ulmc/models/sparse/chain.hpp"
#include "ulmc/models/sparse/scores.hpp"

namespace ulmc {

class SparsePart {
 public:
  explicit SparsePart(const Settings& settings)
      : weights_(!settings.number("shared").value_or(false) &&
                 settings.number("is_policy").value_or(true)),
        terms_(settings) {}

  bool is_empty() const { return seen_ == 0; }
  bool has_terms(const Observations& batch) const {
    return terms_.crossed() || batch.sparse.all.size() > 0;
  }

  void add_arms(const Settings& model, const GlmArms& dense) {
    const Normal given{model.number("sparse_mean").value_or(0),
                       square(model.number("sparse_sd").value_or(0))};
    while (std::ssize(weights_.arms()) < dense.size()) weights_.add_arm(given);
    follow_arms(dense);
  }

  void remove_arm(Index arm) {
    weights_.remove_arm(arm);
    rows_.remove_arm(arm);
  }

  void describe(const Candidates& candidates, Detail detail, Scores& scores) const {
    const Question& question = candidates.question;
    if (!terms_.crossed() && question.sparse.all.size() == 0) return;
    terms_.check(question.context, 0);
    for (Index i = 0; i < question.rows; ++i) {
      in_row(candidates.shared ? i : -1,
             [&] { terms_.check(question.sparse[i], question.context.size()); });
    }
    if (candidates.shared) {
      scores_.add_for_rows(weights_, candidates, detail, terms_, scores);
    } else {
      scores_.add_for_arms(weights_, candidates, detail, terms_, scores);
    }
  }

  void check(const Observations& batch) const {
    if (!has_terms(batch)) return;
    batch.check_each([&](const Observation& row) { terms_.check(row.entries, 0); });
  }

  void observe_features(const Observations& batch, const GlmArms& dense) {
    if (is_empty()) follow_arms(dense);
    for (Index i = 0; i < batch.size(); ++i) {
      const Observation row = batch[i];
      if (row.weight > 0) terms_.observe(weights_.features, row.context, row.entries);
    }
    weights_.follow_features();
  }

  // Returns this part of a row's η, and makes it the row in hand.
  Normal read(const Observation& row) {
    const bool raw = weights_.arms()[row.arm].raw;
    terms_.read(weights_.features, row.context, row.entries, raw);
    terms_.read_context(weights_.features, row.context, row.entries, raw);
    in_hand_.clear();
    const auto add = [&](Name name, Index slot, double z) {
      if (z == 0 || (name.context < 0 && Terms::is_dense(name.id))) return;
      weights_.prefetch(slot);
      in_hand_.push_back({name, slot, z});
    };
    for (const auto [id, z, slot] : terms_.context) add({id}, slot, z);
    for (const auto [id, z, slot] : terms_.own) {
      add({id}, slot, z);
      for (const Term& other : terms_.context) {
        const Name product{id, other.id};
        add(product, weights_.features.find(product), z * terms_.reach * other.value);
      }
    }
    for (ReadTerm& term : in_hand_) {
      term.variances = weights_.variances(term.name, term.slot);
      term.others = weights_.others(term.slot, term.variances, row.arm);
      term.cell = weights_.cell(term.slot, row.arm);
    }
    Normal eta;
    for (ReadTerm& term : in_hand_) {
      term.prior = weights_.prior(term.others, term.variances, row.arm);
      term.posterior = weights_.posterior(term.prior, term.cell, row.arm);
      eta.mean += term.z * term.posterior.mean;
      eta.variance += square(term.z) * term.posterior.variance;
    }
    eta_in_hand_ = eta;
    return eta;
  }

  // Gives the row in hand its entries, and says how the dense part should learn it.
  SparseRow open(const Observation& given, const GlmArms& dense) {
    SparseRow row{.arm = given.arm,
                  .reward = given.reward[0],
                  .weight = given.weight,
                  .drift = given.offset,
                  .offset = given.offset + eta_in_hand_.mean,
                  .dense = {given.context.begin(), given.context.end()}};
    const double variance = eta_in_hand_.variance;
    const bool is_learned = weights_.arms()[row.arm].is_learned();
    row.entries.reserve(in_hand_.size());
    for (const ReadTerm& term : in_hand_) {
      const int slot = term.slot >= 0 ? term.slot : weights_.add(term.name);
      const int field = weights_.features.field(slot);
      if (is_learned) weights_.fields.add_derivatives(field, derivatives(term));
      row.entries.push_back({slot, field, term.z});
    }
    Heartbeat::report(300.0 * row.size());
    follow_arm(row.arm, dense);
    const double weight = row.weight * growth_ / weights_.arms()[row.arm].noise;
    const double eta = dense_part(row, dense) + row.offset;
    weights_.fields.step(weight * dense.likelihood().slope_at(eta, row.reward),
                         weight * dense.likelihood().curvature_at(eta, row.reward));
    const Site site = new_site(dense.likelihood(), eta, variance, row.reward, weight);
    row.share = std::max(1 / (1 + weight * site.curvature * variance), 1e-100);
    return row;
  }

  // Learns a row that `open` made, and visits some old ones again.
  void learn(SparseRow row, const GlmArms& dense) {
    row.weight *= growth_;
    const auto visit = [&](SparseRow& each) {
      follow_arm(each.arm, dense);
      each.visit(weights_, dense.likelihood(), dense_part(each, dense) + each.drift);
      return each.size();
    };
    visit(rows_.add(std::move(row), 1.0 * dense.options.max_history * dense.size(),
                    dense.is_policy() ? kMostEntries : INFINITY));
    ++seen_;
    for (Index k = 0, spent = 0; k < kVisits && spent < kVisitedEntries; ++k) {
      spent += visit(rows_[mix(seen_, k) % rows_.size()]);
    }
  }

  // Takes over the dense part's unit and noise.
  void follow(const GlmArms& dense) {
    if (!is_empty()) follow_arms(dense);
  }

  // New rows grow heavier, which spares a pass over the old ones.
  void forget(double half_lives) {
    if (half_lives == 0 || is_empty()) return;
    growth_ *= std::exp2(std::min(half_lives, 200.0));
    if (growth_ < 1e20) return;
    const double factor = 1 / std::exchange(growth_, 1);
    weights_.scale(factor);
    rows_.scale(factor);
  }

  // Waiting until then keeps the cost of `free_forgotten` constant for each new feature.
  bool has_doubled() const { return weights_.features.size() > 2 * kept_ + kFewestFreed; }

  // Drops the rows that are forgotten, and then the features of which nothing is known.
  void free_forgotten() {
    rows_.drop_lighter_than(kForgotten * growth_);
    std::vector<bool> stays = weights_.are_known(kForgotten);
    for (const SparseRow& row : rows_) {
      for (const SparseRow::Entry& entry : row.entries) stays[entry.slot] = true;
    }
    const std::vector<Index> slots = weights_.keep_only(stays);
    rows_.renumber(slots, weights_.features);
    kept_ = weights_.features.size();
  }

  void clear() {
    rows_ = {};
    weights_.scale(0);
  }

  // In the order of a draw's coefficients, after the dense ones.
  std::vector<double> names() const {
    std::vector<double> names;
    for (const Index slot : reported()) {
      const Name name = weights_.features.name(slot);
      names.insert(names.end(), {1.0 * name.id, 1.0 * name.context});
    }
    return names;
  }

  // `report_dense` rewrites the dense coefficients as the user knows them.
  std::unique_ptr<Draws> draws(const GlmArms& dense, Index arm, std::uint64_t seed,
                               std::function<void(Vector&)> report_dense) const {
    const auto report = [this, arm, report_dense, slots = reported()](Vector& theta, Values sparse,
                                                                      std::vector<double>& out) {
      report_dense(theta);
      const Index first = std::ssize(out);
      out.insert(out.end(), theta.begin(), theta.end());
      for (const Index slot : slots) {
        const auto [centre, factor] =
            weights_.arms()[arm].raw ? std::pair(0.0, 1.0) : weights_.features.scaling(slot);
        out.push_back(sparse[slot] * factor);
        out[first] -= centre * out.back();
      }
    };
    JointPosterior joint(dense.posterior(arm), dense.frame().coordinates, weights_, rows_, arm);
    return std::make_unique<SparseChain>(std::move(joint), mix(seed, seen_), report);
  }

  void serialize(const Snapshot& snapshot, const GlmArms& dense) {
    snapshot.unless_zero("seen", seen_);
    if (is_empty()) return;
    snapshot("growth", growth_);
    snapshot.unless_zero("kept", kept_);
    weights_.serialize(snapshot);
    rows_.serialize(snapshot, weights_, dense.options.features);
    follow_arms(dense);
  }

 private:
  static constexpr double kMostEntries = 1 << 21;  // stored, at 32 bytes each
  // Old rows visited in an update, and their entries. With fewer, words are learned more slowly.
  static constexpr Index kVisits = 3, kVisitedEntries = 300;
  // A row's weight after ten half-lives. The dense part lets go of its rows then too.
  static constexpr double kForgotten = 1e-3;
  static constexpr Index kFewestFreed = 1000;  // new features that are worth a pass

  struct ReadTerm {
    Name name;
    Index slot;
    double z;
    Variances variances = {};  // of its field
    Cell others = {}, cell = {};
    Normal prior = {}, posterior = {};
  };

  // How an entry's part of η follows the logarithms of its field's variances. The `prior` is what
  // the other arms say, so its variance is the own one plus what they leave of the shared one.
  static Variances derivatives(const ReadTerm& term) {
    const auto& [name, slot, z, field, others, cell, prior, posterior] = term;
    const double precision = 1 / prior.variance;
    const double unknown = z * posterior.variance * precision;
    const double gain = (posterior.mean - prior.mean) * precision;
    const double left = prior.variance - field.own;
    const double shared = field.shared > 0 ? left / field.shared * (prior.mean + left * gain) : 0;
    return {unknown * field.own * gain, unknown * shared};
  }

  std::vector<Index> reported() const {
    std::vector<Index> slots;
    for (Index slot = 0; slot < weights_.features.size(); ++slot) {
      const Name name = weights_.features.name(slot);
      if (name.context >= 0 || !Terms::is_dense(name.id)) slots.push_back(slot);
    }
    std::ranges::sort(slots, {}, [&](Index slot) { return weights_.features.name(slot); });
    return slots;
  }

  static double dense_part(const SparseRow& row, const GlmArms& dense) {
    double score;
    dense.score(row.arm, {{row.dense, 1, {}}, 1, false}, dense[row.arm].fit.gaussian().centre,
                &score);
    return dense.frame().coordinates.reward_origin() + score;
  }

  void follow_arms(const GlmArms& dense) {
    for (Index arm = 0; arm < dense.size(); ++arm) follow_arm(arm, dense);
  }

  void follow_arm(Index position, const GlmArms& dense) {
    weights_.unit = dense.frame().unit;
    // A site among many is nearly independent of the noise, so it follows the prior's scale.
    const double scale = weights_.arms()[position].is_learned() ? square(weights_.unit) : 1;
    weights_.set_scales(position, growth_ * scale, growth_ * dense[position].fit.data().noise);
  }

  SparseWeights weights_;
  SparseRows rows_;
  double growth_ = 1;
  Index seen_ = 0;
  Index kept_ = 0;  // the features that `free_forgotten` last left
  // The row that `read` was last given.
  std::vector<ReadTerm> in_hand_;
  Normal eta_in_hand_;
  // Scratch space, which holds nothing between calls.
  mutable Terms terms_;
  mutable SparseScores scores_;
};

}  // namespace ulmc
