// The sparse features that have been seen, and the scaling that makes them independent of units.
//
// Features and fields are numbered from 0. A field is a group of features: a column, or the
// products of a context's column and a candidate's. interface/entries.hpp defines ids and kinds.
#pragma once

#include "ulmc/models/sparse/id_index.hpp"
#include "ulmc/random/engine.hpp"
#include "ulmc/support/defaults.hpp"
#include "ulmc/support/snapshot.hpp"

namespace ulmc {

struct Term {
  Term() {}  // It is left unset, so that a vector of them grows at no cost.
  Term(std::int64_t id, double value, Index feature) : id(id), value(value), feature(feature) {}

  std::int64_t id;
  double value;
  Index feature;  // -1 if it is new
};

class SparseFeatures {
 public:
  Index size() const { return std::ssize(records_); }
  Index fields() const { return std::ssize(fields_); }
  Name name(Index feature) const { return records_[feature].name; }
  Index field(Index feature) const { return records_[feature].field; }
  // Whether the dense arms have taken the feature's coefficient over (joint/growth.hpp).
  bool is_grown(Index feature) const { return feature >= 0 && records_[feature].is_grown; }
  void set_grown(Index feature) { records_[feature].is_grown = true; }
  bool is_seen_once(Index feature) const { return feature >= 0 && records_[feature].count == 1; }
  double centre(std::int64_t id) const { return find({id}) < 0 ? 0 : records_[find({id})].centre; }
  // The number of features in a name's field.
  Index field_size(Name name) const {
    const Index field = find_field(name);
    return field < 0 ? 0 : fields_[field].size;
  }
  // How often a row has had a product in a name's field that was not new.
  double repeats(Name name) const {
    const Index field = find_field(name);
    return field < 0 ? 0 : fields_[field].repeats;
  }
  void count_repeat(Index field) { ++fields_[field].repeats; }
  // The latest feature in a name's field, or -1. A product always comes after its two features.
  Index latest_in_field(Name name) const {
    const Index field = find_field(name);
    return field < 0 ? -1 : fields_[field].latest;
  }
  // The entries that a row has in the field, but no more than the damping leaves it.
  double entries_per_row(Index field) const {
    return std::clamp(fields_[field].entries / std::max(fields_[field].rows, 1.0), 1.0,
                      defaults::kFieldEntries);
  }
  Name field_name(Index field) const { return fields_[field].first; }
  Index find_field(Name name) const { return field_keys_.find(name.field().key()); }
  void prefetch(Name name) const {
    if (kind_of(name.id) != kNumber) keys_.prefetch(name);
  }

  // The feature's number, or -1 if it is new. Once the index is full, new ones are hashed to old.
  Index find(Name name) const { return previous_ = find_after(previous_, name); }

  // The same, given the feature that was found before it. A vector's numbers are looked up in the
  // order in which they were added, so the next feature is tried first.
  [[gnu::always_inline]] Index find_after(Index previous, Name name) const {
    const Index next = previous + 1;
    if (kind_of(name.id) == kNumber && next < size() && records_[next].name == name) return next;
    const Index feature = keys_.find(name);
    return feature < 0 && size() == kMostFeatures ? static_cast<Index>(name.key() % kMostFeatures)
                                                  : feature;
  }

  Index add(Name name) {
    const Index feature = find(name);
    return feature >= 0 ? feature : append(name);
  }

  [[gnu::noinline]] Index append(Name name) {
    records_.push_back({name, field_keys_.add(name.field().key())});
    fields_.resize(field_keys_.size(), {name});
    ++fields_[records_.back().field].size;
    fields_[records_.back().field].latest = size() - 1;
    return keys_.add(name);
  }

  // Copies a feature from another table, with its statistics and those of its field.
  Index add_from(const SparseFeatures& others, Index other) {
    const Index feature = add(others.name(other));
    const Index new_field = field(feature);
    records_[feature] = others.records_[other];
    records_[feature].field = new_field;
    fields_[new_field].rows = others.fields_[others.field(other)].rows;
    fields_[new_field].entries = others.fields_[others.field(other)].entries;
    fields_[new_field].repeats = others.fields_[others.field(other)].repeats;
    return feature;
  }

  // Updates the statistics by which a row's features are scaled. Levels need none.
  void observe(Entries row) {
    for_each_field(row, [&](Entries part, EntryKind kind) {
      if (kind == kLevel) return;
      if (kind != kNumber) {
        for (const std::int64_t id : part.ids) prefetch({id});
      }
      Index feature = -1, entries = 0;
      for (Index k = 0; k < part.size(); ++k) {
        feature = find_after(feature, {part.ids[k]});
        if (feature < 0) feature = append({part.ids[k]});
        if (kind == kValue && part.values[k] == 0) continue;
        if (kind == kToken) {
          ++records_[feature].count;
        } else {
          records_[feature].observe(part.values[k], /*centred=*/kind == kNumber);
        }
        ++entries;
      }
      const Index field = records_[feature].field;
      fields_[field].entries += entries;
      ++fields_[field].rows;
    });
  }

  // Writes the row's terms, with their values as they are.
  void find_terms(Entries row, Term* terms) const {
    for (const std::int64_t id : row.ids) prefetch({id});
    Index feature = -1;
    for (Index k = 0; k < row.size(); ++k) {
      feature = find_after(feature, {row.ids[k]});
      terms[k] = {row.ids[k], row.values[k], feature};
    }
  }

  // Scales those terms. Each then has a magnitude of about 1, or less in a field of many entries.
  void scale(Entries row, Term* all) const {
    for_each_field(row, [&](Entries part, EntryKind kind) {
      const std::span<Term> terms(std::exchange(all, all + part.size()), part.size());
      if (kind == kToken) scale_bag(terms);
      if (kind == kNumber || kind == kValue) scale_numbers(terms, kind);
    });
  }

