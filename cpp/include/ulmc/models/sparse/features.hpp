// The sparse features that have been seen, and the scaling that frees them of their units.
#pragma once

#include "ulmc/models/sparse/slots.hpp"
#include "ulmc/random/engine.hpp"
#include "ulmc/support/defaults.hpp"
#include "ulmc/support/snapshot.hpp"

namespace ulmc {

// One of a row's entries, or the product of a candidate's entry and its context's.
struct Name {
  std::int64_t id, context = -1;

  std::uint64_t key() const { return mix(id, context); }
  Name field() const { return {field_of(id), context < 0 ? -1 : field_of(context)}; }
  auto operator<=>(const Name&) const = default;
};

struct Term {
  std::int64_t id;
  double value;
  Index slot;  // -1 for a new feature
};

class SparseFeatures {
 public:
  Index size() const { return std::ssize(features_); }
  Index fields() const { return std::ssize(fields_); }
  Name name(Index slot) const { return features_[slot].name; }
  Index field(Index slot) const { return features_[slot].field; }
  Name field_name(Index field) const { return fields_[field].first; }
  Index find_field(Name name) const { return field_slots_.find(name.field().key()); }
  void prefetch(Name name) const {
    if (kind_of(name.id) != kNumber) slots_.prefetch(name.key());
  }

  // -1 for a new feature. Past the limit, a new one shares the slot of an old one.
  Index find(Name name) const {
    // A vector's numbers were added in the order in which they are looked up.
    const bool in_turn =
        kind_of(name.id) == kNumber && next_ < size() && features_[next_].name == name;
    const Index slot = in_turn ? next_ : slots_.find(name.key());
    next_ = slot + 1;
    return slot < 0 && size() == kMost ? static_cast<Index>(name.key() % kMost) : slot;
  }

  Index add(Name name) {
    const Index slot = find(name);
    return slot >= 0 ? slot : append(name);
  }

  [[gnu::noinline]] Index append(Name name) {
    features_.push_back({name, field_slots_.add(name.field().key())});
    fields_.resize(field_slots_.size(), {name});
    return slots_.add(name.key());
  }

  // Adds a feature with its scale, and its field's counts.
  Index add_from(const SparseFeatures& others, Index other) {
    const Index slot = add(others.name(other));
    const Index own_field = field(slot);
    features_[slot] = others.features_[other];
    features_[slot].field = own_field;
    fields_[own_field] = others.fields_[others.field(other)];
    return slot;
  }

  void observe(Entries row) {
    for_each_field(row, [&](Entries part, EntryKind kind) {
      if (kind == kLevel) return;
      for (const std::int64_t id : part.ids) prefetch({id});
      Index field = 0;
      for (Index k = 0; k < part.size(); ++k) {
        Feature& feature = features_[add({part.ids[k]})];
        field = feature.field;
        if (kind == kValue && part.values[k] == 0) continue;
        kind == kToken ? void(++feature.count) : feature.observe(part.values[k], kind == kNumber);
        ++fields_[field].entries;
      }
      ++fields_[field].rows;
    });
  }

  // Appends the row's terms, each about 1 in size unless its field has many.
  void scale(Entries row, std::vector<Term>& out) const {
    for_each_field(row, [&](Entries part, EntryKind kind) {
      const std::size_t first = out.size();
      out.resize(first + part.size());
      const std::span<Term> terms = std::span(out).subspan(first);
      for (Index k = 0; k < part.size(); ++k) {
        terms[k] = {part.ids[k], part.values[k], find({part.ids[k]})};
      }
      if (kind == kToken) scale_bag(terms);
      if (kind == kNumber || kind == kValue) scale_numbers(terms, kind);
    });
  }

  // A term is (x - first) * second, for the value x that was passed.
  std::pair<double, double> scaling(Index slot) const {
    const Feature& feature = features_[slot];
    if (feature.name.context >= 0 || feature.sizes == 0) return {0, 1};
    return {feature.centre, share_in(feature.field) * feature.sizes / feature.squares};
  }

