// Learns the sparse coefficients' Gaussian part (weights.hpp) by expectation propagation (EP). A
// visit to a row recomputes its entries' quadratics given all the other rows. Visiting old rows
// again corrects for correlations which a single pass misses.
#pragma once

#include "ulmc/models/glm/arms.hpp"
#include "ulmc/models/sparse/rows.hpp"
#include "ulmc/models/sparse/terms.hpp"
#include "ulmc/models/sparse/weights.hpp"

namespace ulmc {

class SparseInference {
 public:
  // One coefficient of a new row, whose term is z × the coefficient.
  struct Coefficient {
    Name name = {};
    Index feature = -1;
    double z = 0;
    Variances variances = {};  // of its field
    Cell others = {};
    Cells* cells = nullptr;  // of the arm's block, if there are any
    Normal prior = {}, posterior = {};
  };

  struct Prediction {
    Normal eta;                                 // the sparse sum
    std::span<const Coefficient> coefficients;  // valid until the next prediction
  };

  explicit SparseInference(const GlmArms& dense)
      : weights(/*pools=*/!dense.options.shared && dense.is_policy(),
                /*can_be_sharp=*/!dense.likelihood().has_unbounded_rewards()) {}

  [[gnu::flatten]] Prediction predict(const SparseFeatures& features, const Terms& terms,
                                      Index arm) {
    // The list only grows, since clearing its elements would cost as much as filling them.
    std::size_t count = 0;
    terms.for_each(features, [&](Name name, Index feature, double z) {
      weights.prefetch(feature);
      if (count == coefficients_.size()) [[unlikely]]
        coefficients_.emplace_back();
      Coefficient& each = coefficients_[count++];
      each.name = name;
      each.feature = feature;
      each.z = z;
    });
    const std::span<Coefficient> coefficients(coefficients_.data(), count);
    for (Coefficient& each : coefficients) {
      each.variances = weights.variances(features, each.name, each.feature);
      each.others = weights.others(each.feature, each.variances, arm);
      each.cells = weights.find_cells(each.feature, arm);
    }
    Normal eta;
    for (Coefficient& each : coefficients) {
      each.prior = weights.prior(each.others, each.variances, arm);
      each.posterior = weights.posterior(each.prior, weights.cell(each.cells, arm), arm);
      eta.mean += each.z * each.posterior.mean;
      eta.variance += square(each.z) * each.posterior.variance;
    }
    predicted_sum_ = eta;
    predicted_divisor_ = weights.arms()[arm].divisor;
    return {eta, coefficients};
  }

  // Returns a new row, with no quadratics or inflation yet. It also adds the row's new features,
  // and updates the fields' variances.
  SparseRow prepare(const Prediction& prediction, const Observation& given,
                    SparseFeatures& features, const GlmArms& dense) {
    SparseRow row{.arm = given.arm,
                  .reward = given.reward[0],
                  .weight = given.weight,
                  .other_terms = given.offset,
                  .offset = given.offset + prediction.eta.mean,
                  .dense = {given.context.begin(), given.context.end()}};
    if (prediction.coefficients.empty()) return row;
    add_entries(prediction.coefficients, features, row);
    if (weights.arms()[row.arm].is_learned()) add_derivatives(prediction.coefficients, row);
    Heartbeat::report(300.0 * row.size());
    copy_scales(row.arm, dense);
    const Likelihood& likelihood = dense.likelihood();
    const double weight = row.weight * inflation / weights.arms()[row.arm].noise;
    const double eta = dense.predict(row.arm, row.dense) + row.offset;
    const double variance = prediction.eta.variance;
    const auto [slope, curvature] = likelihood.derivatives_at(eta, row.reward);
    weights.fields.step(features, weight * slope, weight * curvature);
    const Quadratic quadratic = expand_new_row(likelihood, eta, variance, row.reward, weight);
    row.dense_fraction = dense_fraction(weight * quadratic.curvature, variance);
    return row;
  }

