// The Gaussian part of the sparse coefficients' posterior, in which features are independent. Arm
// k's coefficient of a feature is β + γ_k, as for a dense feature. A cell is the sum of one arm's
// quadratics for one feature.
//
// Arms come in blocks of four, which one SIMD instruction serves. A feature has cells only for the
// blocks whose rows have had it, so memory grows with the data, not with arms × features.
#pragma once

#include "ulmc/models/sparse/features.hpp"
#include "ulmc/models/sparse/field_variances.hpp"

namespace ulmc {

inline constexpr Index kLanes = 4;
// A number for each arm of a block.
using Lanes = Eigen::Array<double, kLanes, 1, Eigen::DontAlign>;

// A sum of quadratics, whose loss is (precision θ²/2 - information θ) / divisor. θ is measured from
// the prior mean that the user gave, or from zero. The divisor is the arm's (`SparseWeights::Arm`).
struct Cell {
  double precision = 0, information = 0;
};

// One feature's cells for one block of arms.
struct Cells {
  Index block;
  Lanes precision = Lanes::Zero(), information = Lanes::Zero();
};

class SparseWeights {
 public:
  struct Arm {
    // Whether its prior is learned, and not given by the user.
    bool is_learned() const { return given.variance == 0; }

    Normal given;           // the user's prior, if its variance is not zero
    bool unscaled = false;  // whether its features are left unscaled, as the user's prior expects
    // Both include the inflation of weights by which old rows are forgotten (inference.hpp).
    double divisor = 1;  // of its cells
    double noise = 1;    // the divisor of a row's loss
  };

  // A block's `Arm`s, laid out for SIMD. `learned` is a mask of 1 or 0.
  struct Block {
    Lanes learned = Lanes::Zero(), divisor = Lanes::Ones();
    Lanes given_mean = Lanes::Zero(), given_variance = Lanes::Zero();
  };

  static constexpr Index kNoArm = -kLanes;  // which is in no block

  SparseWeights(bool pools, bool can_be_sharp) : fields(can_be_sharp), pools_(pools) {}

  const std::vector<Arm>& arms() const { return arms_; }
  const Block& block(Index index) const { return blocks_[index]; }

  void add_arm(Normal given) {
    arms_.push_back({.given = given, .unscaled = given.variance > 0});
    blocks_.resize((arms_.size() + kLanes - 1) / kLanes);
    set_scales(std::ssize(arms_) - 1, /*divisor=*/1, /*noise=*/1);
  }

  void set_scales(Index arm, double divisor, double noise) {
    arms_[arm].divisor = divisor;
    arms_[arm].noise = noise;
    Block& block = blocks_[arm / kLanes];
    block.learned[arm % kLanes] = arms_[arm].is_learned();
    block.given_mean[arm % kLanes] = arms_[arm].given.mean;
    block.given_variance[arm % kLanes] = arms_[arm].given.variance;
    block.divisor[arm % kLanes] = divisor;
  }

  // Makes room for the features and fields that are new in `features`.
  void grow_to(const SparseFeatures& features) {
    cells_.resize(features.size());
    for (Index field = fields.size(); field < features.fields(); ++field) {
      fields.add(features.field_name(field), features.entries_per_row(field));
    }
  }

  // The prior variances of a coefficient's γ_k and β, multiplied by the squared `unit`.
  Variances variances(Index field) const { return scaled(fields[field]); }
  Variances variances(const SparseFeatures& features, Name name, Index feature) const {
    const Index field = feature >= 0 ? features.field(feature) : features.find_field(name);
    if (field >= 0) [[likely]]
      return variances(field);
    return scaled(fields.initial(name, defaults::kFieldEntries));
  }

  // β's posterior, given the arms' cells with each γ_k integrated out:
  //
  //   sums = Σ_k weight_k cell_k        weight_k = 1 / (precision_k × γ's variance + divisor_k)
  static Normal shared(double prior_variance, Cell sums) {
    const double variance = prior_variance / (1 + sums.precision * prior_variance);
    return {sums.information * variance, variance};
  }

