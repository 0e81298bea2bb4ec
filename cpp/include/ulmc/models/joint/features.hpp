// The dense features that a regression has grown, and the writing of rows that have them.
//
// A grown entry is a level or a number that came as a sparse entry. A derived feature is a function
// of a shared policy's dense row:
//
//   shape_k(t) × t′        t = (x - centre) / scale
//
// Here t is for one of the candidate's features, and t′ is for one of the context's or is 1. The
// first shape is t itself. The others make a smooth curve over -1 ≤ t ≤ 1, and are flat outside:
//
//   shape_k(t) = cos((k + 1) π (t + 1) / 2) / k        k = 1, 2, ...
#pragma once

#include <numbers>

#include "ulmc/models/scoring/scores.hpp"
#include "ulmc/models/sparse/terms.hpp"

namespace ulmc {

class GrownFeatures {
 public:
  static constexpr Index kShapes = 1 + defaults::kCosines;
  static constexpr Index kNone = -1;
  static constexpr double kFarthest = 20;  // t is clipped here

  // A dense feature, with the centre and the scale that give its t. A grown entry is its value less
  // its centre, and leaves its scale to the frame.
  struct Axis {
    std::int64_t id;
    double centre = 0, scale = 1;
  };

  struct Derived {
    Block block() const { return shape == 0 ? kProducts : context < 0 ? kCurves : kCrossedCurves; }
    bool operator==(const Derived&) const = default;

    Index axis, shape, context;  // the context's axis, or kNone
  };

  explicit GrownFeatures(const Settings& settings)
      : head_(Options(settings).given_features()),
        tail_(Options(settings).network_features),
        context_width_(settings.number("context_features").value_or(0)),
        keeps_entries_(Options(settings).crossed) {}

  Index size() const { return std::ssize(entries_) + std::ssize(derived_); }
  const std::vector<Axis>& entries() const { return entries_; }
  const std::vector<Derived>& derived() const { return derived_; }

  // A feature's position in a dense row, or kNone if it is sparse.
  Index position(std::int64_t id) const {
    if (Terms::is_dense(id)) return index_of(id) + (is_of_context(id) ? 0 : context_width_);
    const Index number = numbers_.find({id});
    return number < 0 ? kNone : head_ + number;
  }
  // An entry's position and value in a dense row. The position is kNone if it has not grown.
  std::pair<Index, double> dense_entry(std::int64_t id, double value) const {
    const Index number = kind_of(id) == kToken ? kNone : numbers_.find({id});
    if (number < 0) return {kNone, 0};
    return {head_ + number, value - entries_[number].centre};
  }
  double centre_of(std::int64_t id) const {
    return Terms::is_dense(id) ? 0 : entries_[position(id) - head_].centre;
  }
  bool has(const Derived& feature) const { return std::ranges::count(derived_, feature) > 0; }
  Index first_derived() const { return head_ + std::ssize(entries_); }
  Name name_of(const Derived& feature) const {
    return {axes[feature.axis].id, feature.context < 0 ? -1 : axes[feature.context].id};
  }

  // Two ids and a shape for each feature, in their order in a dense row.
  std::vector<double> names() const {
    std::vector<double> names;
    for (const Axis& entry : entries_) names.insert(names.end(), {1.0 * entry.id, -1, 0});
    for (const Derived& feature : derived_) {
      const Name name = name_of(feature);
      names.insert(names.end(), {1.0 * name.id, 1.0 * name.context, 1.0 * feature.shape});
    }
    return names;
  }

  void add_slots(Index count) { head_ += count; }
  void add(Axis entry) {
    numbers_.add({entry.id});
    entries_.push_back(entry);
  }
  void add(Derived feature) {
    derived_.insert(std::ranges::upper_bound(derived_, feature.block(), {}, &Derived::block),
                    feature);
  }
  // How many features each block has from here.
  Blocks blocks() const {
    Blocks blocks;
    blocks.sizes[kGrown] = std::ssize(entries_);
    for (const Derived& feature : derived_) ++blocks.sizes[feature.block()];
    return blocks;
  }

  // Each result refers to scratch space, and is valid until the next call.
  Candidates expand(Candidates candidates) const {
    if (size() == 0 || candidates.sketch_seed) return candidates;
    candidates.check(head_ + tail_);
    Question& question = candidates.question;
    expand(question.rows, question.context, question.features, question.sparse);
    return candidates;
  }
  Observations expand(Observations batch) const {
    if (size() > 0) expand(batch.size(), {}, batch.contexts, batch.sparse);
    return batch;
  }

  // Writes a dense row's derived features from its others.
  void derive(double* row) const {
    locate_axes();
    write_derived(row);
  }

  // `shapes` starts with t. Each cosine follows from the two before it, by Chebyshev's recurrence.
  static void write_cosines(double* shapes) {
    const double first = std::cos(std::numbers::pi * (std::clamp(shapes[0], -1.0, 1.0) + 1) / 2);
    double before = 1, cosine = first;
    for (Index k = 1; k < kShapes; ++k) {
      before = std::exchange(cosine, 2 * first * cosine - before);
      shapes[k] = cosine * (1.0 / k);
    }
  }

  // Rewrites the intercept for the grown numbers as they were passed.
  void uncentre(Vector& theta) const {
    for (Index j = 1 + head_; const Axis& entry : entries_) theta[0] -= entry.centre * theta[j++];
  }

