// The user's own likelihood of η. The host checks what its functions return.
#pragma once

#include "ulmc/models/glm/families/likelihood.hpp"

namespace ulmc {

class Custom final : public Likelihood {
 public:
  explicit Custom(const Settings& model) : functions_(model.functions) {}

  void loss(Column eta, Column y, Output out) const override { call("loss", eta, y, out); }
  void slope(Column eta, Column y, Output out) const override { call("slope", eta, y, out); }
  void curvature(Column eta, Column y, Output out) const override {
    call("curvature", eta, y, out);
  }
  void mean_rewards(Output eta) const override {
    functions_.at("mean_rewards")({{eta.data(), eta.size()}},
                                  {eta.data(), eta.data() + eta.size()});
  }
  double baseline_eta(const RewardSummary& rewards) const override {
    double eta;
    functions_.at("level")({{rewards.sample.data(), std::ssize(rewards.sample)}}, {&eta, 1});
    return eta;
  }
  double typical_curvature(double) const override { return 0; }
  bool has_dispersion() const override { return false; }
  void try_rewards(Values y) const override {
    functions_.at("try_rewards")({{y.data(), std::ssize(y)}}, {});
  }

 private:
  void call(const char* name, Column eta, Column y, Output out) const {
    functions_.at(name)({{eta.data(), eta.size()}, {y.data(), y.size()}},
                        {out.data(), out.data() + out.size()});
  }

  std::map<std::string, Callback> functions_;
};

}  // namespace ulmc
