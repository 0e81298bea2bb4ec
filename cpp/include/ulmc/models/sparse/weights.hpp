// The Gaussian part of the sparse coefficients: independent, each its prior times its rows' sites.
// A feature has a cell only for the arms that have met it, so memory follows the data.
#pragma once

#include "ulmc/models/sparse/features.hpp"
#include "ulmc/models/sparse/gains.hpp"

namespace ulmc {

struct Normal {
  double mean = 0, variance = 0;
};

// Sums of sites: the loss is (precision θ²/2 - pull θ) / divisor, for θ measured from its prior
// mean.
struct Cell {
  Index arm;
  double precision = 0, pull = 0;
};

class SparseWeights {
 public:
  struct Arm {
    Normal given;                   // the user's prior, if its variance is not zero
    double divisor = 1, noise = 1;  // of the sites, and of a row's loss; both include forgetting
  };

  Index add(Name name) {
    const Index slot = features.add(name);
    cells_.resize(features.size());
    follow_fields();
    return slot;
  }

  // The learned prior's variance. A feature that is new has its field's.
  double learned(Name name, Index slot) const {
    const Index field = slot >= 0 ? features.field(slot) : features.find_field(name);
    return field >= 0 && field < gains.size() ? of_field(field)
                                              : square(unit * kSd) * Gains::first(name);
  }
  double learned(Index slot) const { return learned(features.name(slot), slot); }

  double of_field(Index field) const { return square(unit * kSd) * gains[field]; }

  double prior_variance(double learned, Index arm) const {
    return arms[arm].given.variance > 0 ? arms[arm].given.variance : learned;
  }

  Normal belief(double learned, Cell cell) const {
    const double prior = prior_variance(learned, cell.arm), divisor = arms[cell.arm].divisor;
    const double share = prior / (std::max(cell.precision, 0.0) * prior + divisor);
    return {arms[cell.arm].given.mean + cell.pull * share, divisor * share};
  }

  std::span<const Cell> cells(Index slot) const {
    return slot >= 0 && slot < std::ssize(cells_) ? cells_[slot] : std::span<const Cell>();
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
      for (Cell& each : all) each.precision *= factor, each.pull *= factor;
    }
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
    cells_.resize(features.size());
    follow_fields();
    gains.keep(snapshot.at("fields"));
    std::vector<double> flat;
    for (Index slot = 0; slot < features.size(); ++slot) {
      for (const auto& [arm, precision, pull] : cells_[slot])
        flat.insert(flat.end(), {1.0 * slot, 1.0 * arm, precision, pull});
    }
    snapshot("cells", flat);
    snapshot.require(flat.size() % 4 == 0, "cells");
    for (std::size_t i = 0; snapshot.reading() && i < flat.size(); i += 4) {
      const Index arm = snapshot.below(flat[i + 1], std::ssize(arms), "cells");
      open(snapshot.below(flat[i], features.size(), "cells"), arm) = {arm, flat[i + 2],
                                                                      flat[i + 3]};
    }
  }

  SparseFeatures features;
  Gains gains;
  std::vector<Arm> arms;
  double unit = 1;  // of η

 private:
  static constexpr double kSd = 1.5;  // of a coefficient at first, as for a dense feature

  void follow_fields() {
    while (gains.size() < features.fields()) gains.add(features.field_name(gains.size()));
  }

  std::vector<std::vector<Cell>> cells_;  // for each feature, in the order of the arms
};

}  // namespace ulmc
