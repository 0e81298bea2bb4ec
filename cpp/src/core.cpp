// The core for one instruction set. The build gives each its own names for `ulmc` and `Eigen`.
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

// A logistic network of one feature and 8 units, given pairs of x and y, at temperature 1.
// Returns its start, and then `count` pairs of a state and the gradient there.
[[gnu::cold]] std::vector<double> tiny_network(Random& random, Index count, Values data) {
  NetworkChain chain({2, 8}, random);
  chain.add_arms(1, random);
  for (std::size_t i = 0; i < data.size(); i += 2)
    chain.add({0, data[i + 1], 1, 0, 1, {{0, float(data[i])}, {1, 1}}});
  const Logistic family;
  const Link link{family, 0, 1, 1, 0.25};
  std::vector<double> out(chain.position().begin(), chain.position().end());
  Vector gradient = chain.position();
  while (count-- > 0) {
    for (int k = 0; k < 1000; ++k)
      chain.step(link, data.size() / 2, 0, {Scheme::kUbu, 0.02, 0.5, 1, kAllRows}, random);
    chain.gradient(chain.position(), link, data.size() / 2, 0, kAllRows, random, gradient);
    for (const Vector* part : {&chain.position(), &std::as_const(gradient)})
      out.insert(out.end(), part->begin(), part->end());
  }
  return out;
}

class CompiledCore final : public Core {
  std::unique_ptr<Policy> policy(const Settings& settings, std::uint64_t seed) const override {
    const std::string& kind = settings.words.at("kind");
    if (kind == "glm") return with_family<Regression>(settings, seed);
    if (kind == "network") return with_family<Network>(settings, seed);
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
    if (kernel == "flow_moments") {
      const auto moments = std::bit_cast<std::array<double, 9>>(
          flow_moments({in[0], in[1], in[2], in[3]}, in[0], in[4]));
      return {moments.begin(), moments.end()};
    }
    if (kernel == "box_muller") {
      const std::vector<std::uint32_t> words(in.begin(), in.end());
      std::vector<float> normals(in.size());
      box_muller(words.data(), normals.data(), in.size() / 2);
      return {normals.begin(), normals.end()};
    }
    Random random(in[0]);
    if (kernel == "network") return tiny_network(random, in[1], in.subspan(2));
    if (kernel == "normals") {
      const float* normals = random.normals(in[1]);
      return {normals, normals + static_cast<Index>(in[1])};
    }
    std::vector<double> subsets;
    Subset subset;
    for (Index i = 0; i < in[1]; ++i) {
      for (const auto row : subset.draw(in[2], in[3], random)) subsets.push_back(row);
    }
    return subsets;
  }
};

const Core& core() {
  static const CompiledCore compiled;
  return compiled;
}

}  // namespace ulmc
