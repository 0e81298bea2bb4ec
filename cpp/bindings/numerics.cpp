// The integrators, the random numbers, and likelihoods written in Python.
#include "python.hpp"
#include "ulmc/random/subset.hpp"
#include "ulmc/sampling/integrate.hpp"

namespace ulmc {
namespace {

using namespace py::literals;

void copy_result(const py::object& result, double* out, Index size) {
  const Array<double> values = doubles(result);
  if (values.size() != size) fail("a callback returned ", values.size(), " values, not ", size);
  std::copy_n(values.data(), size, out);
}

// The adapter, in Python, checks what the user's functions return.
class PythonLikelihood final : public Likelihood {
 public:
  explicit PythonLikelihood(py::object adapter) : adapter_(std::move(adapter)) {}

  void loss(Column eta, Column y, Output out) const override { call("loss", eta, y, out); }
  void slope(Column eta, Column y, Output out) const override { call("slope", eta, y, out); }
  void curvature(Column eta, Column y, Output out) const override {
    call("curvature", eta, y, out);
  }
  double mean_reward(double eta) const override {
    py::gil_scoped_acquire held;
    return adapter_.attr("mean_reward")(eta).cast<double>();
  }
  void try_rewards(Values rewards) const override {
    py::gil_scoped_acquire held;
    adapter_.attr("try_rewards")(array_of(rewards));
  }
  double level(const RewardSummary& rewards) const override {
    py::gil_scoped_acquire held;
    return adapter_.attr("level")(array_of(rewards.sample)).cast<double>();
  }

 private:
  void call(const char* name, Column eta, Column y, Output out) const {
    py::gil_scoped_acquire held;
    const auto copy = [](Column values) { return Array<double>(values.size(), values.data()); };
    copy_result(adapter_.attr(name)(copy(eta), copy(y)), out.data(), out.size());
  }

  py::object adapter_;
};

// Advances x and v, both (chains, d), in place. `target` is a callable or (precision, mean).
void integrate_arrays(const py::object& target, Array<double> x, Array<double> v,
                      const std::string& scheme, const Dynamics& dynamics, Index steps,
                      std::uint64_t seed) {
  Random random(seed);
  const auto run = [&, xs = x.mutable_data(), vs = v.mutable_data(), chains = x.shape(0),
                    dimension = x.shape(1)](auto gradient) {
    LongCall call(nullptr);
    integrate(scheme_named(scheme), dynamics, gradient, steps, chains, dimension, xs, vs, random);
  };
  if (py::isinstance<py::tuple>(target)) {
    const auto [precision, mean] = target.cast<std::pair<Array<double>, Array<double>>>();
    return run(QuadraticGradient(span_of(precision), span_of(mean)));
  }
  run([&](const Vector& position, Vector& out) {
    if (!within(position, kLargest)) diverged(dynamics.step_size);
    py::gil_scoped_acquire held;
    copy_result(target(Array<double>(position.size(), position.data())), out.data(), out.size());
  });
}

}  // namespace

std::shared_ptr<const Likelihood> python_likelihood(py::object adapter) {
  return std::make_shared<PythonLikelihood>(std::move(adapter));
}

void bind_numerics(py::module_& module) {
  py::class_<Cancel>(module, "Cancel").def(py::init()).def("request", [](Cancel& cancel) {
    cancel.requested = true;
  });
  py::class_<Dynamics>(module, "Dynamics").def(py::init<double, double, double, double>());
  module.def("integrate", &integrate_arrays);

  // The rest is for the tests.
  module.def("flow_moments", [](const Dynamics& dynamics, double k) {
    const Moments m = flow_moments(dynamics, dynamics.step_size, k);
    return py::dict("x_from_x"_a = m.x_from_x, "x_from_v"_a = m.x_from_v,
                    "x_from_gradient"_a = m.x_from_gradient, "v_from_x"_a = m.v_from_x,
                    "v_from_v"_a = m.v_from_v, "v_from_gradient"_a = m.v_from_gradient,
                    "var_x"_a = m.var_x, "cov_xv"_a = m.cov_xv, "var_v"_a = m.var_v);
  });
  module.def("normals", [](Index count, std::uint64_t seed) {
    return Array<float>(count, Random(seed).normals(count));
  });
  module.def("box_muller", [](const Array<std::uint32_t>& words) {
    Array<float> normals(words.size() / 2 * 2);
    box_muller(words.data(), normals.mutable_data(), words.size() / 2);
    return normals;
  });
  module.def("subsets", [](Index population, Index size, Index count, std::uint64_t seed) {
    Random random(seed);
    Subset subset;
    Array<std::uint32_t> chosen({count, size});
    for (Index i = 0; i < count; ++i) {
      std::ranges::copy(subset.draw(population, size, random), chosen.mutable_data(i));
    }
    return chosen;
  });
}

}  // namespace ulmc
