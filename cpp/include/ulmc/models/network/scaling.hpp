// From a row to the network's inputs: the arcsinh of each standardised feature, which tames tails
// and frees it of its units. Sparse entries share some further inputs, by a hash of their field.
#pragma once

#include "ulmc/models/network/perceptron.hpp"
#include "ulmc/random/engine.hpp"
#include "ulmc/support/snapshot.hpp"

namespace ulmc {

class InputScaling {
 public:
  InputScaling(Index features, Index slots)
      : slots_(slots), centre_(features + slots), factor_(centre_) {}

  Index width() const { return centre_.size(); }

  // The row's features, and then its entries' sums.
  void spread(Values dense, Entries entries, Entries more, std::vector<double>& out) const {
    out.assign(dense.begin(), dense.end());
    out.resize(width());
    for (const Entries& part : {more, entries}) {
      for (Index k = 0; k < part.size() && slots_ > 0; ++k)
        out[dense.size() + (mix(2, field_of(part.ids[k])) % slots_ + index_of(part.ids[k])) %
                               slots_] += part.values[k];
    }
  }

  void encode(Values row, std::vector<Input>& out) const {
    out.assign(1, {std::int32_t(width()), float(kConstant)});
    for (Index j = 0; j < width(); ++j) {
      const float z = std::clamp((row[j] - centre_[j]) * factor_[j], -1e15, 1e15);
      if (z != 0) out.push_back({std::int32_t(j), z});
    }
    for (Input& input : std::span(out).subspan(1)) {
      const float z = std::abs(input.value);
      input.value = std::copysign(length_ * std::log(z + std::sqrt(z * z + 1)), input.value);
    }
  }

  void decode(Inputs inputs, double* row) const {
    std::ranges::copy(centre_, row);
    for (const auto [j, value] : inputs.subspan(1)) {
      if (j < width() && factor_[j] > 0)
        row[j] += std::sinh(std::clamp(value / length_, -50.0, 50.0)) / factor_[j];
    }
  }

  // Takes over the columns that have moved far, and returns whether there were any. The others
  // stay, since a change spoils what has been learned.
  bool follow(const InputScaling& fresh) {
    bool moved = false;
    for (Index j = 0; j < width(); ++j) {
      const double now = fresh.factor_[j],
                   shift = std::abs(fresh.centre_[j] - centre_[j]) * now / kSteep;
      if (now == 0 || (shift < 1.5 && now < 4 * factor_[j] && factor_[j] < 4 * now)) continue;
      centre_[j] = fresh.centre_[j], factor_[j] = now, moved = true;
    }
    if (fresh.length_ > 1.5 * length_ || length_ > 1.5 * fresh.length_)
      length_ = fresh.length_, moved = true;
    return moved;
  }

  // `rows` holds whole rows. A centre is the median, which leaves one-hot rows sparse.
  void measure(Values rows) {
    const Index count = std::ssize(rows) / width();
    std::vector<double> column(count);
    const auto median = [](std::span<double> values) {
      std::ranges::nth_element(values, values.begin() + values.size() / 2);
      return values[values.size() / 2];
    };
    double energy = 0;
    for (Index j = 0; j < width(); ++j) {
      for (Index i = 0; i < count; ++i) column[i] = rows[i * width() + j];
      const double before = std::exchange(centre_[j], median(column));
      Index varied = 0;
      for (const double value : column) {
        if (std::abs(value - centre_[j]) > 1 / kLargest)
          column[varied++] = std::abs(value - centre_[j]);
      }
      if (varied == 0) {
        if (centre_[j] != before) factor_[j] = 0;
        continue;
      }
      const std::span gaps = std::span(column).first(varied);
      const double cap = 10 * median(gaps);
      double total = 0;
      for (const double gap : gaps) total += std::min(gap, cap);
      factor_[j] = kSteep * varied / total;
      for (const double gap : gaps) energy += square(std::asinh(gap * factor_[j])) / count;
    }
    length_ = 1 / std::sqrt(std::max(energy, 0.25));
  }

  // The first departure from a constant is all there is to know of a column's scale.
  bool observe(Values row) {
    bool departed = false;
    for (Index j = 0; j < width(); ++j) {
      const double gap = std::abs(row[j] - centre_[j]);
      if (factor_[j] == 0 && gap > 1 / kLargest) factor_[j] = kSteep / gap, departed = true;
    }
    return departed;
  }

  void keep(const Snapshot& snapshot) {
    snapshot("centre", centre_), snapshot("factor", factor_), snapshot("length", length_);
  }

 private:
  // The constant input, and a scale's worth of z. With less z, small gaps beside outliers are lost.
  static constexpr double kConstant = 0.55, kSteep = 2.3;

  Index slots_;
  Vector centre_, factor_;
  double length_ = 1;  // gives the inputs a length of about 1 together
};

}  // namespace ulmc
