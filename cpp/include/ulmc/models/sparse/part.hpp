// The part of a regression's η that comes from sparse entries: words, levels, wide vectors and
// products. It joins an index of features, the stored rows and the inference on them.
//
// The dense arms learn each row first, with the sparse sum as an offset, and at less weight while
// that sum is uncertain. The sparse coefficients then learn the residual.
#pragma once

#include "ulmc/models/glm/learner.hpp"
#include "ulmc/models/sparse/chain.hpp"
#include "ulmc/models/sparse/inference.hpp"
#include "ulmc/models/sparse/scores.hpp"
#include "ulmc/models/sparse/shared_scores.hpp"
#include "ulmc/models/sparse/tally.hpp"

namespace ulmc {

class SparsePart {
 public:
  static constexpr const char* kName = "sparse";

  struct Prediction : SparseInference::Prediction {
    bool has_terms = false;  // whether any row of its batch has
  };
  struct Lesson {
    bool has_terms = false;
    std::optional<Prediction> only_row = {};  // of a batch of one, so that it is read once
  };
  struct Update {
    double dense_fraction = 1;
    std::optional<SparseRow> row = {};
  };

  SparsePart(const Settings& settings, const GlmArms& dense)
      : inference_(dense), has_curves_(!settings.vector("curves").empty()), terms_(settings) {}

  bool is_empty() const { return seen_ == 0; }
  Index stored_rows() const { return rows_.size(); }
  const SparseFeatures& features() const { return features_; }
  bool has_unscaled() const {
    return std::ranges::any_of(weights().arms(), &SparseWeights::Arm::unscaled);
  }
  // Returns (centre, factor), such that an arm's term for a value x is (x - centre) × factor.
  std::pair<double, double> scaling(Name name, Index arm) const {
    const Index feature = features_.find(name);
    if (feature < 0 || weights().arms()[arm].unscaled) return {0, 1};
    return features_.scaling(feature);
  }

  void add_arms(const Settings& model, const GlmArms& dense) {
    const Normal given{model.number("sparse_mean").value_or(0),
                       square(model.number("sparse_sd").value_or(0))};
    while (std::ssize(weights().arms()) < dense.size()) weights().add_arm(given);
    inference_.copy_scales(dense);
  }

  void remove_arm(Index arm) {
    weights().remove_arm(arm);
    rows_.remove_arm(arm);
  }

  void add_slots(Index count) { terms_.add_dense(count); }
  void add_features(const Insertion& insert) {
    rows_.change_each([&](SparseRow& row) {
      insert(row.dense);
      return true;
    });
  }

  void describe(const Candidates& candidates, Detail detail, const GlmArms&, Scores& scores) const {
    const Question& question = candidates.question;
    if (!terms_.crossed() && question.sparse.all.size() == 0) return;
    terms_.check(question.context, /*separate_context=*/0);
    if (!candidates.shared) {
      terms_.check(question.sparse[0], /*separate_context=*/0);
      return scores_.add(features_, weights(), candidates, detail, terms_, scores);
    }
    // If all the entries would pass as one row, each row does.
    const bool is_sound = within(question.sparse.all.values, kLargest) &&
                          terms_.is_affordable(question.sparse.all, question.context.size());
    for (Index i = 0; i < candidates.size && !is_sound; ++i) {
      in_row(candidates.row(i),
             [&] { terms_.check(candidates.entries(i), question.context.size()); });
    }
    SharedScores(features_, weights(), terms_, candidates).add(detail, scores);
  }

  // Calls `visit(id, coefficient, centre, factor, largest)` for each dense feature of sketched
  // candidates, which `describe` leaves out. Given the context, its products add up to
  //
  //   coefficient × clamp((x - centre) × factor, ±largest)
  void fold_dense(const Candidates& candidates, auto visit) const {
    if (!terms_.crossed()) return;
    terms_.check(candidates.question.context, /*separate_context=*/0);
    SharedScores given_context(features_, weights(), terms_, candidates);
    for (const std::int64_t id : terms_.candidate_ids()) {
      const Index feature = features_.find({id});
      const auto [centre, factor] = scaling({id}, /*arm=*/0);
      const double largest = has_unscaled() ? INFINITY : features_.largest_term(feature);
      if (largest > 0) visit(id, given_context.coefficient(id, feature), centre, factor, largest);
    }
  }

  void check(const Observations& batch) const {
    if (!learns_by_row(batch)) return;
    batch.check_each(
        [&](const Observation& row) { terms_.check(row.entries, /*separate_context=*/0); });
  }

  // A curve may have to be written again for the first rows, so they are kept even without entries.
  bool learns_by_row(const Observations& batch) const {
    const bool is_kept = has_curves_ && batch.size() <= kLargestKept && seen_ < defaults::kHistory;
    return is_kept || terms_.crossed() || batch.sparse.all.size() > 0;
  }

