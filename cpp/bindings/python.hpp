// What all the bindings need: arrays in and out, the GIL, and Ctrl-C.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <atomic>
#include <chrono>
#include <optional>

#include "ulmc/models/likelihood.hpp"
#include "ulmc/support/heartbeat.hpp"

namespace py = pybind11;

namespace ulmc {

template <class Number>
using Array = py::array_t<Number, py::array::c_style | py::array::forcecast>;

template <class Number>
std::span<const Number> span_of(const Array<Number>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

// Skips NumPy's general conversion, which would double the cost of a decision.
inline Array<double> doubles(py::handle object) {
  if (Array<double>::check_(object)) {
    auto array = py::reinterpret_borrow<Array<double>>(object);
    if (reinterpret_cast<std::uintptr_t>(array.data()) % alignof(double) == 0) return array;
    return array.attr("copy")();
  }
  return py::reinterpret_borrow<py::object>(object);
}

template <class Numbers>
auto array_of(const Numbers& values) {
  return Array<std::ranges::range_value_t<Numbers>>(std::ssize(values), values.data());
}

// Lets the main thread stop calls on other threads, which signals never reach.
struct Cancel {
  std::atomic<bool> requested = false;
};

// Keeps the GIL through a short call. Once a call proves long, releases it and listens for Ctrl-C.
class LongCall final : Heartbeat {
 public:
  // A callback or a signal handler runs inside a call, and must not reach the call's `subject`.
  explicit LongCall(const void* subject, bool interruptible = true, const Cancel* cancel = nullptr)
      : subject_(subject), interruptible_(interruptible), cancel_(cancel) {
    for (auto* call = outer(); call && subject; call = call->outer()) {
      if (call->subject_ == subject)
        throw std::runtime_error("the policy was used from inside one of its own calls");
    }
  }

 private:
  const LongCall* outer() const { return static_cast<const LongCall*>(outer_); }

  void beat() override {
    if (cancel_ && cancel_->requested) throw std::runtime_error("cancelled");
    const auto now = std::chrono::steady_clock::now();
    if (!released_) {
      released_.emplace();
      checked_ = now;
    }
    // Taking the GIL back can mean waiting for another thread, so do it rarely.
    if (!interruptible_ || now - checked_ < std::chrono::milliseconds(100)) return;
    checked_ = now;
    py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }

  const void* subject_;
  bool interruptible_;
  const Cancel* cancel_;
  std::optional<py::gil_scoped_release> released_;
  std::chrono::steady_clock::time_point checked_;
};

// Runs `work`, which must not touch Python objects without taking the GIL.
auto interruptibly(const void* subject, auto work) {
  LongCall call(subject);
  return work();
}

std::shared_ptr<const Likelihood> python_likelihood(py::object adapter);

void bind_numerics(py::module_& module);
void bind_policies(py::module_& module);

}  // namespace ulmc
