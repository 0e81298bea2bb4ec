// What the sparse coefficients add to the scores of one question's candidates.
#pragma once

#include "ulmc/models/reward_model.hpp"
#include "ulmc/models/sparse/terms.hpp"
#include "ulmc/models/sparse/weights.hpp"

namespace ulmc {

class SparseScores {
 public:
  const Normal& operator[](Index i) const { return scores_[i]; }
  double terms() const { return terms_; }  // in a typical score

  // One row, for each of the arms. The work follows the cells that exist.
  void of_arms(const SparseWeights& weights, const Candidates& candidates, Terms& terms) {
    terms.read(weights.features, {}, candidates.question.sparse[0]);
    terms_ = terms.own.size();
    arms_.assign(weights.arms.size(), {});
    double total = 0, squares = 0, learned_squares = 0;
    slots_.clear();
    for (const Term& term : terms.own) {
      slots_.push_back(weights.features.find({term.id}));
      __builtin_prefetch(weights.cells(slots_.back()).data());
    }
    for (Index k = 0; const auto [id, z] : terms.own) {
      const Index slot = slots_[k++];
      const double learned = weights.learned({id}, slot);
      total += z, squares += z * z, learned_squares += z * z * learned;
      for (const Cell& cell : weights.cells(slot)) {
        const Normal found = weights.belief(learned, cell);
        arms_[cell.arm].mean += z * (found.mean - weights.arms[cell.arm].given.mean);
        arms_[cell.arm].variance +=
            z * z * (found.variance - weights.prior_variance(learned, cell.arm));
      }
    }
    scores_.resize(candidates.size);
    for (Index i = 0; i < candidates.size; ++i) {
      const Normal given = weights.arms[candidates.arm(i)].given, change = arms_[candidates.arm(i)];
      const double prior = given.variance > 0 ? given.variance * squares : learned_squares;
      scores_[i] = {given.mean * total + change.mean, std::max(0.0, prior + change.variance)};
    }
  }

  // Many rows, for the one arm. Given the context, a feature and its products are one coefficient.
  void of_rows(const SparseWeights& weights, const Candidates& candidates, Terms& terms) {
    const Question& question = candidates.question;
    terms.read_context(weights.features, candidates.features(0), question.context);
    const auto add = [&](Name name, double z, Normal& sum) {
      const Index slot = weights.features.find(name);
      const Normal found = weights.belief(weights.learned(name, slot), weights.cell(slot, 0));
      sum.mean += z * found.mean, sum.variance += z * z * found.variance;
    };
    coefficients_.assign(1, {});  // the context's own effect, which every score has once
    for (const auto [id, z] : terms.context) {
      if (!Terms::is_dense(id)) add({id}, z, coefficients_[0]);
    }
    Slots distinct;
    uses_.clear(), ends_.clear();
    scores_.assign(candidates.size, {coefficients_[0].mean, 0});  // variances are of what differs
    for (Index i = 0; i < candidates.size; ++i) {
      terms.read(weights.features, candidates.features(i), question.sparse[i]);
      uses_.push_back({0, 1});
      for (const auto [id, z] : terms.own) {
        const Index index = 1 + distinct.add(mix(id, 0));
        if (index == std::ssize(coefficients_)) {
          Heartbeat::report(50.0 * terms.context.size());
          Normal& sum = coefficients_.emplace_back();
          if (!Terms::is_dense(id)) add({id}, 1, sum);
          for (const Term& other : terms.context)
            add({id, other.id}, terms.reach * other.value, sum);
        }
        scores_[i].mean += z * coefficients_[index].mean;
        scores_[i].variance += z * z * coefficients_[index].variance;
        uses_.push_back({index, z});
      }
      ends_.push_back(std::ssize(uses_));
    }
    terms_ = (std::ssize(uses_) / candidates.size) * (1.0 + terms.context.size()) - 1;
  }

  // Adds `spread` times a draw's deviation from the mean to each row of `out`, a group's scores.
  void add_deviations(const Candidates& candidates, Index group, double spread, Random& random,
                      Eigen::Ref<Matrix> out) const {
    constexpr Index kBlock = 64;
    const Index count = candidates.shared ? std::ssize(coefficients_) : 1;
    for (Index first = 0; first < out.rows(); first += kBlock) {
      const Index size = std::min(kBlock, out.rows() - first);
      noise_.resize(size * count);
      for (Index j = 0; j < count; ++j) {
        const double sd =
            spread * std::sqrt((candidates.shared ? coefficients_[j] : scores_[group]).variance);
        const float* normals = random.normals(size);
        for (Index k = 0; k < size; ++k) noise_[j * size + k] = sd * normals[k];
      }
      const auto add = [&](Index i, Term use) {
        double* __restrict target = &out(first, i);
        for (Index k = 0; k < size; ++k) target[k] += use.value * noise_[use.id * size + k];
      };
      if (!candidates.shared) add(0, {0, 1});
      for (Index i = 0, at = 0; candidates.shared && i < candidates.size; ++i) {
        while (at < ends_[i]) add(i, uses_[at++]);
      }
      Heartbeat::report(size * (uses_.size() + 10.0 * count));
    }
  }

 private:
  std::vector<Normal> scores_, arms_, coefficients_;
  std::vector<Term> uses_;  // positions in coefficients_, for each candidate up to its end
  std::vector<Index> ends_, slots_;
  double terms_ = 0;
  mutable std::vector<double> noise_;
};

}  // namespace ulmc
