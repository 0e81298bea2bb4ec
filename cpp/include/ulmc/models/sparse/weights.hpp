// The Gaussian part of the sparse coefficients. Features are independent of each other. Arm k's
// coefficient of a feature is β + γ_k, as for a dense one, and its rows' sites add up to a cell.
//
// Arms come in blocks of four, which one SIMD instruction serves. A feature has cells only for the
// blocks that have met it, so memory follows the data.
#pragma once

#include "ulmc/models/sparse/features.hpp"
#include "ulmc/models/sparse/field_variances.hpp"

namespace ulmc {

inline constexpr Index kLanes = 4;
using Lanes =
    Eigen::Array<double, kLanes, 1, Eigen::DontAlign>;  // a number for each arm of a block

// Sums of sites: the loss is (precision θ²/2 - pull θ) / divisor, for θ measured from the mean that
// the user gave, or from zero.
struct Cell {
  double precision = 0, pull = 0;
};

struct Cells {
  Index block;
  Lanes precision = Lanes::Zero(), pull = Lanes::Zero();
};

class SparseWeights {
 public:
  struct Arm {
    bool is_learned() const { return given.variance == 0; }

    Normal given;      // the user's prior, if its variance is not zero
    bool raw = false;  // whether its features are left unscaled, as the user's prior expects
    double divisor = 1, noise = 1;  // of the sites, and of a row's loss; both include forgetting
  };

  // What a block's arms have in their Arm. `learned` is 1 or 0.
  struct Block {
    Lanes learned = Lanes::Zero(), divisor = Lanes::Ones();
    Lanes given_mean = Lanes::Zero(), given_variance = Lanes::Zero();
  };

  static constexpr Index kNoArm = -kLanes;  // which is in no block

  explicit SparseWeights(bool pools) : pools_(pools) {}

  const std::vector<Arm>& arms() const { return arms_; }
  const Block& block(Index index) const { return blocks_[index]; }