  // All a batch's rows set the features' scales before any is predicted.
  void observe(const Observations& batch) {
    for (Index i = 0; learns_by_row(batch) && i < batch.size(); ++i) {
      const Observation row = batch[i];
      if (row.weight > 0) terms_.observe(features_, row.context, row.entries);
    }
    weights().grow_to(features_);
  }

  // Counts the features of a batch that is yet to be learned, and perhaps of the latest rows.
  Tally tally(const Observations& batch, bool with_stored) const {
    Tally tally;
    for (Index i = 0; i < batch.size() && !tally.is_full(); ++i) {
      const Observation row = batch[i];
      if (row.weight == 0) continue;
      read(row);
      Index entries = 0;
      const auto add = [&](Name name) {
        tally.add(name, 1);
        ++entries;
      };
      terms_.for_each(features_, [&](Name name, Index, double) { add(name); });
      // A number's term is 0 until it has varied.
      for (const auto* side : {&terms_.context, &terms_.candidate}) {
        for (const auto [id, z, feature] : *side) {
          if (z == 0 && !Terms::is_dense(id) && !features_.is_grown(feature)) add({id});
        }
      }
      tally.add_row(entries);
    }
    if (with_stored) tally_stored(tally);
    return tally;
  }

  Lesson begin(const Observations& batch, const GlmArms& dense, auto /*earlier*/) {
    if (!learns_by_row(batch)) return {};
    if (is_empty()) inference_.copy_scales(dense);
    Lesson lesson{.has_terms = true};
    if (batch.size() == 1) lesson.only_row = predict(lesson, batch[0]);
    return lesson;
  }

  Prediction predict(const Lesson& lesson, const Observation& row) {
    if (!lesson.has_terms) return {};
    if (lesson.only_row) return *lesson.only_row;
    read(row);
    return {inference_.predict(features_, terms_, row.arm), true};
  }

  Update prepare(const Prediction& prediction, const Observation& given, const GlmArms& dense) {
    if (!prediction.has_terms) return {};
    has_restarted_ = false;
    SparseRow row = inference_.prepare(prediction, given, features_, dense);
    return {row.dense_fraction, std::move(row)};
  }

  // Stores and visits the new row, and visits some old ones again.
  void learn(Update update, const GlmArms& dense) {
    if (!update.row) return;
    update.row->weight *= inference_.inflation;
    if (has_restarted_) {
      update.row->offset = 0;
      update.row->dense_fraction = 1;
    }
    const double rows_an_arm = dense.options.given_history.value_or(kAllRows);
    const double most_entries = dense.is_policy() ? kMostEntries : INFINITY;
    SparseRow& added = rows_.add(std::move(*update.row), rows_an_arm * dense.size(), most_entries);
    inference_.visit_new(added, dense);
    ++seen_;
    for (Index k = 0, spent = 0; k < kVisits && spent < kVisitedEntries; ++k) {
      SparseRow& old = rows_[mix(seen_, k) % rows_.size()];
      inference_.visit(old, dense);
      spent += old.size();
    }
  }

  void finish(const Lesson&, const GlmArms& dense) {
    if (!is_empty()) inference_.copy_scales(dense);
  }

  // Inflates the weights of later rows, until that is so large that everything is rescaled.
  void forget(Forgetting forgetting) {
    double& inflation = inference_.inflation;
    if (forgetting.half_lives != 0 && !is_empty()) {
      inflation *= std::exp2(std::min(forgetting.half_lives, 200.0));
    }
    if (inflation >= kMostInflation) {
      const double factor = 1 / std::exchange(inflation, 1);
      inference_.scale(factor);
      rows_.scale(factor);
    }
    if (!forgetting.restarted) return;
    has_restarted_ = true;
    rows_ = {};
    inference_.scale(0);
  }

  // Waiting for the features to double keeps the amortised cost constant for each new feature.
  bool is_worth_freeing() const {
    return features_.size() > 2 * features_kept_ + kFewestNewFeatures;
  }

  // Drops the rows that are forgotten, and then the features of which nothing is known.
  void free_forgotten(std::vector<double>& kept_ids) {
    rows_.drop_lighter_than(kForgotten * inference_.inflation);
    std::vector<bool> stays = weights().informed(features_, kForgotten);
    for (const SparseRow& row : rows_) {
      for (const SparseRow::Entry& entry : row.entries) stays[entry.feature] = true;
    }
    const SparseFeatures old = std::exchange(features_, {});
    std::vector<Index> numbers;
    for (Index feature = 0; feature < old.size(); ++feature) {
      numbers.push_back(stays[feature] ? features_.add_from(old, feature) : -1);
    }
    weights().renumber(numbers, old, features_);
    rows_.renumber(numbers, features_);
    features_kept_ = features_.size();
    for (Index feature = 0; feature < features_.size(); ++feature) {
      const Name name = features_.name(feature);
      kept_ids.insert(kept_ids.end(), {1.0 * name.id, 1.0 * name.context});
    }
  }

