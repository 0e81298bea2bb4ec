// The latest rows that had sparse entries, and expectation propagation over them. A visit replaces
// a row's sites in the light of all the others, which mends what one pass misses of correlations.
#pragma once

#include <deque>

#include "ulmc/models/glm/fit/new_site.hpp"
#include "ulmc/models/sparse/weights.hpp"

namespace ulmc {

struct SparseRow {
  struct Entry {
    std::int32_t slot, field;
    double value, precision = 0, pull = 0;  // the last two are its share of its cell
  };

  Index arm;
  double reward, weight;
  double drift;  // in its η
  double offset,
      share = 1;  // how the dense part learned it: η's offset, and the share of the weight
  std::vector<double> dense;
  std::vector<Entry> entries = {};

  Index size() const { return 4 + std::ssize(entries) + std::ssize(dense) / 4; }

  // `level` is the rest of η.
  void visit(SparseWeights& weights, const Likelihood& likelihood, double level) {
    struct Coefficient {
      Cells* cells;
      Cell others;
      Normal without;  // given all the other rows
    };
    static thread_local std::vector<Coefficient> scratch;
    if (scratch.size() < entries.size()) scratch.resize(entries.size());
    Coefficient* const coefficients = scratch.data();
    const Index lane = arm % kLanes;
    for (const Entry& entry : entries) weights.prefetch(entry.slot);
    for (Index k = 0; const Entry& entry : entries) {
      Coefficient& coefficient = coefficients[k++];
      coefficient.cells = &weights.open(entry.slot, arm);
      coefficient.others = weights.others(entry.slot, weights.variances(entry.field), arm);
    }
    Normal eta{level, 0};
    for (Index k = 0; const Entry& entry : entries) {
      auto& [cells, others, without] = coefficients[k++];
      const Normal prior = weights.prior(others, weights.variances(entry.field), arm);
      const Cell rest{cells->precision[lane] - entry.precision, cells->pull[lane] - entry.pull};
      without = weights.posterior(prior, rest, arm);
      eta.mean += entry.value * without.mean;
      eta.variance += square(entry.value) * without.variance;
    }
    const auto [given, raw, divisor, noise] = weights.arms()[arm];
    const Site site = new_site(likelihood, eta.mean, eta.variance, reward, weight / noise);
    const double stiffness = weight * site.curvature / noise;
    if (!(std::abs(weight * site.slope(eta.mean)) < 1e200 && stiffness * eta.variance < 1e200))
      return;
    const double scaled_weight = weight * divisor / noise;
    for (Index k = 0; Entry& entry : entries) {
      const auto& [cells, others, without] = coefficients[k++];
      const double z = entry.value;
      const double rest = std::max(0.0, eta.variance - z * z * without.variance);
      const double scale = scaled_weight * z / (1 + stiffness * rest);
      const double precision = scale * z * site.curvature;
      const double pull = -scale * site.slope(eta.mean - z * (without.mean - given.mean));
      cells->precision[lane] += precision - std::exchange(entry.precision, precision);
      cells->pull[lane] += pull - std::exchange(entry.pull, pull);
    }
  }
};

class SparseRows {
 public:
  Index size() const { return std::ssize(rows_); }
  SparseRow& operator[](Index i) { return rows_[i]; }
  auto begin() const { return rows_.begin(); }
  auto end() const { return rows_.end(); }

  // A row that is dropped leaves its sites in the cells.
  SparseRow& add(SparseRow row, double most_rows, double most_entries) {
    while (size() > 0 && (size() >= most_rows || entries_ + row.size() > most_entries)) {
      entries_ -= rows_.front().size();
      rows_.pop_front();
    }
    entries_ += row.size();
    return rows_.emplace_back(std::move(row));
  }

  void drop_lighter_than(double weight) {
    drop_if([&](const SparseRow& row) { return row.weight < weight; });
  }

  // `slots` has the new slot of each old one.
  void renumber(std::span<const Index> slots, const SparseFeatures& features) {
    for (SparseRow& row : rows_) {
      for (SparseRow::Entry& entry : row.entries) {
        entry.slot = slots[entry.slot];
        entry.field = features.field(entry.slot);
      }
    }
  }

  void scale(double factor) {
    for (SparseRow& row : rows_) {
      row.weight *= factor;
      for (auto& entry : row.entries) {
        entry.precision *= factor;
        entry.pull *= factor;
      }
    }
  }

  void remove_arm(Index arm) {
    drop_if([&](const SparseRow& row) { return row.arm == arm; });
    for (SparseRow& row : rows_) row.arm -= row.arm > arm;
  }

  void serialize(const Snapshot& snapshot, const SparseWeights& weights, Index width) {
    std::vector<double> flat, drifts;
    for (const SparseRow& row : rows_) {
      drifts.push_back(row.drift);
      flat.insert(flat.end(), {1.0 * row.arm, row.reward, row.weight, row.offset, row.share,
                               1.0 * row.entries.size()});
      flat.insert(flat.end(), row.dense.begin(), row.dense.end());
      for (const auto& [slot, field, value, precision, pull] : row.entries)
        flat.insert(flat.end(), {1.0 * slot, value, precision, pull});
    }
    snapshot("rows", flat);
    snapshot.unless_zero("drifts", drifts);
    for (Values rest = flat; snapshot.reading() && !rest.empty();) {
      snapshot.require(std::ssize(rest) >= 6 + width, "rows");
      SparseRow row{snapshot.below(rest[0], std::ssize(weights.arms()), "rows"),
                    rest[1],
                    rest[2],
                    size() < std::ssize(drifts) ? drifts[size()] : 0,
                    rest[3],
                    rest[4],
                    {rest.begin() + 6, rest.begin() + 6 + width},
                    {}};
      Index count = snapshot.below(rest[5], (std::ssize(rest) - 6 - width) / 4 + 1, "rows");
      for (rest = rest.subspan(6 + width); count-- > 0; rest = rest.subspan(4)) {
        const int slot = snapshot.below(rest[0], weights.features.size(), "rows");
        row.entries.push_back({slot, int(weights.features.field(slot)), rest[1], rest[2], rest[3]});
      }
      add(std::move(row), INFINITY, INFINITY);
    }
  }

 private:
  void drop_if(auto is_dropped) {
    for (const SparseRow& row : rows_) entries_ -= is_dropped(row) ? row.size() : 0;
    std::erase_if(rows_, is_dropped);
  }

  std::deque<SparseRow> rows_;
  Index entries_ = 0;
};

}  // namespace ulmc