  void add_arm(Normal given) {
    arms_.push_back({given, given.variance > 0});
    blocks_.resize((arms_.size() + kLanes - 1) / kLanes);
    set_scales(std::ssize(arms_) - 1, 1, 1);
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

  Index add(Name name) {
    const Index slot = features.add(name);
    follow_features();
    return slot;
  }

  void follow_features() {
    cells_.resize(features.size());
    while (fields.size() < features.fields()) fields.add(features.field_name(fields.size()));
  }

  // The variances of one coefficient's own and shared parts.
  Variances variances(Index field) const { return scaled(fields[field]); }
  Variances variances(Name name, Index slot) const {
    const Index field = slot >= 0 ? features.field(slot) : features.find_field(name);
    return scaled(field >= 0 ? fields[field] : FieldVariances::first(name));
  }

  // β's posterior, given the sums over the arms of precision × kept and of pull × kept. An arm's
  // own γ takes up some of what its rows say, and kept = 1 / (precision × own + divisor).
  static Normal shared(double prior_variance, Cell sums) {
    const double variance = prior_variance / (1 + sums.precision * prior_variance);
    return {sums.pull * variance, variance};
  }

  // Those sums over all the arms but one. A loop that only gathers them runs twice as fast as one
  // that also waits for the divisions that follow.
  [[gnu::always_inline]] Cell others(Index slot, Variances variances, Index arm) const {
    if (variances.shared == 0) return {};
    Lanes precision = Lanes::Zero(), pull = Lanes::Zero();
    for (const Cells& each : cells(slot)) {
      const Block& block = blocks_[each.block];
      const Lanes known = each.precision.max(0.0);
      const Lanes counted(kAllBut[each.block == arm / kLanes ? arm % kLanes : kLanes]);
      const Lanes kept = counted * block.learned / (known * variances.own + block.divisor);
      precision += known * kept;
      pull += each.pull * kept;
    }
    return {precision.sum(), pull.sum()};
  }

  // An arm's coefficient before its own rows, which is what the other arms say of it.
  Normal prior(Cell others, Variances variances, Index arm) const {
    if (!arms_[arm].is_learned()) return arms_[arm].given;
    const Normal common = shared(variances.shared, others);
    return {common.mean, common.variance + variances.own};
  }

  Normal prior(Index slot, Variances variances, Index arm) const {
    return prior(others(slot, variances, arm), variances, arm);
  }

  Normal posterior(Normal prior, Cell cell, Index position) const {
    const Arm& arm = arms_[position];
    const double known = std::max(cell.precision, 0.0);
    const double share = prior.variance / (known * prior.variance + arm.divisor);
    const double pull = cell.pull - known * (prior.mean - arm.given.mean);
    return {prior.mean + pull * share, arm.divisor * share};
  }

  Normal posterior(Name name, Index arm) const {
    const Index slot = features.find(name);
    return posterior(prior(slot, variances(name, slot), arm), cell(slot, arm), arm);
  }

  std::span<const Cells> cells(Index slot) const {
    return slot >= 0 ? cells_[slot] : std::span<const Cells>();
  }

  void prefetch(Index slot) const {
    const char* first = reinterpret_cast<const char*>(cells(slot).data());
    for (const int offset : {0, 64, 128}) __builtin_prefetch(first + offset);
  }

  Cell cell(Index slot, Index arm) const {
    const auto all = cells(slot);
    const std::size_t at = place_of(all, arm / kLanes);
    if (at == all.size() || all[at].block != arm / kLanes) return {};
    return {all[at].precision[arm % kLanes], all[at].pull[arm % kLanes]};
  }

  // The cells of an arm's block, which are added if they are new.
  Cells& open(Index slot, Index arm) {
    std::vector<Cells>& all = cells_[slot];
    const std::size_t at = place_of(all, arm / kLanes);
    if (at == all.size() || all[at].block != arm / kLanes) {
      all.insert(all.begin() + at, {arm / kLanes});
    }
    return all[at];
  }

  void scale(double factor) {
    for (auto& all : cells_) {
      for (Cells& each : all) {
        each.precision *= factor;
        each.pull *= factor;
      }
    }
  }

  // For each feature, whether its rows change some arm's precision or mean by this share of the
  // prior's precision or sd. A number always counts, since its scale has been measured.
  std::vector<bool> are_known(double share) const {
    std::vector<bool> known(features.size());
    for (Index slot = 0; slot < features.size(); ++slot) {
      const Name name = features.name(slot);
      known[slot] = name.context < 0 && kind_of(name.id) == kNumber;
      const Variances field = variances(features.field(slot));
      for (const Cells& each : cells(slot)) {
        const Block& block = blocks_[each.block];
        const Lanes variance = block.learned * (field.own + field.shared) + block.given_variance;
        const Lanes change = each.precision * variance + each.pull.abs() * variance.sqrt();
        if ((change > share * block.divisor).any()) known[slot] = true;
      }
    }
    return known;
  }

  // Returns the new slot of each feature that stays.
  std::vector<Index> keep_only(const std::vector<bool>& stays) {
    const SparseFeatures old_features = std::exchange(features, {});
    const FieldVariances old_fields = std::exchange(fields, {});
    auto old_cells = std::exchange(cells_, {});
    std::vector<Index> slots(old_features.size(), -1);
    for (Index slot = 0; slot < old_features.size(); ++slot) {
      if (!stays[slot]) continue;
      slots[slot] = features.add_from(old_features, slot);
      cells_.push_back(std::move(old_cells[slot]));
      if (fields.size() < features.fields()) fields.add_from(old_fields, old_features.field(slot));
    }
    return slots;
  }

  void remove_arm(Index removed) {
    for (Index slot = 0; slot < features.size(); ++slot) {
      for_each_cell(std::exchange(cells_[slot], {}), [&](Index arm, Cell cell) {
        if (arm != removed) set(slot, arm - (arm > removed), cell);
      });
    }
    arms_.erase(arms_.begin() + removed);
    blocks_.assign((arms_.size() + kLanes - 1) / kLanes, {});
    for (Index arm = 0; arm < std::ssize(arms_); ++arm) {
      set_scales(arm, arms_[arm].divisor, arms_[arm].noise);
    }
  }

  void serialize(const Snapshot& snapshot) {
    features.serialize(snapshot);
    follow_features();
    snapshot("fields", fields);
    for (std::size_t arm = 0; arm < arms_.size(); ++arm) {
      snapshot.at("arms").at(arm)("raw", arms_[arm].raw);
    }
    std::vector<double> flat;
    for (Index slot = 0; slot < features.size(); ++slot) {
      for_each_cell(cells_[slot], [&](Index arm, Cell cell) {
        flat.insert(flat.end(), {1.0 * slot, 1.0 * arm, cell.precision, cell.pull});
      });
    }
    snapshot("cells", flat);
    snapshot.require(flat.size() % 4 == 0, "cells");
    for (std::size_t i = 0; snapshot.reading() && i < flat.size(); i += 4) {
      const Index arm = snapshot.below(flat[i + 1], std::ssize(arms_), "cells");
      set(snapshot.below(flat[i], features.size(), "cells"), arm, {flat[i + 2], flat[i + 3]});
    }
  }

  SparseFeatures features;
  FieldVariances fields;
  double unit = 1;  // of η

 private:
  // Each has a 0 in its own lane, and the last has none.
  static constexpr double kAllBut[kLanes + 1][kLanes]{
      {0, 1, 1, 1}, {1, 0, 1, 1}, {1, 1, 0, 1}, {1, 1, 1, 0}, {1, 1, 1, 1}};

  // A common feature has every block, and then needs no search.
  static std::size_t place_of(std::span<const Cells> all, Index block) {
    if (block < std::ssize(all) && all[block].block == block) return block;
    return std::ranges::lower_bound(all, block, {}, &Cells::block) - all.begin();
  }

  // Visits the cells that are not empty.
  static void for_each_cell(const std::vector<Cells>& all, auto visit) {
    for (const auto& [block, precision, pull] : all) {
      for (Index lane = 0; lane < kLanes; ++lane) {
        if (precision[lane] == 0 && pull[lane] == 0) continue;
        visit(block * kLanes + lane, Cell{precision[lane], pull[lane]});
      }
    }
  }

  void set(Index slot, Index arm, Cell cell) {
    Cells& all = open(slot, arm);
    all.precision[arm % kLanes] = cell.precision;
    all.pull[arm % kLanes] = cell.pull;
  }

  Variances scaled(Variances field) const {
    return {square(unit) * field.own, pools_ ? square(unit) * field.shared : 0};
  }

  bool pools_;
  std::vector<Arm> arms_;
  std::vector<Block> blocks_;
  std::vector<std::vector<Cells>> cells_;  // for each feature, in the order of the blocks
};

}  // namespace ulmc
