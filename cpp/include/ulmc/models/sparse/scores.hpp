// What the sparse coefficients add to the scores of one question's arms.
#pragma once

#include "ulmc/models/scoring/scores.hpp"
#include "ulmc/models/sparse/terms.hpp"
#include "ulmc/models/sparse/weights.hpp"

namespace ulmc {

// It has no state: its members are scratch space.
class SparseScores {
 public:
  // Scores one row for each arm. It is read once for the scaled arms, and once for the unscaled.
  void add(const SparseFeatures& features, const SparseWeights& weights,
           const Candidates& candidates, Detail detail, Terms& terms, Scores& scores) {
    for (const bool unscaled : {false, true}) {
      if (std::ranges::count(weights.arms(), unscaled, &SparseWeights::Arm::unscaled) == 0)
        continue;
      terms.read(features, {}, candidates.question.sparse[0], unscaled);
      const Totals totals = sum_terms(features, weights, terms.candidate, detail);
      for (Index i = 0; i < candidates.size; ++i) {
        const SparseWeights::Arm& arm = weights.arms()[candidates.arm(i)];
        if (arm.unscaled != unscaled) continue;
        const Moments prior = arm.is_learned() ? totals.learned
                                               : Moments{arm.given.mean * totals.values,
                                                         arm.given.variance * totals.squares, 0};
        const Moments change = changes_[candidates.arm(i) / kLanes][candidates.arm(i) % kLanes];
        scores[i].centre += prior.mean + change.mean;
        scores[i].independent_variance += std::max(0.0, prior.per_arm + change.per_arm);
        if (detail < Detail::kPosterior) continue;
        const double shared = std::max(0.0, prior.shared + change.shared);
        scores.loadings.push_back({i, scores.factors, std::sqrt(shared)});
      }
    }
    if (detail == Detail::kPosterior) ++scores.factors;
  }

 private:
  // The mean of the sparse sum, and its variances from the arm's γ and from β.
  struct Moments {
    double mean = 0, per_arm = 0, shared = 0;
  };
  struct BlockMoments {
    Moments operator[](Index lane) const { return {mean[lane], per_arm[lane], shared[lane]}; }

    Lanes mean = Lanes::Zero(), per_arm = Lanes::Zero(), shared = Lanes::Zero();
  };
  // A term's β, and what it follows from.
  struct Shared {
    Variances variances;
    Cell sums;
    Normal beta;
  };
  struct Totals {
    Moments learned;                 // for an arm that has a learned prior and no cells
    double values = 0, squares = 0;  // Σ z and Σ z², for an arm whose prior the user gave
  };

  // Sums the terms as for an arm with no cells, and sets `changes_` to what each arm's cells add to
  // that. The work is then in proportion to the cells that exist.
  [[gnu::flatten]] Totals sum_terms(const SparseFeatures& features, const SparseWeights& weights,
                                    std::span<const Term> terms, Detail detail) {
    changes_.assign((weights.arms().size() + kLanes - 1) / kLanes, {});
    for (const Term& term : terms) weights.prefetch(term.feature);
    if (shared_.size() < terms.size()) shared_.resize(terms.size());
    // The sums are gathered first, so that this loop waits for no later division.
    for (Index k = 0; const auto [id, z, feature] : terms) {
      Shared& each = shared_[k++];
      each.variances = weights.variances(features, {id}, feature);
      each.sums = weights.others(feature, each.variances, SparseWeights::kNoArm);
    }
    double values = 0, squares = 0, mean = 0, per_arm_sum = 0, shared_sum = 0;
    for (Index k = 0; const auto [id, z, feature] : terms) {
      Shared& each = shared_[k++];
      each.beta = SparseWeights::shared(each.variances.shared, each.sums);
      values += z;
      squares += z * z;
      mean += z * each.beta.mean;
      per_arm_sum += z * z * each.variances.per_arm;
      shared_sum += z * z * each.beta.variance;
    }
    for (Index k = 0; const auto [id, z, feature] : terms) {
      const Normal shared = shared_[k].beta;
      const double per_arm_variance = shared_[k++].variances.per_arm;
      for (const Cells& cells : weights.cells(feature)) {
        const SparseWeights::Block& block = weights.block(cells.block);
        const Lanes precision = cells.precision.max(0.0);
        const Lanes per_arm = block.learned * per_arm_variance + block.given_variance;
        const Lanes gain = per_arm / (precision * per_arm + block.divisor);
        // The fraction of γ's variance that the rows remove.
        const Lanes explained = precision * gain;
        const Lanes shift = block.learned * (shared.mean - block.given_mean);
        BlockMoments& change = changes_[cells.block];
        change.mean += z * (cells.information - precision * shift) * gain;
        change.per_arm -= z * z * per_arm * explained;
        if (detail < Detail::kPosterior) continue;
        // β's variance is multiplied by (1 - explained)², a change of explained (explained - 2).
        change.shared += z * z * shared.variance * block.learned * explained * (explained - 2);
      }
    }
    return {{mean, per_arm_sum, shared_sum}, values, squares};
  }

  std::vector<BlockMoments> changes_;  // by block
  std::vector<Shared> shared_;         // by term
};

}  // namespace ulmc
