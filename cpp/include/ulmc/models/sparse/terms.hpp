// From a row's entries to the terms of its predictor. A shared policy that has a context also
// multiplies each of the candidate's features, the dense ones too, by each of the context's.
#pragma once

#include "ulmc/models/options.hpp"
#include "ulmc/models/sparse/features.hpp"

namespace ulmc {

class Terms {
 public:
  // The dense row starts with the context's features.
  explicit Terms(const Settings& settings)
      : crossed_(settings.number("context_features").has_value()),
        context_width_(settings.number("context_features").value_or(0)) {
    const Index features = Options(settings).given_features();
    for (Index j = 0; crossed_ && j < features; ++j) {
      const bool ours = j < context_width_;
      dense_ids_.push_back(id_of(0, ours, kNumber, ours ? j : j - context_width_));
    }
  }

  bool crossed() const { return crossed_; }
  // The dense block has these terms' own effects.
  static bool is_dense(std::int64_t id) { return column_of(id) == 0; }

  static Index context_entries(Entries entries) {
    return std::ranges::partition_point(entries.ids, &is_of_context) - entries.ids.begin();
  }

  void observe(SparseFeatures& features, Values dense, Entries entries) const {
    if (crossed_) features.observe({dense_ids_, dense});
    features.observe(entries);
  }

  // Sets `own` to the terms that are not the context's. `raw` leaves them unscaled.
  void read(const SparseFeatures& features, Values dense, Entries entries, bool raw) {
    own.clear();
    append(features, dense_entries(dense).part(context_width_, std::ssize(dense_ids_)), raw, own);
    append(features, entries.part(context_entries(entries), entries.size()), raw, own);
  }

  // Sets `context` to the context's terms, and `reach` to the factor of its products.
  void read_context(const SparseFeatures& features, Values dense, Entries entries, bool raw) {
    context.clear();
    append(features, dense_entries(dense).part(0, context_width_), raw, context);
    append(features, entries.part(0, context_entries(entries)), raw, context);
    const double count = std::clamp<double>(context.size(), 1, defaults::kFieldEntries);
    reach = raw ? 1 : std::sqrt(defaults::kProductShare / count);
  }

  // Refuses values that are not finite, and more products than one call can afford.
  void check(Entries entries, Index more_context) const {
    check_sparse(entries);
    const double ours = context_width_ + more_context + context_entries(entries);
    const double products = ours * (std::ssize(dense_ids_) + more_context + entries.size() - ours);
    if (products > kMostProducts)
      fail("the context and the candidate have ", Index(products), " products; the limit is ",
           Index(kMostProducts));
  }

  std::vector<Term> own, context;
  double reach = 1;

 private:
  static constexpr double kMostProducts = 1 << 20;

  Entries dense_entries(Values dense) const { return {dense_ids_, dense.first(dense_ids_.size())}; }

  static void append(const SparseFeatures& features, Entries entries, bool raw,
                     std::vector<Term>& out) {
    for (const std::int64_t id : entries.ids) features.prefetch({id});
    if (!raw) return features.scale(entries, out);
    for (Index k = 0; k < entries.size(); ++k) {
      out.push_back({entries.ids[k], entries.values[k], features.find({entries.ids[k]})});
    }
  }

  bool crossed_;
  Index context_width_;
  std::vector<std::int64_t> dense_ids_;
};

}  // namespace ulmc
