// Stochastic-gradient Langevin on a perceptron's weights. Their prior is N(start, 4), for a random
// start: centred on zero, it would pull the units together. U is divided by the rows' weight, as
// the paper's u = 1/L does, so that one step size serves any number of rows.
#pragma once

#include <deque>

#include "ulmc/models/glm/families/likelihood.hpp"
#include "ulmc/models/network/perceptron.hpp"
#include "ulmc/sampling/sampler.hpp"

namespace ulmc {

struct NetworkRow {
  Index arm;
  double reward, weight;
  double time;          // in half-lives
  double priority = 1;  // how often it is drawn: by how wrong it was the last time
  std::vector<Input> inputs;

  Index size() const { return 10 + std::ssize(inputs); }
};

// η = level + unit o, and a row's loss is its likelihood's, over `noise`.
struct Link {
  const Likelihood& likelihood;
  double level, unit, noise;
  double curvature;  // a typical one, in η

  double information() const { return curvature * square(unit) / noise; }
};

struct NetworkTuning {
  Scheme scheme;
  double step_size, friction, temperature;
  Index batch_size;
};

class NetworkChain {
 public:
  NetworkChain(Perceptron shape, Random& random) : net(shape), hidden_(net.units()) {
    resize(net.head(0), 1, random);
  }

  void add_arms(Index count, Random& random) {
    resize(start_.size() + count * net.units(), kHead, random);
  }

  void remove_arm(Index arm, Random& random) {
    for (Vector* each : {&start_, &phase_.x, &phase_.v, &mean})
      std::copy(each->begin() + net.head(arm + 1), each->end(), each->begin() + net.head(arm));
    resize(start_.size() - net.units(), 0, random);
    std::erase_if(rows, [&](const NetworkRow& row) { return row.arm == arm; });
    for (NetworkRow& row : rows) row.arm -= row.arm > arm;
    count_priorities();
  }

  const Vector& position() const { return phase_.x; }

  void add(NetworkRow row) { priorities_ += rows.emplace_back(std::move(row)).priority; }
  void drop_oldest() { priorities_ -= rows.front().priority, rows.pop_front(); }

  // ∇U over the data's precision, `weight` × information. The batch always has the newest row.
  void gradient(const Vector& theta, const Link& link, double weight, double now, Index batch_size,
                Random& random, Vector& out) {
    out = (theta - start_) * (kPrior / (kFewest + weight * link.information()));
    const Index count = std::ssize(rows), size = std::min(count, batch_size);
    double total = 0;
    drawn_.clear();
    for (Index k = 0; k < size; ++k) {
      Index i = count - 1 - k;
      while (size < count && k > 0 && random.uniform() > rows[i = random.below(count)].priority) {
      }
      const double chance = size == count ? 1 : k > 0 ? rows[i].priority * count / priorities_ : 1;
      total +=
          drawn_.emplace_back(&rows[i], rows[i].weight * std::exp2(rows[i].time - now) / chance)
              .second;
    }
    const double scale =
        weight * link.information() / (kFewest + weight * link.information()) / total;
    for (const auto& [row, share] : drawn_) {
      net.activate(theta, row->inputs, hidden_);
      const double eta = link.level + link.unit * net.output(theta, hidden_, row->arm);
      const double slope =
          std::clamp(link.likelihood.slope_at(eta, row->reward) / (link.curvature * link.unit),
                     -kSteepest, kSteepest);
      net.add_gradient(theta, row->inputs, hidden_, row->arm, scale * share * slope, out);
      const double priority = std::min(1.0, kLeastPriority + std::abs(slope) * kPriority);
      priorities_ += priority - std::exchange(row->priority, priority);
    }
  }

