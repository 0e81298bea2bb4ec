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
    weights_.arms.resize(dense.size(), {given, given.variance > 0});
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

  void observe_features(const Observations& batch) {
    for (Index i = 0; i < batch.size(); ++i) {
      const Observation row = batch[i];
      if (row.weight > 0) terms_.observe(weights_.features, row.context, row.entries);
    }
    weights_.follow_features();
  }

  // This part of a row's η.
  Normal predict(const Observation& row) const {
    Normal sum;
    for_each_term(row, [&](Name name, double z) {
      const Normal found = weights_.posterior(name, row.arm);
      sum.mean += z * found.mean;
      sum.variance += z * z * found.variance;
    });
    return sum;
  }

  // Gives a new row its entries, and says how the dense part should learn it.
  SparseRow open(const Observation& given, const GlmArms& dense) {
    if (is_empty()) follow_arms(dense);
    SparseRow row{.arm = given.arm,
                  .reward = given.reward[0],
                  .weight = given.weight,
                  .drift = given.offset,
                  .offset = given.offset,
                  .dense = {given.context.begin(), given.context.end()}};
    double variance = 0;
    for_each_term(given, [&](Name name, double z) {
      const int slot = weights_.add(name);
      const int field = weights_.features.field(slot);
      const Variances variances = weights_.variances(field);
      const Normal prior = weights_.prior(slot, variances, row.arm);
      const Normal found = weights_.posterior(prior, weights_.cell(slot, row.arm));
      if (weights_.arms[row.arm].is_learned()) {
        weights_.fields.add_derivatives(field, derivatives(z, variances, prior, found));
      }
      row.entries.push_back({slot, field, z});
      row.offset += z * found.mean;
      variance += z * z * found.variance;
    });
    row.entries.shrink_to_fit();
    Heartbeat::report(300.0 * row.size());
    follow_arm(row.arm, dense);
    const double weight = row.weight * growth_ / weights_.arms[row.arm].noise;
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
            weights_.arms[arm].raw ? std::pair(0.0, 1.0) : weights_.features.scaling(slot);
        out.push_back(sparse[slot] * factor);
        out[first] -= centre * out.back();
      }
    };
    JointPosterior joint(dense.posterior(arm), dense.frame().coordinates, weights_, rows_, arm);
    return std::make_unique<SparseChain>(std::move(joint), mix(seed, seen_), report);
  }

  void keep(const Snapshot& snapshot, const GlmArms& dense) {
    snapshot.unless_zero("seen", seen_);
    if (is_empty()) return;
    snapshot("growth", growth_);
    snapshot.unless_zero("kept", kept_);
    weights_.keep(snapshot);
    rows_.keep(snapshot, weights_, dense.options.features);
    follow_arms(dense);
  }

 private:
  static constexpr double kMostEntries = 1 << 21;  // stored, at 32 bytes each
  // Old rows visited in an update, and their entries. With fewer, words are learned more slowly.
  static constexpr Index kVisits = 3, kVisitedEntries = 300;
  // A row's weight after ten half-lives. The dense part lets go of its rows then too.
  static constexpr double kForgotten = 1e-3;
  static constexpr Index kFewestFreed = 1000;  // new features that are worth a pass

  // How an entry's part of η follows the logarithms of its field's variances. The `prior` is what
  // the other arms say, so its variance is the own one plus what they leave of the shared one.
  static Variances derivatives(double z, Variances field, Normal prior, Normal posterior) {
    const double unknown = z * posterior.variance / prior.variance;
    const double gain = (posterior.mean - prior.mean) / prior.variance;
    const double left = prior.variance - field.own;
    const double shared = field.shared > 0 ? left / field.shared * (prior.mean + left * gain) : 0;
    return {unknown * field.own * gain, unknown * shared};
  }

  void for_each_term(const Observation& row, auto visit) const {
    const bool raw = weights_.arms[row.arm].raw;
    terms_.read(weights_.features, row.context, row.entries, raw);
    terms_.read_context(weights_.features, row.context, row.entries, raw);
    const auto add = [&](Name name, double z) {
      if (z != 0 && (name.context >= 0 || !Terms::is_dense(name.id))) visit(name, z);
    };
    for (const auto [id, z] : terms_.context) add({id}, z);
    for (const auto [id, z] : terms_.own) {
      add({id}, z);
      for (const Term& other : terms_.context) add({id, other.id}, z * terms_.reach * other.value);
    }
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
    SparseWeights::Arm& arm = weights_.arms[position];
    // A site among many is nearly independent of the noise, so it follows the prior's scale.
    arm.divisor = growth_ * (arm.is_learned() ? square(weights_.unit) : 1);
    arm.noise = growth_ * dense[position].fit.data().noise;
  }

  SparseWeights weights_;
  SparseRows rows_;
  double growth_ = 1;
  Index seen_ = 0;
  Index kept_ = 0;  // the features that `free_forgotten` last left
  // Scratch space, which holds nothing between calls.
  mutable Terms terms_;
  mutable SparseScores scores_;
};

}  // namespace ulmc
