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
      if (std::ranges::count(weights.arms, raw, &SparseWeights::Arm::raw) == 0) continue;
      terms.read(weights.features, {}, candidates.question.sparse[0], raw);
      const Totals common = sum_terms(weights, terms.own);
      for (Index i = 0; i < candidates.size; ++i) {
        const SparseWeights::Arm& arm = weights.arms[candidates.arm(i)];
        if (arm.raw != raw) continue;
        const Part prior = arm.is_learned() ? common.learned
                                            : Part{arm.given.mean * common.values,
                                                   arm.given.variance * common.squares, 0};
        const Part& change = changes_[candidates.arm(i)];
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
    const bool raw = weights.arms[0].raw;
    terms.read_context(weights.features, candidates.features(0), question.context, raw);
    const auto add = [&](Name name, double z, Normal& sum) {
      const Normal found = weights.posterior(name, 0);
      sum.mean += z * found.mean;
      sum.variance += z * z * found.variance;
    };
    Normal context;  // its own effect, which every score has once
    for (const auto [id, z] : terms.context) {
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
      for (const auto [id, z] : terms.own) {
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
  struct Totals {
    Part learned;  // for an arm of the hierarchy that has no cells
    double values = 0, squares = 0;
  };

  // Also sets how each arm's cells change that. The work follows the cells that exist.
  Totals sum_terms(const SparseWeights& weights, std::span<const Term> terms) {
    changes_.assign(weights.arms.size(), {});
    slots_.clear();
    for (const Term& term : terms) {
      slots_.push_back(weights.features.find({term.id}));
      __builtin_prefetch(weights.cells(slots_.back()).data());
    }
    Totals totals;
    for (Index k = 0; const auto [id, z] : terms) {
      const Index slot = slots_[k++];
      const Variances variances = weights.variances({id}, slot);
      const Normal shared = weights.shared(slot, variances);
      totals.values += z;
      totals.squares += z * z;
      totals.learned.mean += z * shared.mean;
      totals.learned.own += z * z * variances.own;
      totals.learned.shared += z * z * shared.variance;
      const double precision = 1 / variances.own;
      for (const Cell& cell : weights.cells(slot)) {
        const SparseWeights::Arm& arm = weights.arms[cell.arm];
        const Normal prior = arm.is_learned() ? Normal{shared.mean, variances.own} : arm.given;
        const Normal found = weights.posterior(prior, cell);
        Part& change = changes_[cell.arm];
        change.mean += z * (found.mean - prior.mean);
        change.own += z * z * (found.variance - prior.variance);
        if (!arm.is_learned()) continue;
        change.shared += z * z * shared.variance * (square(found.variance * precision) - 1);
      }
    }
    return totals;
  }

  std::vector<Part> changes_;
  std::vector<Index> slots_;
  std::vector<std::pair<double, double>> coefficients_;  // a mean and an sd
};

}  // namespace ulmc
