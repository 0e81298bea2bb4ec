// Decides which coefficients join the dense arms' posterior, and so get a covariance.
//
// While there is room, they are, in this order:
//
//   a number, from its first row, and a level that has come in a few recent rows
//   a product of two dense features, once it has come in a few recent rows too
//   a curve in each of a candidate's numbers, and that curve times the context
//
// Words, rare levels and whatever does not fit stay in the sparse part.
#pragma once

#include "ulmc/models/joint/features.hpp"
#include "ulmc/models/joint/ranges.hpp"
#include "ulmc/models/sparse/part.hpp"

namespace ulmc {

class Growth {
 public:
  explicit Growth(const Settings& settings) : ranges_(settings) {}

  void note_offer(const Candidates& offer) {
    if (ranges_.cover(offer)) wait_ = 0;
    if (offer.size * kMostFeatures > kMostOffered) large_offer_ = offer.size;
  }

  // Adds to `grown` for a batch that is about to be learned, and returns whether it changed.
  // `expanded` is that batch with the features grown so far.
  bool grow(const Observations& batch, const Observations& expanded, const SparsePart& sparse,
            const GlmArms& dense, GrownFeatures& grown) {
    if (!dense.is_policy() || batch.size() == 0) return false;
    if (ranges_.is_empty() && !sparse.learns_by_row(expanded)) return false;
    if (ranges_.cover(batch, expanded, dense)) wait_ = 0;
    wait_ = std::max<Index>(0, wait_ - batch.size());
    const bool is_due = wait_ == 0;
    if (!is_due && !has_new_number(expanded, sparse.features())) return false;
    if (is_due) wait_ = std::clamp<Index>(dense.frame().scaler.seen() / 4, 1, kLongestWait);

    Planner planner{sparse, dense, ranges_, grown, most_features(dense)};
    const Tally tally = sparse.tally(expanded, /*with_stored=*/is_due);
    planner.add_entries(tally);
    if (!dense.options.shared) return planner.has_changed;
    if (planner.can_redefine()) planner.redefine_axes();
    planner.add_products(tally);
    planner.add_curves();
    return planner.has_changed;
  }

  // Tells the dense arms the scale of each number on offer.
  void set_offered(const GrownFeatures& grown, GlmLearner& dense) const {
    for (const Ranges::Range& range : ranges_.curved()) {
      dense.set_offered(grown.position(range.id), range.half_width());
    }
  }

  void serialize(const Snapshot& snapshot) {
    ranges_.serialize(snapshot);
    snapshot.unless_zero("wait", wait_);
    snapshot.unless_zero("large_offer", large_offer_);
  }

 private:
  using Axis = GrownFeatures::Axis;
  using Derived = GrownFeatures::Derived;

  static constexpr Index kLongestWait = 4000;  // rows between two looks at what is common
  static constexpr Index kMostFeatures = 256;
  // Every arm and every candidate pays for a dense feature. So all the arms' covariances have at
  // most so many entries, and so have all the rows of an offer.
  static constexpr Index kMostCovariances = 1 << 17, kMostOffered = 1 << 15;
  static constexpr Index kKeptFromCurves = 32;  // room that is left for later levels and products
  // Of a column with more levels, at most so many are dense, each with such a share of the rows.
  static constexpr Index kFewLevels = defaults::kFewLevels;
  static constexpr Index kFewValues = 16;  // a dict of numbers with more keys is taken for a bag
  // An axis is out of date when its ends have moved by this many scales. Changing it needs all the
  // rows. Without them a second curve is added, which is worth a larger move.
  static constexpr double kToRedefine = 0.2, kToAddCurve = 1;

  Index most_features(const GlmArms& dense) const {
    if (!dense.options.shared) {
      return std::min<Index>(kMostFeatures / 2, std::sqrt(kMostCovariances / dense.size()));
    }
    if (large_offer_ == 0) return kMostFeatures;
    return std::clamp(kMostOffered / large_offer_, 2 * kKeptFromCurves, kMostFeatures);
  }

  static bool has_new_number(const Observations& batch, const SparseFeatures& features) {
    Index feature = -1;
    for (const std::int64_t id : batch.sparse.all.ids) {
      if (kind_of(id) < kNumber) continue;
      feature = features.find_after(feature, {id});
      if (features.is_seen_once(feature)) return true;
    }
    return false;
  }

  struct Planner {
    Index room() const { return most_features - dense.options.given_features() - grown.size(); }

    // An axis can change only while every row can be written again.
    bool can_redefine() const {
      return sparse.stored_rows() == dense.frame().scaler.seen() && !dense.has_folded_rows();
    }

    // The numbers of a field come together or not at all, since none has a better claim.
    void add_entries(const Tally& tally) {
      for (const std::span<const Tally::Count> field : tally.fields()) {
        const Name first = field[0].name;
        if (first.context >= 0) continue;
        const Index size = std::max(sparse.features().field_size(first), std::ssize(field));
        if (kind_of(first.id) == kLevel) {
          if (!is_of_items(field, size))
            add_levels(field, size > kFewLevels ? tally.rows / kFewLevels : 0);
        } else if (std::ssize(field) <= room() &&
                   (kind_of(first.id) == kNumber || size <= kFewValues)) {
          for (const Tally::Count& each : field) add_number(each.name.id, size == 1);
        }
      }
    }