  // The `sums` that `shared` takes, over all the arms but `arm`. This is a separate step because a
  // loop that only gathers them runs twice as fast as one that also waits for the later divisions.
  [[gnu::always_inline]] Cell others(Index feature, Variances variances, Index arm) const {
    if (!pools_) return {};
    Lanes precision = Lanes::Zero(), information = Lanes::Zero();
    for (const Cells& each : cells(feature)) {
      const Block& block = blocks_[each.block];
      const Lanes cell_precision = each.precision.max(0.0);
      const Lanes mask(kAllBut[each.block == arm / kLanes ? arm % kLanes : kLanes]);
      const Lanes weight =
          mask * block.learned / (cell_precision * variances.per_arm + block.divisor);
      precision += cell_precision * weight;
      information += each.information * weight;
    }
    return {precision.sum(), information.sum()};
  }

  // The distribution of an arm's coefficient given only the other arms' rows.
  Normal prior(Cell others, Variances variances, Index arm) const {
    if (!arms_[arm].is_learned()) return arms_[arm].given;
    const Normal beta = shared(variances.shared, others);
    return {beta.mean, beta.variance + variances.per_arm};
  }

  Normal prior(Index feature, Variances variances, Index arm) const {
    return prior(others(feature, variances, arm), variances, arm);
  }

  Normal posterior(Normal prior, Cell cell, Index position) const {
    const Arm& arm = arms_[position];
    const double precision = std::max(cell.precision, 0.0);
    const double scaled_variance = prior.variance / (precision * prior.variance + arm.divisor);
    const double information = cell.information - precision * (prior.mean - arm.given.mean);
    return {prior.mean + information * scaled_variance, arm.divisor * scaled_variance};
  }

  std::span<const Cells> cells(Index feature) const {
    return feature >= 0 ? cells_[feature] : std::span<const Cells>();
  }

  void prefetch(Index feature) const {
    const char* first = reinterpret_cast<const char*>(cells(feature).data());
    // Three cache lines.
    for (const int offset : {0, 64, 128}) __builtin_prefetch(first + offset);
  }

  // The cells of an arm's block, or null if there are none.
  const Cells* find_cells(Index feature, Index arm) const {
    const auto all = cells(feature);
    const std::size_t at = position_of(all, arm / kLanes);
    return at < all.size() && all[at].block == arm / kLanes ? &all[at] : nullptr;
  }
  Cells* find_cells(Index feature, Index arm) {
    return const_cast<Cells*>(std::as_const(*this).find_cells(feature, arm));
  }

  static Cell cell(const Cells* cells, Index arm) {
    if (!cells) return {};
    return {cells->precision[arm % kLanes], cells->information[arm % kLanes]};
  }
  Cell cell(Index feature, Index arm) const { return cell(find_cells(feature, arm), arm); }

  // The cells of an arm's block, which are added if they are new.
  [[gnu::always_inline]] Cells& find_or_add_cells(Index feature, Index arm) {
    Cells* found = find_cells(feature, arm);
    return found ? *found : insert(cells_[feature], arm / kLanes);
  }

  // Empties a feature's cells, after calling `visit(arm, cell)` on each.
  void take_cells(Index feature, auto visit) {
    for_each_cell(std::exchange(cells_[feature], {}), visit);
  }

  void scale(double factor) {
    for (auto& all : cells_) {
      for (Cells& each : all) {
        each.precision *= factor;
        each.information *= factor;
      }
    }
  }

  // For each feature, whether its rows change some arm's precision or mean by more than `tolerance`
  // times the prior's precision or sd. A vector's number always counts, since its scale is learned.
  std::vector<bool> informed(const SparseFeatures& features, double tolerance) const {
    std::vector<bool> informed(features.size());
    for (Index feature = 0; feature < features.size(); ++feature) {
      const Name name = features.name(feature);
      informed[feature] =
          features.is_grown(feature) || (name.context < 0 && kind_of(name.id) == kNumber);
      const Variances field = variances(features.field(feature));
      for (const Cells& each : cells(feature)) {
        const Block& block = blocks_[each.block];
        const Lanes variance =
            block.learned * (field.per_arm + field.shared) + block.given_variance;
        const Lanes change = each.precision * variance + each.information.abs() * variance.sqrt();
        if ((change > tolerance * block.divisor).any()) informed[feature] = true;
      }
    }
    return informed;
  }

