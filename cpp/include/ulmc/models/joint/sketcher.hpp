// Scores a large catalogue in one pass over its rows, as the host holds them.
//
// Given the context, a score is a sum of functions of the candidate's own features, one at a time:
//
//   constant + Σ slope × x + Σ coefficient × cosine(x)
//
// So the context's products are folded into those slopes and coefficients once, and no row is
// widened. Each is a `Sketch`: its mean, and its deviations in a few draws from the Gaussian part.
// The scores' means are then exact, and their covariances are right on average over the draws.
#pragma once

#include "ulmc/models/joint/features.hpp"
#include "ulmc/models/sparse/part.hpp"

namespace ulmc {

class Sketcher {
 public:
  Sketcher(const Candidates& candidates, const GlmArms& dense, const GrownFeatures& grown,
           const SparsePart& sparse, std::uint64_t seed)
      : candidates_(candidates),
        grown_(grown),
        first_own_(candidates.question.dense_context.size()),
        width_(dense.options.given_features() - dense.options.slot_features - first_own_),
        values_(grown.first_derived()),
        lows_(values_.size(), -kLargest),
        highs_(values_.size(), kLargest) {
    Random random(seed);
    read_context();
    fold_dense(dense, random);
    sparse.fold_dense(candidates, [&](std::int64_t id, Normal coefficient, double centre,
                                      double factor, double largest) {
      add_line({grown.position(id), centre, factor, largest, sketch_of(coefficient, random)});
    });
  }

  void describe(Scores& scores) {
    check(0);
    scores.reset(candidates_.size);
    scores.has_chain_variances = true;
    scores.sketches.resize(candidates_.size);
    for (Index i = 0; i < candidates_.size; ++i) {
      if (i % 64 == 0) Heartbeat::report(64 * (100.0 + width_));
      if (i % kTogether == 0) write_linear_parts(i);
      Sketch sketch = sketch_of_row(i);
      scores[i].centre = sketch[kMean];
      sketch *= deviations_only_;
      scores[i].gain = 0;
      scores[i].factor_variance = sketch.square().sum();
      scores.sketches[i] = sketch;
    }
  }

 private:
  static constexpr Index kMean = defaults::kSketchFactors;
  static constexpr Index kTogether = 4;  // rows

  // The term coefficient × clamp((x - centre) × factor, ±largest), for the feature at a position.
  struct Line {
    Index position;
    double centre, factor, largest;
    Sketch coefficient;
  };

  // The coefficients of an axis's shapes.
  struct Curve {
    Index position;
    GrownFeatures::Axis axis;
    std::array<Sketch, GrownFeatures::kShapes> coefficients;
    bool has_cosines = false;
  };

  // Random signs give the variance exactly.
  static Sketch sketch_of(Normal normal, Random& random) {
    Sketch sketch = normal_sketch(random).sign() * std::sqrt(normal.variance / kMean);
    sketch[kMean] = normal.mean;
    return sketch;
  }

  void check(Index i) const {
    in_row(candidates_.row(i), [&] { check_dense("candidate", candidates_.features(i), width_); });
  }

  void read_context() {
    const Question& question = candidates_.question;
    check_dense("context", question.dense_context, first_own_);
    std::ranges::copy(question.dense_context, values_.begin());
    for (Index k = 0; k < question.context.size(); ++k) {
      const auto [at, value] =
          grown_.dense_entry(question.context.ids[k], question.context.values[k]);
      if (at >= 0) values_[at] += value;
    }
  }

  static std::vector<Sketch> sketch_coefficients(const Gaussian& fit, Random& random) {
    std::vector<Sketch> theta(fit.dimension());
    Vector normals(fit.dimension()), deviation(fit.dimension());
    for (Index f = 0; f < kMean; ++f) {
      random.fill_normal(normals);
      fit.colour(normals, deviation);
      for (Index j = 0; j < fit.dimension(); ++j) theta[j][f] = deviation[j] / std::sqrt(kMean);
    }
    for (Index j = 0; j < fit.dimension(); ++j) theta[j][kMean] = fit.centre[j];
    return theta;
  }

  void fold_dense(const GlmArms& dense, Random& random) {
    const Coordinates& coordinates = dense.frame().coordinates;
    const std::vector<Sketch> theta = sketch_coefficients(dense[0].fit.gaussian(), random);
    for (Index j = 0; coordinates.has_intercept() && j < std::ssize(theta); ++j) {
      constant_ += (j == 0 ? 1 : -coordinates.origin()[j]) * theta[j];
    }
    const Sketch* next = theta.data() + coordinates.first_slope();
    for (const double value : values_) constant_ += value * slopes_.emplace_back(*next++);

    const double largest = grown_.is_unscaled ? INFINITY : GrownFeatures::kFarthest;
    for (const GrownFeatures::Axis& axis : grown_.axes) {
      curves_.push_back({grown_.position(axis.id), axis, {}});
      curves_.back().coefficients.fill(Sketch::Zero());
    }
    for (const auto [axis, shape, context] : grown_.derived()) {
      const double factor = context < 0 ? 1 : std::clamp(t_of(curves_[context]), -largest, largest);
      curves_[axis].coefficients[shape] += factor * *next++;
      curves_[axis].has_cosines |= shape > 0;
    }
    for (const auto& [position, axis, coefficients, has_cosines] : curves_) {
      if (is_of_context(axis.id)) continue;
      add_line({position, axis.centre, 1 / axis.scale, largest, coefficients[0]});
    }
    std::erase_if(curves_, [](const Curve& curve) { return !curve.has_cosines; });
  }

