// Microbenchmarks of the core, at d = 10, 100 and 1,000. docs/performance.md has the command.
#include <benchmark/benchmark.h>

#include "ulmc/integrators/schemes.hpp"
#include "ulmc/models/glm/families/logistic.hpp"
#include "ulmc/models/glm/fit/arm_fit.hpp"

namespace {

using namespace ulmc;

constexpr Index kRows = 2000, kBatch = 32;

// The machine's limit: multiply-adds in registers, in enough chains to hide their latency.
void multiply_adds(benchmark::State& state) {
  constexpr int kChains = 12, kRepeats = 1000;
  Pack sums[kChains], factor = Pack{} + 0.5;
  for (int k = 0; k < kChains; ++k) sums[k] = factor + k;
  for (auto _ : state) {
    for (int i = 0; i < kRepeats; ++i) {
#pragma GCC unroll 12
      for (Pack& value : sums) value = value * factor + factor;
    }
  }
  double total = 0;
  for (const Pack value : sums) total += sum(value);
  benchmark::DoNotOptimize(total);
  state.SetItemsProcessed(state.iterations() * kRepeats * kChains * kPack);
}

void normals(benchmark::State& state) {
  Random random(0);
  for (auto _ : state) benchmark::DoNotOptimize(random.normals(state.range(0)));
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

// One step on a diagonal Gaussian; an item is a coordinate.
void step(benchmark::State& state, Scheme scheme) {
  constexpr Index kSteps = 100;
  const Index dimension = state.range(0);
  Vector precision(dimension);
  precision.setOnes();
  const auto gradient = [&](const Vector& x, Vector& out) { out = precision.cwiseProduct(x); };
  const Integrator integrator = make_integrator(scheme, {0.1});
  Phase phase(dimension);
  Random random(0);
  while (state.KeepRunningBatch(kSteps)) {
    run(integrator, phase, gradient, random, kSteps);
    benchmark::ClobberMemory();
  }
  state.SetItemsProcessed(state.iterations() * dimension);
}

struct LogisticArm {
  explicit LogisticArm(Index dimension)
      : arm({std::make_shared<Logistic>(), unit_prior(dimension), 1}),
        work(dimension),
        z(dimension) {
    for (Index row = 0; row < kRows; ++row) {
      random.fill_normal(z);
      arm.observe({kAllRows, false, 1}, z, {1.0 * random.below(2), 1, 0, 0}, work, [] {});
    }
  }

  static Prior unit_prior(Index dimension) {
    Prior prior(dimension);
    prior.precision.setOnes();
    return prior;
  }

  ArmFit arm;
  Workspace work;
  Vector z;
  Random random{0};
};

// A logistic gradient; an item is one feature of one row.
void gradient(benchmark::State& state, decltype(&GlmPosterior::remainder) estimate, Index batch) {
  LogisticArm data(state.range(0));
  const auto target = data.arm.current();
  for (auto _ : state) {
    (target.*estimate)(target.gaussian().centre, batch, data.work, data.random, data.z);
    benchmark::ClobberMemory();
  }
  state.SetItemsProcessed(state.iterations() * batch * state.range(0));
}

// A new row's update of the Gaussian part; an item is one of its 2d² multiply-adds.
void rank_one_update(benchmark::State& state) {
  const Index dimension = state.range(0);
  LogisticArm data(dimension);
  Gaussian gaussian = data.arm.current().gaussian();
  Workspace& work = data.work;
  for (auto _ : state) {
    gaussian.pull_back(data.z, 1, work.theta);
    gaussian.absorb(work.theta, 0.1, 0.2, work.a, work.b);
    benchmark::ClobberMemory();
  }
  state.SetItemsProcessed(state.iterations() * 2 * dimension * dimension);
}

#define SIZES RangeMultiplier(10)->Range(10, 1000)
BENCHMARK(multiply_adds);
BENCHMARK(normals)->SIZES;
BENCHMARK_CAPTURE(step, exponential, Scheme::kExponential)->SIZES;
BENCHMARK_CAPTURE(step, ubu, Scheme::kUbu)->SIZES;
BENCHMARK_CAPTURE(step, baoab, Scheme::kBaoab)->SIZES;
BENCHMARK_CAPTURE(step, split, Scheme::kSplit)->SIZES;
BENCHMARK_CAPTURE(step, overdamped, Scheme::kOverdamped)->SIZES;
BENCHMARK_CAPTURE(gradient, full, &GlmPosterior::gradient, kRows)->SIZES;
BENCHMARK_CAPTURE(gradient, minibatch, &GlmPosterior::gradient, kBatch)->SIZES;
BENCHMARK_CAPTURE(gradient, control_variate, &GlmPosterior::remainder, kBatch)->SIZES;
BENCHMARK(rank_one_update)->SIZES;

}  // namespace