  void serialize(const Snapshot& snapshot) {
    for (const Axis& entry : exchange(snapshot, "entries", entries_)) add(entry);
    for (const Axis& axis : exchange(snapshot, "axes", axes)) {
      const Index at = position(axis.id);
      snapshot.require(at >= 0 && (at < head_ || !Terms::is_dense(axis.id)), "axes");
      axes.push_back(axis);
    }
    std::vector<double> flat;
    for (const auto [axis, shape, context] : derived_) {
      flat.insert(flat.end(), {1.0 * axis, 1.0 * shape, context + 1.0});
    }
    snapshot.unless_zero("derived", flat);
    for (std::size_t i = 0; snapshot.reading() && i + 2 < flat.size(); i += 3) {
      add(Derived{snapshot.below(flat[i], std::ssize(axes), "derived"),
                  snapshot.below(flat[i + 1], kShapes, "derived"),
                  snapshot.below(flat[i + 2], std::ssize(axes) + 1, "derived") - 1});
    }
    snapshot.unless_zero("unscaled", is_unscaled);
  }

  std::vector<Axis> axes;
  bool is_unscaled = false;  // whether products are of raw values, as a user's prior expects

 private:
  static constexpr std::size_t kMostKept = 1 << 23;  // numbers of scratch space

  // Where an axis's feature is in a dense row.
  struct Place {
    Index position;
    bool has_curve = false;
  };

  // Saves the axes, or returns the saved ones.
  static std::vector<Axis> exchange(const Snapshot& snapshot, const char* name,
                                    const std::vector<Axis>& held) {
    std::vector<double> flat;
    for (const auto [id, centre, scale] : held) flat.insert(flat.end(), {1.0 * id, centre, scale});
    snapshot.unless_zero(name, flat);
    std::vector<Axis> saved;
    for (std::size_t i = 0; snapshot.reading() && i + 2 < flat.size(); i += 3) {
      snapshot.require(within({&flat[i], 3}, 1e300) && flat[i + 2] > 0, name);
      saved.push_back({snapshot.below(flat[i], Index{1} << 53, name), flat[i + 1], flat[i + 2]});
    }
    return saved;
  }

  void locate_axes() const {
    shapes_.resize(kShapes * (axes.size() + 1));
    shapes_[0] = 1;  // for the context kNone
    places_.clear();
    for (const Axis& axis : axes) places_.push_back({position(axis.id)});
    for (const Derived& feature : derived_) places_[feature.axis].has_curve |= feature.shape > 0;
  }

  void write_derived(double* row) const {
    double* shapes = &shapes_[kShapes];  // those of the first axis, then of the second, and so on
    for (std::size_t a = 0; a < axes.size(); ++a) {
      const double t = (row[places_[a].position] - axes[a].centre) / axes[a].scale;
      shapes[kShapes * a] = is_unscaled ? t : std::clamp(t, -kFarthest, kFarthest);
      if (places_[a].has_curve) write_cosines(&shapes[kShapes * a]);
    }
    double* out = row + first_derived();
    for (const auto [axis, shape, context] : derived_) {
      *out++ = shapes[kShapes * axis + shape] * shapes[kShapes * context];
    }
  }

  // Widens `count` rows. The sparse part needs the grown entries only for their products, so
  // without products they are taken out of `sparse`.
  void expand(Index count, Entries context, Values& dense, EntryRows& sparse) const {
    const Index width = head_ + size() + tail_;
    Heartbeat::report(count * width);
    if (rows_.capacity() > kMostKept) rows_ = std::vector<double>();
    // Growing, but never shrinking, spares a small call between two large ones from clearing
    // memory.
    rows_.resize(std::max<std::size_t>(rows_.size(), count * width));
    ids_.clear();
    values_.clear();
    starts_.resize(count + 1);
    if (!derived_.empty()) locate_axes();
    for (Index i = 0; i < count; ++i) {
      const Values given = row_of(dense, count, i);
      double* row = &rows_[i * width];
      std::ranges::copy(given.first(head_), row);
      std::ranges::copy(given.last(tail_), row + width - tail_);
      std::fill_n(row + head_, entries_.size(), 0);
      write_entries(context, row);
      write_entries(sparse[i], row);
      starts_[i + 1] = std::ssize(ids_);
      if (!derived_.empty()) write_derived(row);
    }
    dense = Values(rows_).first(count * width);
    if (!keeps_entries_) sparse = {{ids_, values_}, starts_};
  }

  void write_entries(Entries given, double* row) const {
    for (Index k = 0; k < given.size(); ++k) {
      const auto [position, value] = dense_entry(given.ids[k], given.values[k]);
      if (position >= 0) {
        row[position] += value;
      } else if (!keeps_entries_) {
        ids_.push_back(given.ids[k]);
        values_.push_back(given.values[k]);
      }
    }
  }

  Index head_, tail_;  // how many dense features come before the grown ones, and after them
  Index context_width_;
  bool keeps_entries_;
  std::vector<Axis> entries_;
  IdIndex numbers_;  // of the entries
  std::vector<Derived> derived_;
  // Scratch space.
  mutable std::vector<double> rows_, values_, shapes_;
  mutable std::vector<std::int64_t> ids_, starts_;
  mutable std::vector<Place> places_;
};

}  // namespace ulmc