  void step(const Link& link, double weight, double now, const NetworkTuning& tuning,
            Random& random) {
    // An integrator is dear to make, so the precision that it assumes moves by 9% at a time.
    const double heat =
        tuning.temperature /
        std::exp2(std::round(8 * std::log2(kFewest + weight * link.information())) / 8);
    const std::tuple wanted(tuning.scheme, tuning.step_size, tuning.friction, heat);
    if (std::exchange(made_for_, wanted) != wanted)
      integrator_ = make_integrator(tuning.scheme, {tuning.step_size, tuning.friction, 1, heat});
    const auto force = [&](const Vector& theta, Vector& out) {
      gradient(theta, link, weight, now, tuning.batch_size, random, out);
    };
    run(*integrator_, phase_, std::ref(force), random, 1);
    if (++steps_ % 4 != 0) return;
    if (!within(phase_.x, 1e6)) phase_.x = mean, phase_.v.setZero();  // a step that the user chose
    mean += (phase_.x - mean) * std::max(kMeanRate, 8.0 / (steps_ + 4));
  }

  void keep(const Snapshot& snapshot) {
    snapshot("start", start_), snapshot("x", phase_.x), snapshot("v", phase_.v),
        snapshot("mean", mean);
    snapshot("steps", steps_);
    std::vector<double> flat;
    for (const NetworkRow& row : rows) {
      flat.insert(flat.end(), {1.0 * row.arm, row.reward, row.weight, row.time, row.priority,
                               1.0 * row.inputs.size()});
      for (const auto [index, value] : row.inputs) flat.insert(flat.end(), {1.0 * index, value});
    }
    snapshot("rows", flat), snapshot("priorities", priorities_);
    const Index arms = (start_.size() - net.head(0)) / net.units();
    for (Values rest = flat; snapshot.reading() && !rest.empty();) {
      snapshot.require(rest.size() >= 6 && rest[4] >= kLeastPriority && rest[5] >= 1, "rows");
      rows.push_back(
          {snapshot.below(rest[0], arms, "rows"), rest[1], rest[2], rest[3], rest[4], {}});
      Index count = snapshot.below(rest[5], (std::ssize(rest) - 6) / 2 + 1, "rows");
      for (rest = rest.subspan(6); count-- > 0; rest = rest.subspan(2))
        rows.back().inputs.push_back(
            {std::int32_t(snapshot.below(rest[0], net.inputs(), "rows")), float(rest[1])});
    }
    if (snapshot.reading() && rows.empty()) priorities_ = 0;
  }

  Perceptron net;
  Vector mean;  // of the recent states, which scores better than any one of them
  std::deque<NetworkRow> rows;

 private:
  static constexpr double kPrior = 0.25;  // a precision
  static constexpr double kHead =
      0.04;  // the sd of an output's start. With more, luck picks the arms.
  static constexpr double kFewest = 3.5;  // added to the data's precision, or first steps overshoot
  static constexpr double kSteepest = 8;  // residuals beyond this push no harder
  // A row's priority when it is right, and for each unit of residual.
  static constexpr double kLeastPriority = 0.125, kPriority = 0.5;
  static constexpr double kMeanRate =
      0.1;  // every fourth step. With less it lags; with more it is noisy.

  void resize(Index size, double sd, Random& random) {
    const Index kept = std::min(size, start_.size());
    for (Vector* each : {&start_, &phase_.x, &phase_.v, &phase_.gradient, &mean}) {
      const Vector old = std::exchange(*each, Vector(size));
      each->head(kept) = old.head(kept);
    }
    for (Index j = kept; j < size; ++j)
      mean[j] = phase_.x[j] = start_[j] = sd * random.normals(1)[0];
  }

  void count_priorities() {
    priorities_ = 0;
    for (const NetworkRow& row : rows) priorities_ += row.priority;
  }

  Vector start_, hidden_;
  Phase phase_{0};
  double priorities_ = 0;
  Index steps_ = 0;
  std::vector<std::pair<NetworkRow*, double>> drawn_;
  std::optional<Integrator> integrator_;
  std::tuple<Scheme, double, double, double> made_for_{};
};

}  // namespace ulmc
