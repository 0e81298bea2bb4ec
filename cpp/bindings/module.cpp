#include "python.hpp"

namespace {

// Runs in the baseline module, which any CPU of the architecture can execute.
std::vector<std::string> supported_levels() {
  std::vector<std::string> levels{"baseline"};
#if defined(__x86_64__)
#define HAS(feature) __builtin_cpu_supports(feature)
  if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))) return levels;
  levels.push_back("v3");
  if (HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw") && HAS("avx512cd")) {
    levels.push_back("v4");
  }
#endif
  return levels;
}

}  // namespace

PYBIND11_MODULE(ULMC_MODULE, module) {
  module.attr("version") = ULMC_VERSION;
  module.def("supported_levels", &supported_levels);
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const ulmc::Divergence& error) {
      py::set_error(PyExc_FloatingPointError, error.what());
    }
  });
  ulmc::bind_numerics(module);
  ulmc::bind_policies(module);
}