    // Whether these are the ids of many candidates. The common ones are then those that did well.
    // If they left, the intercept would sink to the rest, and new items would seem hopeless.
    bool is_of_items(std::span<const Tally::Count> field, Index size) const {
      if (!dense.options.shared || is_of_context(field[0].name.id)) return false;
      for (const Tally::Count& each : field) size = std::max(size, index_of(each.name.id) + 1);
      return size > kFewLevels;
    }

    void add_levels(std::span<const Tally::Count> field, Index fewest_rows) {
      Index left = kFewLevels - std::ranges::count(grown.entries(), field_of(field[0].name.id),
                                                   [](Axis entry) { return field_of(entry.id); });
      for (const auto [name, rows] : field) {
        if (rows < std::max<Index>(defaults::kCommonRows, fewest_rows)) continue;
        if (left-- > 0 && room() > 0) add(Axis{name.id});
      }
    }

    // Centring makes an absent number typical. A user's prior is for the number as it is.
    void add_number(std::int64_t id, bool is_alone) {
      const bool is_centred = dense.frame().coordinates.has_intercept() && !sparse.has_unscaled();
      add(Axis{id, is_centred ? sparse.features().centre(id) : 0});
      if (is_alone && kind_of(id) == kNumber && !is_of_context(id)) ranges.add(id);
    }

    void add_products(const Tally& tally) {
      grown.is_unscaled = sparse.has_unscaled();
      for (const std::span<const Tally::Count> field : tally.fields()) {
        std::vector<Name> common;
        for (const auto [name, rows] : field) {
          if (name.context < 0 || rows < defaults::kCommonRows) continue;
          if (grown.position(name.id) < 0 || grown.position(name.context) < 0) continue;
          common.push_back(name);
        }
        if (std::ssize(common) > room()) continue;
        for (const Name name : common) add(Derived{axis_of(name.id), 0, axis_of(name.context)});
      }
    }

    // The slowest cosines come first, in case the room runs out.
    void add_curves() {
      std::vector<Index> curves;
      for (const Ranges::Range& range : ranges.curved()) {
        if (room() > kKeptFromCurves) curves.push_back(curve_of(range));
      }
      for (Index shape = 1; shape < GrownFeatures::kShapes; ++shape) {
        std::vector<Derived> wanted;
        for (const Index axis : curves) wanted.push_back({axis, shape, GrownFeatures::kNone});
        for (const Index axis : curves) {
          for (const Derived& other : grown.derived()) {
            if (other.shape > 0 || grown.axes[other.axis].id != grown.axes[axis].id) continue;
            wanted.push_back({axis, shape, other.context});
          }
        }
        for (const Derived& feature : wanted) {
          if (room() > kKeptFromCurves && !grown.has(feature)) add(feature);
        }
      }
    }

    void redefine_axes() {
      for (Axis& axis : grown.axes) {
        const Axis wanted = best_axis(axis.id);
        if (distance(axis, wanted) <= kToRedefine) continue;
        axis = wanted;
        has_changed = true;
      }
    }

    // The axis for a feature's products. If some rows are gone, it keeps the sparse part's centre,
    // since what is known of those rows holds only for that centre.
    Index axis_of(std::int64_t id) {
      const auto found = std::ranges::find(grown.axes, id, &Axis::id);
      if (found != grown.axes.end()) return found - grown.axes.begin();
      return append(can_redefine() ? best_axis(id) : sparse_axis(id));
    }

    // The number's latest axis, or a new one if that does not span its range.
    Index curve_of(const Ranges::Range& range) {
      const Axis wanted = best_axis(range.id);
      for (Index axis = std::ssize(grown.axes) - 1; axis >= 0; --axis) {
        if (grown.axes[axis].id != range.id) continue;
        const bool has_curve = grown.has({axis, 1, GrownFeatures::kNone});
        if (distance(grown.axes[axis], wanted) > (has_curve ? kToAddCurve : kToRedefine)) break;
        return axis;
      }
      return append(wanted);
    }

    Axis best_axis(std::int64_t id) const {
      for (const Ranges::Range& range : ranges.curved()) {
        if (range.id != id) continue;
        return {id, std::midpoint(range.low, range.high) - grown.centre_of(id), range.half_width()};
      }
      return sparse_axis(id);
    }

    Axis sparse_axis(std::int64_t id) const {
      const auto [centre, factor] = sparse.scaling({id}, /*arm=*/0);
      return {id, centre - grown.centre_of(id), 1 / factor};
    }

    static double distance(Axis from, Axis to) {
      return (std::abs(to.centre - from.centre) + std::abs(to.scale - from.scale)) / from.scale;
    }

    Index append(Axis axis) {
      grown.axes.push_back(axis);
      return std::ssize(grown.axes) - 1;
    }

    void add(auto feature) {
      grown.add(feature);
      has_changed = true;
    }

    const SparsePart& sparse;
    const GlmArms& dense;
    Ranges& ranges;
    GrownFeatures& grown;
    Index most_features;
    bool has_changed = false;
  };

  Ranges ranges_;
  Index large_offer_ =
      0;            // the candidates of the latest offer that was large enough to limit the room
  Index wait_ = 0;  // the rows until the next look
};

}  // namespace ulmc
