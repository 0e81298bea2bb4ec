// What the sparse coefficients add to the scores of one question's candidates.
#pragma once

#include "ulmc/models/scoring/scores.hpp"
#include "ulmc/models/sparse/terms.hpp"
#include "ulmc/models/sparse/weights.hpp"

namespace ulmc {

// Its members are scratch space.
class SparseScores {
 public:
  // One row, for each of the arms. The arms whose features are raw read it in another way.
  void add_for_arms(const SparseWeights& weights, const Candidates& candidates, Detail detail,
                    Terms& terms, Scores& scores) {
    for (const bool raw : {false, true}) {
      if (std::ranges::count(weights.arms(), raw, &SparseWeights::Arm::raw) == 0) continue;
      terms.read(weights.features, {}, candidates.question.sparse[0], raw);
      const Totals common = sum_terms(weights, terms.own);
      for (Index i = 0; i < candidates.size; ++i) {
        const SparseWeights::Arm& arm = weights.arms()[candidates.arm(i)];
        if (arm.raw != raw) continue;
        const Part prior = arm.is_learned() ? common.learned
                                            : Part{arm.given.mean * common.values,
                                                   arm.given.variance * common.squares, 0};
        const Part change = changes_[candidates.arm(i) / kLanes][candidates.arm(i) % kLanes];
        scores[i].centre += prior.mean + change.mean;
        scores[i].own_variance += std::max(0.0, prior.own + change.own);
        if (detail < Detail::kPosterior) continue;
        const double shared = std::max(0.0, prior.shared + change.shared);
        scores.loadings.push_back({i, scores.factors, std::sqrt(shared)});
      }
    }
    scores.factors += detail == Detail::kPosterior;
  }

  // Many rows, for the one arm. Given the context, a feature and its products are one coefficient,
  // and each such coefficient is a factor.
  void add_for_rows(const SparseWeights& weights, const Candidates& candidates, Detail detail,
                    Terms& terms, Scores& scores) {
    const Question& question = candidates.question;
    const bool raw = weights.arms()[0].raw;
    terms.read_context(weights.features, candidates.features(0), question.context, raw);
    const auto add = [&](Name name, double z, Normal& sum) {
      const Normal found = weights.posterior(name, 0);
      sum.mean += z * found.mean;
      sum.variance += z * z * found.variance;
    };
    Normal context;  // its own effect, which every score has once
    for (const auto [id, z, slot] : terms.context) {
      if (!Terms::is_dense(id)) add({id}, z, context);
    }
    const Index first = scores.factors + 1;
    Slots distinct;
    coefficients_.clear();
    for (Index i = 0; i < candidates.size; ++i) {
      terms.read(weights.features, candidates.features(i), question.sparse[i], raw);
      scores[i].centre += context.mean;
      if (detail == Detail::kPosterior) {
        scores.loadings.push_back({i, first - 1, std::sqrt(context.variance)});
      }
      for (const auto [id, z, slot] : terms.own) {
        const Index index = distinct.add(mix(id, 0));
        if (index == std::ssize(coefficients_)) {
          Heartbeat::report(50.0 * terms.context.size());
          Normal sum;
          if (!Terms::is_dense(id)) add({id}, 1, sum);
          for (const Term& other : terms.context) {
            add({id, other.id}, terms.reach * other.value, sum);
          }
          coefficients_.push_back({sum.mean, std::sqrt(sum.variance)});
        }
        const auto [mean, sd] = coefficients_[index];
        scores[i].centre += z * mean;
        scores[i].factor_variance += square(z * sd);
        scores.loadings.push_back({i, first + index, z * sd});
      }
    }
    scores.factors = first + std::ssize(coefficients_);
  }

 private:
  // A mean, and the variances that are owed to the arm's own slopes and to the shared ones.
  struct Part {
    double mean = 0, own = 0, shared = 0;
  };
  struct Parts {
    Part operator[](Index lane) const { return {mean[lane], own[lane], shared[lane]}; }

    Lanes mean = Lanes::Zero(), own = Lanes::Zero(), shared = Lanes::Zero();
  };
  struct Totals {
    Part learned;  // for an arm of the hierarchy that has no cells
    double values = 0, squares = 0;
  };

  // Also sets how each arm's cells change that. The work follows the cells that exist.
  Totals sum_terms(const SparseWeights& weights, std::span<const Term> terms) {
    changes_.assign((weights.arms().size() + kLanes - 1) / kLanes, {});
    for (const Term& term : terms) weights.prefetch(term.slot);
    shared_.resize(terms.size());
    Totals totals;
    for (Index k = 0; const auto [id, z, slot] : terms) {
      const Variances variances = weights.variances({id}, slot);
      const Cell sums = weights.others(slot, variances, SparseWeights::kNoArm);
      const Normal shared = SparseWeights::shared(variances.shared, sums);
      shared_[k++] = {shared, variances.own};
      totals.values += z;
      totals.squares += z * z;
      totals.learned.mean += z * shared.mean;
      totals.learned.own += z * z * variances.own;
      totals.learned.shared += z * z * shared.variance;
    }
    for (Index k = 0; const auto [id, z, slot] : terms) {
      const auto [shared, own_variance] = shared_[k++];
      for (const Cells& cells : weights.cells(slot)) {
        const SparseWeights::Block& block = weights.block(cells.block);
        const Lanes known = cells.precision.max(0.0);
        const Lanes own = block.learned * own_variance + block.given_variance;
        const Lanes gain = own / (known * own + block.divisor);
        const Lanes explained = known * gain;  // the share of the variance that the rows remove
        const Lanes shift = block.learned * (shared.mean - block.given_mean);
        Parts& change = changes_[cells.block];
        change.mean += z * (cells.pull - known * shift) * gain;
        change.own -= z * z * own * explained;
        change.shared += z * z * shared.variance * block.learned * explained * (explained - 2);
      }
    }
    return totals;
  }

  std::vector<Parts> changes_;                           // by block
  std::vector<std::pair<Normal, double>> shared_;        // each term's β, and the variance of its γ
  std::vector<std::pair<double, double>> coefficients_;  // a mean and an sd
};

}  // namespace ulmc