  // Adds a line as if it were never clipped, and notes the values for which that holds.
  void add_line(const Line& line) {
    const auto& [position, centre, factor, largest, coefficient] = lines_.emplace_back(line);
    slopes_[position] += factor * coefficient;
    constant_ -= centre * factor * coefficient;
    lows_[position] = std::max(lows_[position], centre - largest / factor);
    highs_[position] = std::min(highs_[position], centre + largest / factor);
    // A feature that rows lack is 0 in them.
    const bool is_own = position < first_own_ + width_;
    clips_always_ |= !is_own && is_outside(position, 0);
  }

  bool is_outside(Index position, double value) const {
    return !(value >= lows_[position]) | !(value <= highs_[position]);
  }
  // The value of a feature in the row that is being scored.
  double value_at(Index position) const {
    const bool is_own = own_ && position >= first_own_ && position < first_own_ + width_;
    return is_own ? own_[position - first_own_] : values_[position];
  }
  double t_of(const Curve& curve) const {
    return (value_at(curve.position) - curve.axis.centre) / curve.axis.scale;
  }

  Sketch sketch_of_row(Index i) {
    own_ = own_features(i);
    Sketch total = linear_parts_[i % kTogether];
    long is_clipped = clips_always_;  // The loop has no branch, so that it is vectorised.
    for (Index j = 0; j < width_; ++j) is_clipped |= is_outside(first_own_ + j, own_[j]);

    const Entries entries = candidates_.entries(i);
    for (Index k = 0; k < entries.size(); ++k) {
      const auto [position, value] = grown_.dense_entry(entries.ids[k], entries.values[k]);
      if (position < 0) continue;
      total += value * slopes_[position];
      is_clipped |= is_outside(position, values_[position] += value);
      written_.push_back(position);
    }
    for (const Curve& curve : curves_) {
      double shapes[GrownFeatures::kShapes]{t_of(curve)};
      GrownFeatures::write_cosines(shapes);
      for (Index k = 1; k < GrownFeatures::kShapes; ++k) total += shapes[k] * curve.coefficients[k];
    }
    if (is_clipped) total -= excess(i);
    for (; !written_.empty(); written_.pop_back()) values_[written_.back()] = 0;
    return total;
  }

  const double* own_features(Index i) const {
    return candidates_.question.features.data() + candidates_.row(i) * width_;
  }

  // Several rows go together, so that they share the loads of the slopes and their sums overlap.
  void write_linear_parts(Index first) {
    constexpr Index kPacks = Sketch::SizeAtCompileTime / kPack;
    static_assert(kPacks * kPack == Sketch::SizeAtCompileTime);
    const double* rows[kTogether];
    Pack totals[kTogether][kPacks];
    for (Index r = 0; r < kTogether; ++r) {
      rows[r] = own_features(std::min(first + r, candidates_.size - 1));
      for (Index p = 0; p < kPacks; ++p) totals[r][p] = load(&constant_[p * kPack]);
    }
    const Sketch* slopes = slopes_.data() + first_own_;
    for (Index j = 0; j < width_; ++j) {
      for (Index r = 0; r < kTogether; ++r) {
        for (Index p = 0; p < kPacks; ++p) totals[r][p] += rows[r][j] * load(&slopes[j][p * kPack]);
      }
    }
    for (Index r = 0; r < kTogether; ++r) {
      for (Index p = 0; p < kPacks; ++p) store(&linear_parts_[r][p * kPack], totals[r][p]);
    }
  }

  // What clipping takes from the row's lines. A value that is not finite also leads here.
  [[gnu::noinline]] Sketch excess(Index i) const {
    check(i);
    Sketch total = Sketch::Zero();
    for (const auto& [position, centre, factor, largest, coefficient] : lines_) {
      const double term = (value_at(position) - centre) * factor;
      total += (term - std::clamp(term, -largest, largest)) * coefficient;
    }
    return total;
  }

  const Candidates& candidates_;
  const GrownFeatures& grown_;
  Index first_own_, width_;  // where a candidate's own features are in a dense row
  // These have an entry for each dense feature that is not derived.
  std::vector<double> values_, lows_, highs_;
  std::vector<Sketch> slopes_;
  Sketch constant_ = Sketch::Zero();
  // This mask clears the mean. Writing to its one entry would stall the next read of the whole.
  Sketch deviations_only_ = (Sketch::LinSpaced(0, kMean) < kMean).cast<double>();
  std::vector<Line> lines_;
  std::vector<Curve> curves_;
  bool clips_always_ = false;
  std::array<Sketch, kTogether> linear_parts_;  // of the latest rows that went together
  // The row that is being scored: its own features, and the positions of its grown entries.
  const double* own_ = nullptr;
  std::vector<Index> written_;
};

}  // namespace ulmc