  void serialize(const Snapshot& snapshot) {
    std::vector<double> flat;
    for (const auto& [name, field, count, centre, sizes, squares] : features_)
      flat.insert(flat.end(), {1.0 * name.id, 1.0 * name.context, count, centre, sizes, squares});
    snapshot("features", flat);
    snapshot.require(flat.size() % 6 == 0 && within(flat, 1e300), "features");
    for (std::size_t i = 0; snapshot.reading() && i < flat.size(); i += 6) {
      snapshot.require(within({&flat[i], 2}, 0x1p53), "features");
      Feature& feature = features_[add({std::int64_t(flat[i]), std::int64_t(flat[i + 1])})];
      feature = {feature.name, feature.field, flat[i + 2], flat[i + 3], flat[i + 4], flat[i + 5]};
    }
    for (Index i = 0; i < fields(); ++i) {
      snapshot.at("fields").at(i)("rows", fields_[i].rows);
      snapshot.at("fields").at(i)("entries", fields_[i].entries);
    }
  }

 private:
  static constexpr Index kMost = 1 << 22;
  static constexpr double kFarthest = 20;  // scales; a wild value counts as one this far out

  struct Feature {
    Name name;
    Index field;
    double count = 0, centre = 0, sizes = 0, squares = 0;  // the last two sum over deviations

    // squares / sizes is 1.25 sd for a normal column, and the gap for a rare second value.
    double standardise(double value) const {
      return sizes > 0 ? std::clamp((value - centre) * sizes / squares, -kFarthest, kFarthest) : 0;
    }

    void observe(double value, bool centred) {
      if (++count == 1 && centred) centre = value;
      double gap = value - centre;
      if (count > 8 && std::abs(gap) * sizes > kFarthest * squares) {
        gap = std::copysign(kFarthest * squares / sizes, gap);
      }
      if (centred) centre += gap / count;
      if (std::abs(gap) <= 1 / kLargest) return;
      sizes += std::abs(gap);
      squares += square(gap);
    }
  };

  struct Field {
    Name first;
    double rows = 0, entries = 0;
  };

  static double shared_among(double entries) {
    return std::sqrt(defaults::kFieldEntries / std::max(entries, defaults::kFieldEntries));
  }
  double share_in(Index field) const {
    return field < 0 ? 1
                     : shared_among(fields_[field].entries / std::max(fields_[field].rows, 1.0));
  }

  void scale_numbers(std::span<Term> terms, EntryKind kind) const {
    const double share = share_in(find_field({terms[0].id}));
    for (auto& [id, value, slot] : terms) {
      const double unknown = kind == kValue && value != 0;
      value = share * (slot >= 0 ? features_[slot].standardise(value) : unknown);
    }
  }

  // By tf-idf: a token counts for less the more rows have it, and a long text as much as a short.
  void scale_bag(std::span<Term> bag) const {
    const Index field = find_field({bag[0].id});
    const float rows = field < 0 ? 0 : fields_[field].rows;
    for (const Term& term : bag)
      __builtin_prefetch(features_.data() + std::max<Index>(term.slot, 0));
    double squares = 0;
    for (auto& [id, value, slot] : bag) {
      const float having = std::min<float>(rows + 1, slot < 0 ? 1 : 1 + features_[slot].count);
      const float rarity = 0.5f + std::log((rows + 1) / having);
      value = rarity * std::sqrt(value);
      squares += square(value);
    }
    const double factor = shared_among(bag.size()) * std::sqrt(bag.size() / squares);
    for (Term& term : bag) term.value *= factor;
  }

  static void for_each_field(Entries row, auto visit) {
    for (Index first = 0, end = 0; first < row.size(); first = end) {
      while (end < row.size() && field_of(row.ids[end]) == field_of(row.ids[first])) ++end;
      visit(row.part(first, end), kind_of(row.ids[first]));
    }
  }

  Slots slots_, field_slots_;
  std::vector<Feature> features_;
  std::vector<Field> fields_;
  mutable Index next_ = 0;
};

}  // namespace ulmc