  // Takes the entries of grown features out of a row, and their quadratics out of the cells. The
  // dense arms' offset and fraction are then for the entries that are left.
  void drop_grown(SparseRow& row, const SparseFeatures& features, const GlmArms& dense) {
    std::erase_if(row.entries, [&](const SparseRow::Entry& entry) {
      if (!features.is_grown(entry.feature)) return false;
      Cells& cells = weights.find_or_add_cells(entry.feature, row.arm);
      cells.precision[row.arm % kLanes] -= entry.precision;
      cells.information[row.arm % kLanes] -= entry.information;
      return true;
    });
    const double eta = dense.predict(row.arm, row.dense) + row.offset;
    const double precision = row.weight / weights.arms()[row.arm].noise *
                             dense.likelihood().curvature_at(eta, row.reward);
    const Normal sum = cavity_of(row);
    row.offset = row.other_terms + sum.mean;
    row.dense_fraction = dense_fraction(precision, sum.variance);
  }

  // One EP update of a row's quadratics.
  void visit(SparseRow& row, const GlmArms& dense) {
    if (row.entries.empty()) return;
    copy_scales(row.arm, dense);
    update_quadratics(row, cavity_of(row), dense);
  }

  // The same for the row that was last predicted. Its prediction was given all the other rows, so
  // it serves as the cavity, unless the cells' scale has changed since.
  void visit_new(SparseRow& row, const GlmArms& dense) {
    if (row.entries.empty()) return;
    copy_scales(row.arm, dense);
    if (weights.arms()[row.arm].divisor != predicted_divisor_) return visit(row, dense);
    if (visited_.size() < row.entries.size()) visited_.resize(row.entries.size());
    for (Index k = 0; k < std::ssize(row.entries); ++k) {
      const Coefficient& each = coefficients_[k];
      visited_[k].cells =
          each.cells ? each.cells : &weights.find_or_add_cells(row.entries[k].feature, row.arm);
      visited_[k].cavity = each.posterior;
    }
    update_quadratics(row, predicted_sum_, dense);
  }

  // Multiplies every cell.
  void scale(double factor) {
    weights.scale(factor);
    predicted_divisor_ = 0;  // No divisor is 0, so this marks the prediction as stale.
  }

  // Copies the dense arms' unit and dispersions.
  void copy_scales(const GlmArms& dense) {
    for (Index arm = 0; arm < dense.size(); ++arm) copy_scales(arm, dense);
  }

  SparseWeights weights;
  // The factor of a new row's weight, and of the cells' divisors. Raising it forgets the old rows
  // without a pass over them.
  double inflation = 1;

 private:
  // One coefficient of the row that is being visited.
  struct Visited {
    Cells* cells;
    Cell others;    // the other arms' sums (`SparseWeights::others`)
    Normal cavity;  // the posterior without this row
  };

  // Integrating out the sparse sum divides a row's precision by 1 + precision × variance.
  static double dense_fraction(double precision, double variance) {
    return std::max(1 / (1 + precision * variance), 1e-100);
  }

  // The distribution of a row's sparse sum given all the other rows. It also fills `visited_`.
  [[gnu::flatten]] Normal cavity_of(const SparseRow& row) {
    const Index arm = row.arm;
    const Index lane = arm % kLanes;
    if (visited_.size() < row.entries.size()) visited_.resize(row.entries.size());
    Visited* const visited = visited_.data();
    for (const auto& entry : row.entries) weights.prefetch(entry.feature);
    for (Index k = 0; const auto& entry : row.entries) {
      Visited& each = visited[k++];
      each.cells = &weights.find_or_add_cells(entry.feature, arm);
      each.others = weights.others(entry.feature, weights.variances(entry.field), arm);
    }
    Normal sum;
    for (Index k = 0; const auto& entry : row.entries) {
      auto& [cells, others, cavity] = visited[k++];
      const Normal prior = weights.prior(others, weights.variances(entry.field), arm);
      const Cell other_rows{cells->precision[lane] - entry.precision,
                            cells->information[lane] - entry.information};
      cavity = weights.posterior(prior, other_rows, arm);
      sum.mean += entry.value * cavity.mean;
      sum.variance += square(entry.value) * cavity.variance;
    }
    return sum;
  }

