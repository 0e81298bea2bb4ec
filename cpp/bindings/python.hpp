// Between Python and the core: arrays, settings, callbacks and Ctrl-C.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <numeric>

#include "gil.hpp"
#include "ulmc/interface/core.hpp"
#include "ulmc/interface/heartbeat.hpp"

namespace py = pybind11;
using namespace ulmc_interface;

inline py::object owned(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// Returns a module's attribute, which is never freed.
inline PyTypeObject* imported_type(const char* module, const char* name) {
  py::object type = py::module_::import(module).attr(name);
  return reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

template <class Number>
using Array = py::array_t<Number, py::array::c_style | py::array::forcecast>;

template <class Number>
std::span<const Number> span_of(const Array<Number>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

// NumPy's own copy would let go of the GIL, and the thread could then be ended inside it (gil.hpp).
inline Array<double> array_of(Values values) {
  Array<double> array(values.size());
  std::ranges::copy(values, array.mutable_data());
  return array;
}

// The same without a copy, unless the vector is short.
inline Array<double> array_owning(std::vector<double> values) {
  if (values.size() < 1000) return array_of(values);
  const auto* kept = new std::vector<double>(std::move(values));
  const py::capsule owner(kept,
                          [](void* pointer) { delete static_cast<std::vector<double>*>(pointer); });
  return Array<double>(kept->size(), kept->data(), owner);
}

// Whether `object` is an aligned, contiguous array of these numbers.
template <class Number>
bool is_plain_array(py::handle object) {
  if (!Array<Number>::check_(object)) return false;
  const void* data = py::reinterpret_borrow<py::array>(object).data();
  return reinterpret_cast<std::uintptr_t>(data) % alignof(Number) == 0;
}

// Whether the core can read a row directly: it is an array of so many doubles. `length` may be
// None.
inline py::bool_ is_array(py::handle row, py::handle length) {
  if (Py_TYPE(row.ptr()) != py::detail::npy_api::get().PyArray_Type_ || length.is_none())
    return false;
  const auto array = py::reinterpret_borrow<py::array>(row);
  if (array.ndim() != 1 || !py::array_t<double>::check_(array)) return false;
  return array.shape(0) == length.cast<Index>();
}

// Returns `object` as a plain array of doubles. If it already is one, this skips NumPy's general
// conversion, which would double the cost of a decision.
inline Array<double> doubles(py::handle object) {
  if (is_plain_array<double>(object)) return py::reinterpret_borrow<Array<double>>(object);
  if (Array<double>::check_(object)) return object.attr("copy")();
  return py::reinterpret_borrow<py::object>(object);
}

inline std::vector<double> vector_of(py::handle object) {
  const Array<double> values = doubles(object);
  return {values.data(), values.data() + values.size()};
}

// Copies an array or a sequence. A short list is read faster directly than through NumPy.
template <class Number>
std::vector<Number> numbers_in(py::handle source) {
  if (!py::isinstance<py::array>(source)) return source.cast<std::vector<Number>>();
  const Array<Number> array = py::reinterpret_borrow<py::object>(source);
  std::vector<Number> numbers(array.size());
  if (!numbers.empty()) std::memcpy(numbers.data(), array.data(), array.nbytes());
  return numbers;
}

// As LARGEST in python/ulmc/support/checks.py.
constexpr double kLargestNumber = 1e50;

// Returns the value of a float or an int, or NaN for another type or too large a number.
inline double plain_number(py::handle value) {
  double number = NAN;
  if (PyLong_Check(value.ptr())) {
    int overflow = 0;
    const long long whole = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (!overflow) number = whole;
  } else if (PyFloat_Check(value.ptr())) {
    number = PyFloat_AS_DOUBLE(value.ptr());
  }
  return std::abs(number) <= kLargestNumber ? number : NAN;
}

// Wraps a Python function for the core. The core copies and destroys callbacks without the GIL, so
// the copies share one Python reference, and only the last one takes the GIL to release it.
inline Callback callback_of(py::handle function) {
  const std::shared_ptr<PyObject> shared(function.inc_ref().ptr(), [](PyObject* object) {
    const GilTaken gil;
    Py_DECREF(object);
  });
  return [shared](std::initializer_list<Argument> arguments, std::span<double> out) {
    const GilTaken gil;
    py::tuple copies(arguments.size());
    for (Index i = 0; const auto& [data, rows, columns] : arguments) {
      Array<double> copy = array_of({data, data + (columns < 0 ? rows : rows * columns)});
      copies[i++] = columns < 0 ? py::array(copy) : copy.reshape({rows, columns});
    }
    const auto result = py::reinterpret_steal<py::object>(
        unless_exiting([&] { return PyObject_CallObject(shared.get(), copies.ptr()); }));
    if (!result) throw py::error_already_set();
    if (out.empty()) return;
    const Array<double> values = unless_exiting([&] { return doubles(result); });
    if (values.size() != std::ssize(out)) fail("a callback returned ", values.size(), " values");
    std::ranges::copy(span_of(values), out.begin());
  };
}

inline Settings settings_of(const py::dict& source) {
  Settings settings;
  for (const auto& [key, value] : source) {
    const auto name = key.cast<std::string>();
    if (py::isinstance<py::str>(value)) {
      settings.words[name] = value.cast<std::string>();
    } else if (PyCallable_Check(value.ptr())) {
      settings.functions[name] = callback_of(value);
    } else if (!value.is_none()) {
      settings.numbers[name] = vector_of(value);
    }
  }
  return settings;
}

// Lets the main thread stop calls on other threads, which signals never reach.
struct Cancel {
  std::atomic<bool> requested = false;
};

// Keeps the GIL through a short call. Once a call proves long, releases it and listens for Ctrl-C.
class LongCall final : Heartbeat {
 public:
  // `subject` is the policy in use, or null. A callback or a signal handler runs inside a call, so
  // it could enter the same policy again, which is refused.
  LongCall(const void* subject, const Cancel* cancel) : subject_(subject), cancel_(cancel) {
    for (auto* call = outer(); call && subject; call = call->outer()) {
      if (call->subject_ == subject)
        throw std::runtime_error("the policy was used from inside one of its own calls");
    }
  }

 private:
  static constexpr std::chrono::milliseconds kSignalPeriod{100};

  const LongCall* outer() const { return static_cast<const LongCall*>(outer_); }

  void beat() override {
    if (cancel_ && cancel_->requested) throw std::runtime_error("cancelled");
    const auto now = std::chrono::steady_clock::now();
    if (!released_) {
      released_.emplace();
      last_check_ = now;
    }
    // Taking the GIL back can mean waiting for another thread, so do it rarely.
    if (committed_ || now - last_check_ < kSignalPeriod) return;
    last_check_ = now;
    const GilTaken gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }

  const void* subject_;
  const Cancel* cancel_;
  std::optional<GilReleased> released_;
  std::chrono::steady_clock::time_point last_check_;
};

// Runs `work`, which must not touch Python objects without taking the GIL.
auto long_call(const void* subject, auto work, const Cancel* cancel = nullptr) {
  LongCall call(subject, cancel);
  return work();
}