  // Returns (centre, factor), such that the term for a value x is (x - centre) × factor.
  std::pair<double, double> scaling(Index feature) const {
    const Record& record = records_[feature];
    if (record.name.context >= 0 || record.absolutes == 0) return {0, 1};
    return {record.centre, damping_of(record.field) * record.absolutes / record.squares};
  }

  // The size at which a number's term is clipped. It is 0 until the number has varied.
  double largest_term(Index feature) const {
    if (feature < 0 || records_[feature].absolutes == 0) return 0;
    return kFarthest * damping_of(records_[feature].field);
  }

  void serialize(const Snapshot& snapshot) {
    // A feature is saved as six numbers. A double holds its two ids exactly, up to 2^53.
    std::vector<double> flat;
    for (const auto& [name, field, count, centre, absolutes, squares, is_grown] : records_)
      flat.insert(flat.end(),
                  {1.0 * name.id, 1.0 * name.context, count, centre, absolutes, squares});
    snapshot("features", flat);
    snapshot.require(flat.size() % 6 == 0 && within(flat, 1e300), "features");
    for (std::size_t i = 0; snapshot.reading() && i < flat.size(); i += 6) {
      snapshot.require(within({&flat[i], 2}, 0x1p53), "features");
      Record& record = records_[add({std::int64_t(flat[i]), std::int64_t(flat[i + 1])})];
      record = {record.name, record.field, flat[i + 2], flat[i + 3], flat[i + 4], flat[i + 5]};
    }
    for (Index i = 0; i < fields(); ++i) {
      snapshot.at("fields").at(i)("rows", fields_[i].rows);
      snapshot.at("fields").at(i)("entries", fields_[i].entries);
      snapshot.at("fields").at(i).unless_zero("repeats", fields_[i].repeats);
    }
  }

 private:
  static constexpr Index kMostFeatures = 1 << 22;
  static constexpr double kFarthest = 20;  // values are clipped at this many scales from the centre

  struct Record {
    Name name;
    Index field;
    double count = 0, centre = 0;
    double absolutes = 0, squares = 0;  // the sums of |deviation| and of deviation²
    bool is_grown = false;

    // The scale is squares / absolutes. That is 1.25 sd for a normal column, and the distance
    // between the two values of a column whose second value is rare.
    double standardise(double value) const {
      return absolutes > 0
                 ? std::clamp((value - centre) * absolutes / squares, -kFarthest, kFarthest)
                 : 0;
    }

    void observe(double value, bool centred) {
      if (++count == 1 && centred) centre = value;
      double deviation = value - centre;
      // Once a few values have set the scale, clip outliers.
      if (count > 8 && std::abs(deviation) * absolutes > kFarthest * squares) {
        deviation = std::copysign(kFarthest * squares / absolutes, deviation);
      }
      if (centred) centre += deviation / count;
      if (std::abs(deviation) <= 1 / kLargest) return;
      absolutes += std::abs(deviation);
      squares += square(deviation);
    }
  };

  struct Field {
    Name first;  // its first feature
    double rows = 0, entries = 0, repeats = 0;
    Index size = 0, latest = -1;  // the number of its features, and the latest one
  };

  // The factor that keeps a field of many entries from outweighing `kFieldEntries` single features.
  static double damping(double entries) {
    return std::sqrt(defaults::kFieldEntries / std::max(entries, defaults::kFieldEntries));
  }
  double damping_of(Index field) const {
    return field < 0 ? 1 : damping(fields_[field].entries / std::max(fields_[field].rows, 1.0));
  }

  void scale_numbers(std::span<Term> terms, EntryKind kind) const {
    const double field_damping = damping_of(find_field({terms[0].id}));
    for (auto& [id, value, feature] : terms) {
      const double value_if_new = kind == kValue && value != 0;
      value = field_damping * (feature >= 0 ? records_[feature].standardise(value) : value_if_new);
    }
  }

  // Scales a bag of tokens by √count × inverse document frequency, and then normalises the terms to
  // a mean square of 1, before damping.
  void scale_bag(std::span<Term> bag) const {
    const Index field = find_field({bag[0].id});
    const float rows = field < 0 ? 0 : fields_[field].rows;
    for (const Term& term : bag)
      __builtin_prefetch(records_.data() + std::max<Index>(term.feature, 0));
    double squares = 0;
    for (auto& [id, value, feature] : bag) {
      const float rows_with_token =
          std::min<float>(rows + 1, feature < 0 ? 1 : 1 + records_[feature].count);
      const float idf = 0.5f + std::log((rows + 1) / rows_with_token);
      value = idf * std::sqrt(value);
      squares += square(value);
    }
    const double factor = damping(bag.size()) * std::sqrt(bag.size() / squares);
    for (Term& term : bag) term.value *= factor;
  }

  static void for_each_field(Entries row, auto visit) {
    for (Index first = 0, end = 0; first < row.size(); first = end) {
      const auto is_in_field = [&](std::int64_t id) {
        return field_of(id) == field_of(row.ids[first]);
      };
      end = first + 1;
      if (end < row.size() && is_in_field(row.ids[end])) {
        end = std::ranges::partition_point(row.ids.subspan(end), is_in_field) - row.ids.begin();
      }
      visit(row.part(first, end), kind_of(row.ids[first]));
    }
  }

  IdIndex keys_;
  KeyIndex field_keys_;
  std::vector<Record> records_;
  std::vector<Field> fields_;
  mutable Index previous_ = -1;  // the last feature that `find` found
};

}  // namespace ulmc
