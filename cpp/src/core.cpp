// The core for one instruction set. The build gives each its own names for `ulmc` and `Eigen`.
#include "kernels.hpp"
#include "ulmc/models/independent.hpp"
#include "ulmc/models/location/arms.hpp"
#include "ulmc/models/network/model.hpp"
#include "ulmc/models/parametric/arms.hpp"
#include "ulmc/models/revenue.hpp"
#include "ulmc/policy/policy.hpp"
#include "ulmc/sampling/integrate.hpp"

namespace ulmc {

template <RewardModel Model>
std::unique_ptr<Policy> policy_of(const Settings& settings, std::uint64_t seed) {
  return std::make_unique<PolicyOf<Model>>(settings, seed);
}

// Revenue is built around a model of the chance of an order.
template <RewardModel Model>
std::unique_ptr<Policy> with_family(const Settings& settings, std::uint64_t seed) {
  if (settings.words.at("family") == "Revenue") return policy_of<Revenue<Model>>(settings, seed);
  return policy_of<Model>(settings, seed);
}

class CompiledCore final : public Core {
  std::unique_ptr<Policy> policy(const Settings& settings, std::uint64_t seed) const override {
    const std::string& kind = settings.words.at("kind");
    if (kind == "glm") return with_family<Regression>(settings, seed);
    if (kind == "network") return with_family<network::Network>(settings, seed);
    if (kind == "location") return policy_of<Independent<LocationArms>>(settings, seed);
    if (kind == "parametric") return policy_of<Independent<ParametricArms>>(settings, seed);
    fail("unknown kind of model ", kind);
  }

  void integrate(const Settings& settings, Index chains, std::span<double> x, std::span<double> v,
                 std::uint64_t seed) const override {
    Random random(seed);
    ulmc::integrate(settings, chains, x, v, random);
  }

  std::vector<double> inspect(const std::string& kernel, Values in) const override {
    return inspect_kernel(kernel, in);
  }
};

const Core& core() {
  static const CompiledCore compiled;
  return compiled;
}

}  // namespace ulmc
