// The core for one instruction set. The build gives each its own names for `ulmc` and `Eigen`.
#include "ulmc/models/imagining.hpp"
#include "ulmc/models/location/arms.hpp"
#include "ulmc/models/parametric/arms.hpp"
#include "ulmc/models/sparse/model.hpp"
#include "ulmc/policy/policy.hpp"
#include "ulmc/sampling/integrate.hpp"

namespace ulmc {

template <class Arms>
std::unique_ptr<Policy> sampled(const Settings& settings, std::uint64_t seed) {
  return std::make_unique<PolicyOf<Imagining<Arms>>>(settings, seed);
}

class CompiledCore final : public Core {
  std::unique_ptr<Policy> policy(const Settings& settings, std::uint64_t seed) const override {
    const std::string& kind = settings.words.at("kind");
    if (kind == "glm") return std::make_unique<PolicyOf<SparseRegression>>(settings, seed);
    if (kind == "location") return sampled<LocationArms>(settings, seed);
    if (kind == "parametric") return sampled<ParametricArms>(settings, seed);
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
