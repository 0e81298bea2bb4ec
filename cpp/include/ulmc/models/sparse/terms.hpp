// Turns a row's entries into the scaled terms of its η. A shared policy with a context is
// *crossed*: it also has the product of each candidate feature, dense or sparse, and each context
// feature.
#pragma once

#include "ulmc/models/options.hpp"
#include "ulmc/models/sparse/features.hpp"

namespace ulmc {

class Terms {
 public:
  // The dense row starts with the context's features.
  explicit Terms(const Settings& settings)
      : crossed_(Options(settings).crossed),
        context_width_(settings.number("context_features").value_or(0)) {
    add_dense(Options(settings).given_features());
  }

  bool crossed() const { return crossed_; }
  // Whether the id is a dense feature's. The dense part has its main effect, so only its products
  // are sparse.
  static bool is_dense(std::int64_t id) { return column_of(id) == 0; }

  // The ids of the candidate's dense features, if they have products.
  Positions candidate_ids() const { return Positions(dense_ids_).subspan(context_width_); }

  // Takes more of the dense features, from the start of a row.
  void add_dense(Index count) {
    for (Index j = std::ssize(dense_ids_), end = j + count; crossed_ && j < end; ++j) {
      const bool of_context = j < context_width_;
      dense_ids_.push_back(id_of(0, of_context, kNumber, of_context ? j : j - context_width_));
    }
  }

  // A row's entries are the context's, and then the candidate's.
  static Entries context_of(Entries row) {
    return row.part(0, std::ranges::partition_point(row.ids, &is_of_context) - row.ids.begin());
  }
  static Entries candidate_of(Entries row) { return row.part(context_of(row).size(), row.size()); }

  void observe(SparseFeatures& features, Values dense, Entries entries) const {
    if (crossed_) features.observe({dense_ids_, dense});
    features.observe(entries);
  }

  // Sets `candidate` to all the row's terms but those of a shared policy's context.
  void read(const SparseFeatures& features, Values dense, Entries entries, bool unscaled) {
    candidate.clear();
    append(features, Entries{dense_ids_, dense}.part(context_width_, std::ssize(dense_ids_)),
           unscaled, candidate);
    append(features, candidate_of(entries), unscaled, candidate);
  }

  // Sets `context` to the context's terms, and `product_factor` to the factor of every product.
  void read_context(const SparseFeatures& features, Values dense, Entries entries, bool unscaled) {
    context.clear();
    append(features, Entries{dense_ids_, dense}.part(0, context_width_), unscaled, context);
    append(features, context_of(entries), unscaled, context);
    const double count = std::clamp<double>(context.size(), 1, defaults::kFieldEntries);
    unscaled_ = unscaled;
    product_factor = unscaled ? 1 : std::sqrt(defaults::kProductVarianceRatio / count);
  }

  // Whether a product's two columns get no new products, and are left to the latent factors. That
  // is so while both have many levels, whose pairs seldom recur. A user's own prior has no factors.
  bool has_too_many(const SparseFeatures& features, Name product) const {
    if (unscaled_ || kind_of(product.id) != kLevel || kind_of(product.context) != kLevel)
      return false;
    const Index fewer =
        std::min(features.field_size({product.id}), features.field_size({product.context}));
    return fewer > defaults::kFewLevels &&
           features.field_size(product) >=
               defaults::kFirstPairs + defaults::kPairsPerRepeat * features.repeats(product);
  }

  // Calls `visit(name, feature, z)` for each sparse coefficient of the row that was read.
  void for_each(const SparseFeatures& features, auto visit) const {
    const auto add = [&](Name name, Index feature, double z) {
      const bool has_dense = (name.context < 0 && is_dense(name.id)) || features.is_grown(feature);
      if (z != 0 && !has_dense) visit(name, feature, z);
    };
    for (const auto [id, z, feature] : context) add({id}, feature, z);
    for (const auto [id, z, feature] : candidate) {
      add({id}, feature, z);
      for (const Term& other : context) {
        const Name product{id, other.id};
        const Index found = features.find(product);
        if (found < 0 && has_too_many(features, product)) continue;
        add(product, found, z * product_factor * other.value);
      }
    }
  }

  // Refuses values that are not finite, and more products than one call can afford.
  // `separate_context` counts the context's entries that are not in `entries`.
  void check(Entries entries, Index separate_context) const {
    check_sparse(entries);
    if (is_affordable(entries, separate_context)) return;
    fail("the context and the candidate have ", Index(products(entries, separate_context)),
         " products; the limit is ", Index(kMostProducts));
  }
  bool is_affordable(Entries entries, Index separate_context) const {
    return products(entries, separate_context) <= kMostProducts;
  }

  // Appends the entries' terms.
  static void append(const SparseFeatures& features, Entries entries, bool unscaled,
                     std::vector<Term>& out) {
    if (entries.size() == 0) return;
    out.resize(out.size() + entries.size());
    Term* added = &out[out.size() - entries.size()];
    features.find_terms(entries, added);
    if (!unscaled) features.scale(entries, added);
  }

  std::vector<Term> candidate, context;
  double product_factor = 1;

 private:
  static constexpr double kMostProducts = 1 << 20;

  double products(Entries entries, Index separate_context) const {
    const double context_count = context_width_ + separate_context + context_of(entries).size();
    const double all = std::ssize(dense_ids_) + separate_context + entries.size();
    return context_count * (all - context_count);
  }

  bool crossed_;
  bool unscaled_ = false;
  Index context_width_;
  std::vector<std::int64_t> dense_ids_;
};

}  // namespace ulmc
