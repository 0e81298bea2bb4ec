// The Gaussian part of the sparse coefficients. Features are independent of each other. Arm k's
// coefficient of a feature is β + γ_k, as for a dense one, and its rows' sites add up to a cell.
// A feature has a cell only for the arms that have met it, so memory follows the data.
#pragma once

#include "ulmc/models/sparse/features.hpp"
#include "ulmc/models/sparse/field_variances.hpp"

namespace ulmc {

// Sums of sites: the loss is (precision θ²/2 - pull θ) / divisor, for θ measured from the mean that
// the user gave, or from zero.
struct Cell {
  Index arm;
  double precision = 0, pull = 0;
};

class SparseWeights {
 public:
  struct Arm {
    bool is_learned() const { return given.variance == 0; }

    Normal given;      // the user's prior, if its variance is not zero
    bool raw = false;  // whether its features are left unscaled, as the user's prior expects
    double divisor = 1, noise = 1;  // of the sites, and of a row's loss; both include forgetting
  };

  explicit SparseWeights(bool pools) : pools_(pools) {}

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

  // What the arms say of a feature's β, all but `except`.
  Normal shared(Index slot, Variances prior, Index except = -1) const {
    if (prior.shared == 0) return {};
    double precision = 0, pull = 0;
    for (const Cell& cell : cells(slot)) {
      const Arm& arm = arms[cell.arm];
      if (cell.arm == except || !arm.is_learned()) continue;
      const double known = std::max(cell.precision, 0.0);
      const double kept = 1 / (known * prior.own + arm.divisor);
      precision += known * kept;
      pull += cell.pull * kept;
    }
    const double variance = prior.shared / (1 + precision * prior.shared);
    return {pull * variance, variance};
  }

  // An arm's coefficient before its own rows.
  Normal prior(Index slot, Variances variances, Index arm) const {
    if (!arms[arm].is_learned()) return arms[arm].given;
    const Normal others = shared(slot, variances, arm);
    return {others.mean, others.variance + variances.own};
  }

  Normal posterior(Normal prior, Cell cell) const {
    const Arm& arm = arms[cell.arm];
    const double known = std::max(cell.precision, 0.0);
    const double share = prior.variance / (known * prior.variance + arm.divisor);
    const double pull = cell.pull - known * (prior.mean - arm.given.mean);
    return {prior.mean + pull * share, arm.divisor * share};
  }

  Normal posterior(Name name, Index arm) const {
    const Index slot = features.find(name);
    return posterior(prior(slot, variances(name, slot), arm), cell(slot, arm));
  }

  std::span<const Cell> cells(Index slot) const {
    return slot >= 0 ? cells_[slot] : std::span<const Cell>();
  }

  Cell cell(Index slot, Index arm) const {
    const auto all = cells(slot);
    const auto found = std::ranges::lower_bound(all, arm, {}, &Cell::arm);
    return found != all.end() && found->arm == arm ? *found : Cell{arm};
  }

  Cell& open(Index slot, Index arm) {
    std::vector<Cell>& all = cells_[slot];
    const auto found = std::ranges::lower_bound(all, arm, {}, &Cell::arm);
    return found != all.end() && found->arm == arm ? *found : *all.insert(found, {arm});
  }

  void scale(double factor) {
    for (auto& all : cells_) {
      for (Cell& each : all) {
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
      for (const Cell& cell : cells(slot)) {
        const Arm& arm = arms[cell.arm];
        const double variance = arm.is_learned() ? field.own + field.shared : arm.given.variance;
        const double change = cell.precision * variance + std::abs(cell.pull) * std::sqrt(variance);
        if (change > share * arm.divisor) known[slot] = true;
      }
    }
    return known;
  }

  // Returns the new slot of each feature that stays.
  std::vector<Index> keep_only(const std::vector<bool>& stays) {
    SparseWeights kept(pools_);
    kept.arms = arms;
    kept.unit = unit;
    std::vector<Index> slots(features.size(), -1);
    for (Index slot = 0; slot < features.size(); ++slot) {
      if (!stays[slot]) continue;
      slots[slot] = kept.features.add_from(features, slot);
      kept.cells_.push_back(std::move(cells_[slot]));
      if (kept.fields.size() < kept.features.fields()) {
        kept.fields.add_from(fields, features.field(slot));
      }
    }
    *this = std::move(kept);
    return slots;
  }

  void remove_arm(Index arm) {
    for (auto& all : cells_) {
      std::erase_if(all, [&](const Cell& each) { return each.arm == arm; });
      for (Cell& each : all) each.arm -= each.arm > arm;
    }
    arms.erase(arms.begin() + arm);
  }

  void keep(const Snapshot& snapshot) {
    features.keep(snapshot);
    follow_features();
    snapshot("fields", fields);
    for (std::size_t arm = 0; arm < arms.size(); ++arm) {
      snapshot.at("arms").at(arm)("raw", arms[arm].raw);
    }
    std::vector<double> flat;
    for (Index slot = 0; slot < features.size(); ++slot) {
      for (const auto& [arm, precision, pull] : cells_[slot])
        flat.insert(flat.end(), {1.0 * slot, 1.0 * arm, precision, pull});
    }
    snapshot("cells", flat);
    snapshot.require(flat.size() % 4 == 0, "cells");
    for (std::size_t i = 0; snapshot.reading() && i < flat.size(); i += 4) {
      const Index arm = snapshot.below(flat[i + 1], std::ssize(arms), "cells");
      const Index slot = snapshot.below(flat[i], features.size(), "cells");
      open(slot, arm) = {arm, flat[i + 2], flat[i + 3]};
    }
  }

  SparseFeatures features;
  FieldVariances fields;
  std::vector<Arm> arms;
  double unit = 1;  // of η

 private:
  Variances scaled(Variances field) const {
    return {square(unit) * field.own, pools_ ? square(unit) * field.shared : 0};
  }

  bool pools_;
  std::vector<std::vector<Cell>> cells_;  // for each feature, in the order of the arms
};

}  // namespace ulmc
