// The policies' cores. Arms are positions here; labels, locks and shapes are Python's business.
#include "python.hpp"
#include "ulmc/models/families.hpp"
#include "ulmc/policy/location_arms.hpp"
#include "ulmc/policy/shared.hpp"
#include "ulmc/policy/thompson.hpp"

namespace ulmc {
namespace {

using Positions = std::vector<std::int64_t>;

template <class Field>
void read(const py::dict& source, const char* name, Field& field) {
  if (source.contains(name) && !source[name].is_none()) field = source[name].cast<Field>();
}

PolicySettings policy_settings(const py::dict& source) {
  PolicySettings settings;
  Sampler& sampler = settings.sampler;
  sampler.scheme = scheme_named(source["integrator"].cast<std::string>());
  sampler.estimator = estimator_named(source["gradient"].cast<std::string>());
  read(source, "step_size", sampler.step_size);
  read(source, "noise_amplitude", sampler.noise_amplitude);
  read(source, "steps", sampler.steps);
  read(source, "batch_size", sampler.batch_size);
  read(source, "friction", sampler.friction);
  read(source, "precondition", sampler.precondition);
  read(source, "temperature", settings.temperature);
  read(source, "explore", settings.explore);
  read(source, "smoothing", settings.smoothing);
  read(source, "fixed_contexts", settings.fixed_contexts);
  read(source, "half_life", settings.half_life);
  read(source, "max_history", settings.max_history);
  read(source, "seed", settings.seed);
  return settings;
}

void read_model(const py::dict& source, RegressionSettings& settings) {
  const py::object family = source["family"];
  settings.likelihood = py::isinstance<py::str>(family) ? family_named(family.cast<std::string>())
                                                        : python_likelihood(family);
  read(source, "features", settings.features);
  read(source, "refuse_outliers", settings.refuse_outliers);
  read(source, "intercept", settings.prior.intercept);
  read(source, "prior_mean", settings.prior.slope_mean);
  read(source, "prior_sd", settings.prior.slope_sd);
  read(source, "intercept_mean", settings.prior.intercept_mean);
  read(source, "intercept_sd", settings.prior.intercept_sd);
  read(source, "noise_sd", settings.prior.noise_sd);
}

void read_model(const py::dict& source, LocationSettings& settings) {
  read(source, "noise_sd", settings.noise_sd);
  read(source, "prior_mean", settings.prior_mean);
  read(source, "prior_sd", settings.prior_sd);
}

template <class Policy>
py::dict save(Policy& policy) {
  State state;
  policy.serialize(Archive::writer(state));
  py::dict arrays;
  for (auto& [name, values] : state) arrays[name.c_str()] = array_of(std::exchange(values, {}));
  return arrays;
}

template <class Policy>
void restore(Policy& policy, const py::dict& arrays) {
  State state;
  for (const auto& [name, object] : arrays) {
    const Array<double> values = doubles(object);
    state[py::cast<std::string>(name)].assign(values.data(), values.data() + values.size());
  }
  policy.serialize(Archive::reader(state));
}

template <class Arms>
void bind_walker(py::module_& module, const char* name) {
  py::class_<Walker<Arms>>(module, name)
      .def("draw", [](Walker<Arms>& walker, Index count, Index thinning, const Cancel* cancel) {
        Array<double> draws({count, walker.dimension()});
        double* out = draws.mutable_data();
        {
          LongCall call(&walker.arms(), true, cancel);
          walker.draw(count, thinning, out);
        }
        return draws;
      });
}

template <class Policy, class Arms>
py::class_<Policy> bind_arm_set(py::module_& module, const char* name) {
  return py::class_<Policy>(module, name)
      .def(py::init([](const py::dict& settings, Index arms) {
        typename Arms::Settings description{};
        read_model(settings, description);
        auto policy = std::make_unique<Policy>(description, policy_settings(settings));
        interruptibly(nullptr, [&] {
          for (Index arm = 0; arm < arms; ++arm) policy->add_arm();
        });
        return policy;
      }))
      .def("add_arm",
           [](Policy& policy) {
             LongCall call(&policy.arms(), false);
             policy.add_arm();
           })
      .def("remove_arm",
           [](Policy& policy, Index arm) {
             LongCall call(&policy.arms(), false);
             policy.remove_arm(arm);
           })
      .def("update",
           [](Policy& policy, Index arm, py::handle reward, py::handle context, double weight) {
             const Array<double> features = doubles(context);
             std::optional<Array<double>> vector;
             double scalar;
             if (PyFloat_Check(reward.ptr())) {
               scalar = PyFloat_AS_DOUBLE(reward.ptr());
             } else {
               vector = doubles(reward);
             }
             const Observation observation{arm, vector ? span_of(*vector) : Values(&scalar, 1),
                                           span_of(features), weight};
             LongCall call(&policy.arms(), false);
             policy.update(observation);
           })
      .def("update_many",
           [](Policy& policy, const Array<std::int64_t>& arms, const Array<double>& rewards,
              const Array<double>& contexts, const Array<double>& weights) {
             const Observations batch{span_of(arms), span_of(rewards), span_of(contexts),
                                      span_of(weights)};
             LongCall call(&policy.arms(), policy.arms().suits_refit(batch.size()));
             policy.update_many(batch);
           })
      .def("walker", &Policy::walker, py::keep_alive<0, 1>())
      .def(
          "fresh_walker",
          [](const Policy& policy, std::uint64_t seed, Index chain, const Cancel* cancel) {
            LongCall call(&policy.arms(), true, cancel);
            return Walker<Arms>(policy.arms(), 0, policy.settings().sampler, mix(seed, chain));
          },
          py::keep_alive<0, 1>())
      .def("save", &save<Policy>)
      .def("restore", &restore<Policy>);
}

// `ask` makes the policy's own kind of question from Python's, and hands it to a function.
template <class Policy>
void bind_decisions(py::class_<Policy>& type, auto ask) {
  const auto def = [&](const char* name, auto answer, auto convert) {
    type.def(name, [=](Policy& policy, py::handle context, py::handle eligible) {
      return convert(ask(policy, context, eligible,
                         [&](const auto& question) { return answer(policy, question); }));
    });
  };
  const auto same = [](auto result) { return result; };
  const auto array = [](const auto& values) { return array_of(values); };
  def("select", [](Policy& p, auto& q) { return best_of(p.scores(q), p.random()); }, same);
  def("rank", [](Policy& p, auto& q) { return ranking_of(p.scores(q), p.random()); }, same);
  def(
      "decide", [](Policy& p, auto& q) { return decision_of(p.probabilities(q), p.random()); },
      same);
  def("probabilities", [](Policy& p, auto& q) { return p.probabilities(q); }, array);
  def("expected_rewards", [](Policy& p, auto& q) { return p.expected_rewards(q); }, array);
}

template <class Arms>
void bind_thompson(py::module_& module, const char* name) {
  using Policy = Thompson<Arms>;
  auto type = bind_arm_set<Policy, Arms>(module, name);
  // A context of two dimensions has a row for each arm.
  bind_decisions(type, [](Policy& policy, py::handle context, py::handle eligible, auto answer) {
    const Array<double> values = doubles(context);
    const Positions arms = eligible.is_none() ? Positions() : eligible.cast<Positions>();
    const Question question{span_of(values), values.ndim() == 2, arms};
    policy.check(question);
    return interruptibly(&policy.arms(), [&] { return answer(question); });
  });
  type.def("select_many", [](Policy& policy, const Array<double>& contexts, Index count,
                             bool per_arm, const Positions& eligible) {
    const Values values = span_of(contexts);
    return interruptibly(&policy.arms(),
                         [&] { return policy.select_many({values, per_arm, eligible}, count); });
  });
}

}  // namespace

void bind_policies(py::module_& module) {
  bind_walker<RegressionArms>(module, "RegressionWalker");
  bind_walker<LocationArms>(module, "LocationWalker");
  bind_thompson<RegressionArms>(module, "RegressionThompson");
  bind_thompson<LocationArms>(module, "LocationThompson");
  auto shared = bind_arm_set<Shared, RegressionArms>(module, "SharedThompson");
  bind_decisions(shared, [](Shared& policy, py::handle candidates, py::handle, auto answer) {
    const Array<double> rows = doubles(candidates);
    const Values values = span_of(rows);
    return interruptibly(&policy.arms(), [&] { return answer(values); });
  });
}

}  // namespace ulmc