  // Two ids (see `Name`) and a 0 for each sparse coefficient, in their order in a draw.
  std::vector<double> names() const {
    std::vector<double> names;
    for (const Index feature : reported()) {
      const Name name = features_.name(feature);
      names.insert(names.end(), {1.0 * name.id, 1.0 * name.context, 0});
    }
    return names;
  }

  // Joint draws of the dense and sparse coefficients. `report_dense` rewrites the dense ones in the
  // user's coordinates.
  std::unique_ptr<Draws> draws(const GlmArms& dense, Index arm, std::uint64_t seed,
                               std::function<void(Vector&)> report_dense) const {
    const auto report = [this, arm, report_dense, features = reported()](
                            Vector& theta, Values sparse, std::vector<double>& out) {
      report_dense(theta);
      const Index first = std::ssize(out);
      out.insert(out.end(), theta.begin(), theta.end());
      for (const Index feature : features) {
        const auto [centre, factor] = scaling(features_.name(feature), arm);
        out.push_back(sparse[feature] * factor);
        // The intercept makes up for the centring.
        out[first] -= centre * out.back();
      }
    };
    JointPosterior joint(dense.posterior(arm), dense.frame().coordinates, features_, weights(),
                         rows_, arm);
    return std::make_unique<SparseChain>(std::move(joint), mix(seed, seen_), report);
  }

  void serialize(const Snapshot& snapshot, const GlmArms& dense) {
    snapshot.unless_zero("seen", seen_);
    if (is_empty()) return;
    snapshot("growth", inference_.inflation);
    snapshot.unless_zero("kept", features_kept_);
    features_.serialize(snapshot);
    weights().serialize(snapshot, features_);
    rows_.serialize(snapshot, features_, dense.size(), dense.features());
    inference_.copy_scales(dense);
  }

 private:
  friend class Handover;  // joint/handover.hpp

  static constexpr double kMostInflation = 1e20;
  static constexpr double kMostEntries = 1 << 21;  // stored, at 32 bytes each
  // An update visits at most so many old rows, and stops early after so many entries. With fewer,
  // words are learned more slowly.
  static constexpr Index kVisits = 3, kVisitedEntries = 300;
  // A row's weight after `defaults::kLifetime`, when the dense arms' rows also expire.
  static constexpr double kForgotten = 1e-3;
  static constexpr Index kFewestNewFeatures = 1000;  // new features that are worth a pass
  static constexpr Index kLargestKept = 100;  // a larger batch without entries is fitted at once

  // Counting by a feature's number first spares hashing its name for each row.
  void tally_stored(Tally& tally) const {
    std::vector<std::int32_t> times(features_.size());
    for (auto row = rows_.end(); row != rows_.begin() && !tally.is_full();) {
      for (const SparseRow::Entry& entry : (--row)->entries) ++times[entry.feature];
      tally.add_row(std::ssize(row->entries));
    }
    for (Index feature = 0; feature < features_.size(); ++feature) {
      if (times[feature] > 0) tally.add(features_.name(feature), times[feature]);
    }
  }

  void read(const Observation& row) const {
    const bool unscaled = weights().arms()[row.arm].unscaled;
    terms_.read(features_, row.context, row.entries, unscaled);
    terms_.read_context(features_, row.context, row.entries, unscaled);
  }

  SparseWeights& weights() { return inference_.weights; }
  const SparseWeights& weights() const { return inference_.weights; }

  // The features that a draw reports, sorted by name. The dense arms report dense main effects.
  std::vector<Index> reported() const {
    std::vector<Index> features;
    for (Index feature = 0; feature < features_.size(); ++feature) {
      const Name name = features_.name(feature);
      if (features_.is_grown(feature)) continue;
      if (name.context >= 0 || !Terms::is_dense(name.id)) features.push_back(feature);
    }
    std::ranges::sort(features, {}, [&](Index feature) { return features_.name(feature); });
    return features;
  }

  SparseFeatures features_;
  SparseRows rows_;
  SparseInference inference_;
  bool has_curves_;
  bool has_restarted_ = false;  // whether the dense arms have learned the latest row again, whole
  Index seen_ = 0;              // rows learned
  Index features_kept_ = 0;     // the features that `free_forgotten` last left
  // Scratch space, which holds nothing between calls.
  mutable Terms terms_;
  mutable SparseScores scores_;
};

}  // namespace ulmc
