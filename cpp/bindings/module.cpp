// The extension module. python/ulmc/_core.pyi has its types.
#include "held.hpp"
#include "open_rows.hpp"
#include "tabulating.hpp"
#include "ulmc/limits/limited.hpp"

// The core is compiled once for each instruction set, in a namespace of its own. The build defines
// ULMC_LEVELS as one ULMC_LEVEL(name, whether this CPU runs it) for each of them. Here that
// declares their entry points.
#define ULMC_LEVEL(level, runs) \
  namespace ulmc_##level {      \
    const Core& core();         \
  }
ULMC_LEVELS
#undef ULMC_LEVEL

namespace {

using ulmc::Limited;

// The cores that were built and that this CPU can run, the fastest last.
std::map<std::string, const Core*> usable_cores() {
  std::map<std::string, const Core*> cores;
#define ULMC_LEVEL(level, runs) \
  if (runs) cores[#level] = &ulmc_##level::core();
  ULMC_LEVELS
  return cores;
}

// Turns the core's exceptions into those of ulmc.support.errors.
void translate_exception(std::exception_ptr thrown) {
  const auto raise = [](const char* type, auto... arguments) {
    const py::object kind = py::module_::import("ulmc.support.errors").attr(type);
    py::set_error(kind, kind(arguments...));
  };
  const auto position_or_none = [](Index i) { return i < 0 ? std::nullopt : std::optional(i); };
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const BadInput& error) {
    raise("BadInput", error.what(), position_or_none(error.row), position_or_none(error.feature));
  } catch (const Divergence& error) {
    raise("Divergence", error.what());
  }
}

// Wraps `answer`, which takes a policy and a Question, as a function of (features, eligible, terms)
// and of any further arguments. It passes the result through `convert`.
template <class... More>
auto bind_question(auto answer, auto convert) {
  return [=](Limited& policy, py::handle features, py::handle eligible, py::handle terms,
             More... more) {
    HeldQuestion question(features, eligible, terms);
    return convert(
        long_call(&policy, [&] { return std::invoke(answer, policy, question, more...); }));
  };
}

// The same for a method that the limits have no part in, and that returns numbers.
template <class... More>
auto bind_description(auto method, auto convert) {
  const auto answer = [=](Limited& limited, const Question& question, More... more) {
    return (limited.policy().*method)(question, more...);
  };
  return bind_question<More...>(answer, convert);
}

// Wraps any other method that the limits have no part in.
template <class... Arguments>
auto bind_plain(auto method) {
  return [=](Limited& limited, Arguments... arguments) {
    return long_call(&limited, [&] { return (limited.policy().*method)(arguments...); });
  };
}

std::vector<double> next_probabilities(Limited& policy, const Question& question, double floor) {
  return policy.probabilities(question, floor, /*repetition=*/0);
}

// Makes `count` selections. Each has one row of `features` as its context or, if `is_fixed`, all of
// them as its arms' features.
std::vector<Index> select_many(Limited& policy, py::handle features, py::handle eligible,
                               py::handle terms, Index count, bool is_fixed) {
  const HeldQuestion all(features, eligible, terms);
  if (!is_fixed && all.rows != count) fail("there are ", all.rows, " rows for ", count, " choices");
  Question question = all;
  std::vector<Index> chosen(count);
  LongCall call(&policy, /*cancel=*/nullptr);
  for (Index i = 0; i < count; ++i) {
    if (!is_fixed) {
      question.features = row_of(all.features, count, i);
      question.rows = 1;
      question.sparse = {all.sparse[i], {}};
    }
    chosen[i] = policy.select(question);
  }
  return chosen;
}

std::vector<std::pair<Index, double>> slate(Limited& policy, py::handle features,
                                            py::handle eligible, py::handle terms, double floor,
                                            Index slots, py::handle choose) {
  const HeldQuestion question(features, eligible, terms);
  const Callback callback = choose.is_none() ? Callback() : callback_of(choose);
  return long_call(&policy, [&] { return policy.slate(question, floor, slots, callback); });
}

// `select_arm` and `decide_arm` take the user's arguments unconverted, and return one of the
// arms' `labels`. `reader` is a RowReader if `context` is a dict, and otherwise None.
py::object select_arm(Limited& policy, py::handle reader, py::handle context, const ArmReader& arms,
                      py::handle eligible, py::handle values, py::handle costs, bool minimize,
                      py::tuple labels) {
  const HeldQuestion question(reader, context, arms, eligible, values, costs, minimize);
  return labels[question.position(long_call(&policy, [&] { return policy.select(question); }))];
}

// Returns a Decision. Its own constructor is written in Python, and would be slow.
py::object new_decision(py::object arm, double probability) {
  static PyTypeObject* type = nullptr;  // The GIL guards it. An import may let another thread in.
  if (!type) type = imported_type("ulmc.policies.answers", "Decision");
  const py::tuple fields = py::make_tuple(arm, probability);
  return owned(PyTuple_Type.tp_new(type, py::make_tuple(fields).ptr(), nullptr));
}

py::object decide_arm(Limited& policy, py::handle reader, py::handle context, const ArmReader& arms,
                      py::handle eligible, py::handle values, py::handle costs, bool minimize,
                      py::tuple labels, double floor) {
  const HeldQuestion question(reader, context, arms, eligible, values, costs, minimize);
  const auto [entry, probability] =
      long_call(&policy, [&] { return policy.decide(question, floor); });
  return new_decision(labels[question.position(entry)], probability);
}

py::none update(Limited& policy, std::int64_t arm, py::handle reward, py::handle reader,
                py::handle context, double weight, double time, double slot, py::handle usage) {
  const HeldRows features(context, reader, /*learn=*/true);
  const bool is_scalar = PyFloat_Check(reward.ptr());
  const double scalar = is_scalar ? PyFloat_AS_DOUBLE(reward.ptr()) : 0;
  const std::vector<double> vector = is_scalar ? std::vector<double>() : vector_of(reward);
  const Observations one{.arms = {&arm, 1},
                         .rewards = is_scalar ? Values(&scalar, 1) : vector,
                         .contexts = features.dense,
                         .weights = {&weight, 1},
                         .numbered = false,
                         .sparse = features.sparse,
                         .times = {&time, 1},
                         .slots = {&slot, 1}};
  const auto used = usage.is_none() ? std::vector<double>() : numbers_in<double>(usage);
  long_call(&policy, [&] { policy.learn(one, used); });
  return {};
}

void update_many(Limited& policy, const Array<std::int64_t>& arms, const Array<double>& rewards,
                 py::handle rows, const Array<double>& weights, const Array<double>& times,
                 const std::optional<Array<double>>& slots,
                 const std::optional<Array<double>>& usages, bool of_rewards, bool of_usage) {
  const HeldRows contexts(rows, Py_None, /*learn=*/true);
  const Observations batch{.arms = span_of(arms),
                           .rewards = span_of(rewards),
                           .contexts = contexts.dense,
                           .weights = span_of(weights),
                           .numbered = true,
                           .sparse = contexts.sparse,
                           .times = span_of(times),
                           .slots = slots ? span_of(*slots) : Values()};
  const Values used = usages ? span_of(*usages) : Values();
  long_call(&policy, [&] { policy.learn(batch, used, of_rewards, of_usage); });
}

py::dict save(Limited& policy, bool with_rows) {
  Arrays arrays = long_call(&policy, [&] { return policy.save(with_rows); });
  py::dict saved;
  for (auto& [name, values] : arrays) saved[name.c_str()] = array_owning(std::move(values));
  return saved;
}

void restore(Limited& policy, const py::dict& saved) {
  Arrays arrays;
  for (const auto& [name, values] : saved) arrays[name.cast<std::string>()] = vector_of(values);
  policy.restore(std::move(arrays));
}

struct Chain {
  const Limited& policy;
  std::unique_ptr<Draws> draws;
};

}  // namespace

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator(&translate_exception);
  py::class_<Cancel>(module, "Cancel").def(py::init()).def("request", [](Cancel& cancel) {
    cancel.requested = true;
  });
  py::class_<Chain>(module, "Chain")
      .def("gradients", [](const Chain& chain) { return chain.draws->gradients; })
      .def("step_size", [](const Chain& chain) { return chain.draws->step_size; })
      .def("draw", [](Chain& chain, Index count, Index thinning, const Cancel* cancel) {
        return array_of(
            long_call(&chain.policy, [&] { return chain.draws->next(count, thinning); }, cancel));
      });
  py::class_<Limited>(module, "Policy")
      .def("configure",
           [](Limited& limited, const py::dict& options) {
             const Settings settings = settings_of(options);
             long_call(&limited, [&] { limited.policy().configure(settings); });
           })
      .def("set_limits",
           [](Limited& policy, const std::vector<std::optional<double>>& limits,
              const py::dict& usage) {
             const Settings settings = settings_of(usage);
             long_call(&policy, [&] { policy.set_limits(limits, settings); });
           })
      .def("add_arms",
           [](Limited& policy, const py::dict& model, Index count) {
             const Settings settings = settings_of(model);
             long_call(&policy, [&] { policy.add_arms(settings, count); });
           })
      .def("remove_arm",
           [](Limited& policy, Index arm) { long_call(&policy, [&] { policy.remove_arm(arm); }); })
      .def("update_many", &update_many)
      .def("select", bind_question(&Limited::select, std::identity()))
      .def("select_many", &select_many)
      .def("rank", bind_question(&Limited::rank, std::identity()))
      .def("decide", bind_question<double>(&Limited::decide, std::identity()))
      .def("slate", &slate)
      .def("probabilities", bind_question<double>(&next_probabilities, &array_of))
      .def("expected_rewards", bind_description(&Policy::expected_rewards, &array_of))
      .def("reward_table", &reward_table)
      .def("probability_table", &probability_table)
      .def("observations", bind_description(&Policy::observations, &array_of))
      .def("worth_draws", bind_description<Index>(&Policy::worth_draws, &array_owning))
      .def(
          "chain",
          [](const Limited& limited, Index arm, std::optional<std::uint64_t> seed,
             const Cancel* cancel) {
            const auto start = [&] { return limited.policy().draws(arm, seed); };
            return Chain{limited, long_call(&limited, start, cancel)};
          },
          py::keep_alive<0, 1>())
      .def("spending", &Limited::spending)
      .def("count_decisions", &Limited::count_decisions)
      .def("take_over", &Limited::take_over)
      .def("withdraw_decision", bind_plain(&Policy::withdraw_decision))
      .def("waiting_elsewhere", bind_plain(&Policy::waiting_elsewhere))
      .def("set_waiting_elsewhere", bind_plain<double>(&Policy::set_waiting_elsewhere))
      .def("set_aside", bind_plain(&Policy::set_aside))
      .def("has_learned", bind_plain(&Policy::has_learned))
      .def("first_medians", bind_plain(&Policy::first_medians))
      .def("has_slots", bind_plain(&Policy::has_slots))
      .def("slot_names", bind_plain(&Policy::slot_names))
      .def("reseed", bind_plain<std::uint64_t>(&Policy::reseed))
      .def("sparse_names",
           [](const Limited& limited) { return array_of(limited.policy().sparse_names()); })
      .def("free_forgotten",
           [](Limited& limited) -> py::object {
             const auto kept = bind_plain(&Policy::free_forgotten)(limited);
             return kept ? py::object(array_of(*kept)) : py::none();
           })
      .def("save", &save, py::arg("with_rows") = true)
      .def("restore", &restore);
  const py::object policy_class = module.attr("Policy");
  QuickCall<&update>::add_method(policy_class, "update");
  QuickCall<&select_arm>::add_method(policy_class, "select_arm");
  QuickCall<&decide_arm>::add_method(policy_class, "decide_arm");
  QuickCall<&is_array>::add_function(module, "is_array");
  py::class_<Core, std::unique_ptr<Core, py::nodelete>>(module, "Core")
      .def("policy",
           [](const Core& core, const py::dict& settings, std::uint64_t seed) {
             return std::make_unique<Limited>(core, settings_of(settings), seed);
           })
      .def("integrate",
           [](const Core& core, const py::dict& source, Array<double> x, Array<double> v,
              std::uint64_t seed) {
             const std::span xs(x.mutable_data(), x.size()), vs(v.mutable_data(), v.size());
             long_call(nullptr, [&, settings = settings_of(source), chains = x.shape(0)] {
               core.integrate(settings, chains, xs, vs, seed);
             });
           })
      .def("inspect",
           [](const Core& core, const std::string& kernel, const Array<double>& arguments) {
             return array_of(core.inspect(kernel, span_of(arguments)));
           });
  py::class_<Vocabulary, std::shared_ptr<Vocabulary>>(module, "Vocabulary")
      .def(py::init<std::int64_t, Index, py::list, py::function, py::function>())
      .def("knows", &Vocabulary::knows)
      .def("fix", &Vocabulary::fix)
      .def("add", &Vocabulary::add)
      .def("forget", &Vocabulary::forget)
      .def("places", &Vocabulary::places)
      .def("add_all", &Vocabulary::add_all)
      .def("names", &Vocabulary::names)
      .def("name", &Vocabulary::name);
  py::class_<RowReader>(module, "RowReader")
      .def(py::init<Index, bool, bool, py::dict, py::dict, py::function, py::function, py::function,
                    py::function>())
      .def("set_column", &RowReader::set_column)
      .def("remove_last", &RowReader::remove_last)
      .def("read_records", &RowReader::read_records)
      .def("read_columns", &RowReader::read_columns);
  py::class_<ArmReader>(module, "ArmReader")
      .def(py::init<py::dict, py::object>())
      .def("read", [](const ArmReader& reader, py::handle eligible, py::handle values,
                      py::handle costs, bool minimize) {
        const Offer offer = reader.read(eligible, values, costs, minimize);
        return py::make_tuple(offer.eligible, array_of(offer.terms));
      });
  module.def("moment_levels", &moment_levels);
  module.def("open_rows", &open_rows);
  module.def("token_hash", &token_hash);
  module.attr("version") = ULMC_VERSION;
  module.attr("cores") = py::cast(usable_cores(), py::return_value_policy::reference);
}