  // `eta` is the row's sparse sum given all the other rows, and `visited_` has its terms.
  void update_quadratics(SparseRow& row, Normal eta, const GlmArms& dense) {
    const Index arm = row.arm;
    const Index lane = arm % kLanes;
    const double weight = row.weight;
    eta.mean += dense.predict(row.arm, row.dense) + row.other_terms;
    const Visited* const visited = visited_.data();
    const auto [given, unscaled, divisor, noise] = weights.arms()[arm];
    const Quadratic quadratic =
        expand_new_row(dense.likelihood(), eta.mean, eta.variance, row.reward, weight / noise);
    const double row_precision = weight * quadratic.curvature / noise;
    // A row that would overflow, or that gives NaN, keeps its old quadratics.
    const bool is_safe = std::abs(weight * quadratic.slope(eta.mean)) < 1e200 &&
                         row_precision * eta.variance < 1e200;
    if (!is_safe) return;
    // An entry's new quadratic is the row's, with the other coefficients integrated out.
    const double scaled_weight = weight * divisor / noise;
    for (Index k = 0; auto& entry : row.entries) {
      const auto& [cells, others, cavity] = visited[k++];
      const double z = entry.value;
      const double other_variance = std::max(0.0, eta.variance - z * z * cavity.variance);
      const double scale = scaled_weight * z / (1 + row_precision * other_variance);
      const double precision = scale * z * quadratic.curvature;
      const double information =
          -scale * quadratic.slope(eta.mean - z * (cavity.mean - given.mean));
      cells->precision[lane] += precision - std::exchange(entry.precision, precision);
      cells->information[lane] += information - std::exchange(entry.information, information);
    }
  }

  void add_entries(std::span<const Coefficient> coefficients, SparseFeatures& features,
                   SparseRow& row) {
    row.entries.resize(coefficients.size());
    for (SparseRow::Entry* entry = row.entries.data(); const Coefficient& each : coefficients) {
      const int feature = each.feature >= 0 ? each.feature : features.add(each.name);
      const int field = features.field(feature);
      if (each.feature >= 0 && each.name.context >= 0) features.count_repeat(field);
      *entry++ = {feature, field, each.z};
    }
    weights.grow_to(features);
  }

  // Tells each field how the row's η depends on its variances.
  void add_derivatives(std::span<const Coefficient> coefficients, const SparseRow& row) {
    for (std::size_t k = 0; k < coefficients.size();) {
      const Index field = row.entries[k].field;
      Variances total{0, 0};
      for (; k < coefficients.size() && row.entries[k].field == field; ++k) {
        const auto [per_arm, shared] = derivatives(coefficients[k]);
        total.per_arm += per_arm;
        total.shared += shared;
      }
      weights.fields.add_derivatives(field, total);
    }
  }

  // The derivatives of a term's z × posterior mean with respect to its field's two log variances.
  // `prior` is given the other arms' rows, so its variance is γ's plus what remains of β's.
  static Variances derivatives(const Coefficient& term) {
    const auto& [name, feature, z, field, others, cells, prior, posterior] = term;
    const double precision = 1 / prior.variance;
    const double sensitivity = z * posterior.variance * precision;  // to the prior mean
    const double scaled_shift = (posterior.mean - prior.mean) * precision;
    const double remaining = prior.variance - field.per_arm;
    const double shared =
        field.shared > 0 ? remaining / field.shared * (prior.mean + remaining * scaled_shift) : 0;
    return {sensitivity * field.per_arm * scaled_shift, sensitivity * shared};
  }

  void copy_scales(Index arm, const GlmArms& dense) {
    weights.unit = dense.frame().unit;
    // In a row of many entries, a quadratic depends far more on the other entries' variance than on
    // the noise. So under a learned prior it scales with the unit, as that variance does.
    const double scale = weights.arms()[arm].is_learned() ? square(weights.unit) : 1;
    weights.set_scales(arm, inflation * scale, inflation * dense[arm].fit.data().noise);
  }

  // Scratch space. The first three are of the latest prediction.
  std::vector<Coefficient> coefficients_;
  Normal predicted_sum_;
  double predicted_divisor_ = 0;
  std::vector<Visited> visited_;
};

}  // namespace ulmc