  // `numbers` has each of the `old` features' number in `kept`, or -1 if it is dropped.
  void renumber(std::span<const Index> numbers, const SparseFeatures& old,
                const SparseFeatures& kept) {
    const FieldVariances old_fields = fields;
    fields.clear();
    auto old_cells = std::exchange(cells_, {});
    for (Index feature = 0; feature < old.size(); ++feature) {
      if (numbers[feature] < 0) continue;
      cells_.push_back(std::move(old_cells[feature]));
      const bool is_new_field = kept.field(numbers[feature]) == fields.size();
      if (is_new_field) fields.add_from(old_fields, old.field(feature));
    }
  }

  void remove_arm(Index removed) {
    for (Index feature = 0; feature < std::ssize(cells_); ++feature) {
      take_cells(feature, [&](Index arm, Cell cell) {
        if (arm != removed) set(feature, arm - (arm > removed), cell);
      });
    }
    arms_.erase(arms_.begin() + removed);
    blocks_.assign((arms_.size() + kLanes - 1) / kLanes, {});
    for (Index arm = 0; arm < std::ssize(arms_); ++arm) {
      set_scales(arm, arms_[arm].divisor, arms_[arm].noise);
    }
  }

  void serialize(const Snapshot& snapshot, const SparseFeatures& features) {
    grow_to(features);
    snapshot("fields", fields);
    for (std::size_t arm = 0; arm < arms_.size(); ++arm) {
      snapshot.at("arms").at(arm)("raw", arms_[arm].unscaled);
    }
    std::vector<double> flat;
    for (Index feature = 0; feature < features.size(); ++feature) {
      for_each_cell(cells_[feature], [&](Index arm, Cell cell) {
        flat.insert(flat.end(), {1.0 * feature, 1.0 * arm, cell.precision, cell.information});
      });
    }
    snapshot("cells", flat);
    snapshot.require(flat.size() % 4 == 0, "cells");
    for (std::size_t i = 0; snapshot.reading() && i < flat.size(); i += 4) {
      const Index arm = snapshot.below(flat[i + 1], std::ssize(arms_), "cells");
      set(snapshot.below(flat[i], features.size(), "cells"), arm, {flat[i + 2], flat[i + 3]});
    }
  }

  FieldVariances fields;
  double unit = 1;  // of η

 private:
  // Row i masks out lane i. The last row masks out none.
  static constexpr double kAllBut[kLanes + 1][kLanes]{
      {0, 1, 1, 1}, {1, 0, 1, 1}, {1, 1, 0, 1}, {1, 1, 1, 0}, {1, 1, 1, 1}};

  // Where a block is, or would be inserted. A common feature has every block, and needs no search.
  static std::size_t position_of(std::span<const Cells> all, Index block) {
    if (block < std::ssize(all) && all[block].block == block) return block;
    return std::ranges::lower_bound(all, block, {}, &Cells::block) - all.begin();
  }

  [[gnu::noinline]] static Cells& insert(std::vector<Cells>& all, Index block) {
    return *all.insert(all.begin() + position_of(all, block), {block});
  }

  // Visits the cells that are not empty.
  static void for_each_cell(const std::vector<Cells>& all, auto visit) {
    for (const auto& [block, precision, information] : all) {
      for (Index lane = 0; lane < kLanes; ++lane) {
        if (precision[lane] == 0 && information[lane] == 0) continue;
        visit(block * kLanes + lane, Cell{precision[lane], information[lane]});
      }
    }
  }

  void set(Index feature, Index arm, Cell cell) {
    Cells& all = find_or_add_cells(feature, arm);
    all.precision[arm % kLanes] = cell.precision;
    all.information[arm % kLanes] = cell.information;
  }

  Variances scaled(const Variances& field) const {
    return {square(unit) * field.per_arm, pools_ ? square(unit) * field.shared : 0};
  }

  bool pools_;  // whether there is a β
  std::vector<Arm> arms_;
  std::vector<Block> blocks_;
  std::vector<std::vector<Cells>> cells_;  // for each feature, in the order of the blocks
};

}  // namespace ulmc
