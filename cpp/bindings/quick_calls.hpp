// Binds the few functions that every round calls. pybind11's own dispatcher allows for overloads
// and keywords, and looks each class up by its name, which would be a tenth of a small round.
#pragma once

#include "python.hpp"

// Returns the C++ object inside an instance of a bound class.
template <class Class>
Class& instance_in(py::handle object) {
  static const py::detail::type_info* type = py::detail::get_type_info(typeid(Class));
  py::detail::type_caster_generic caster(type);
  if (!caster.load(object, /*convert=*/false) || !caster.value) throw py::cast_error();
  return *static_cast<Class*>(caster.value);
}

// `kFunction` with Python's "fast call" convention. A parameter that is a reference is an instance
// of a bound class.
template <auto kFunction>
class QuickCall {
 public:
  // The function's first parameter is `self`.
  static void add_method(py::handle type, const char* name) {
    static PyMethodDef definition = define(name, &call<true>);
    auto* owner = reinterpret_cast<PyTypeObject*>(type.ptr());
    type.attr(name) = owned(PyDescr_NewMethod(owner, &definition));
  }

  static void add_function(py::handle module, const char* name) {
    static PyMethodDef definition = define(name, &call<false>);
    module.attr(name) = owned(PyCFunction_New(&definition, nullptr));
  }

 private:
  static PyMethodDef define(const char* name,
                            PyObject* (*function)(PyObject*, PyObject* const*, Py_ssize_t)) {
    // Python tells the real signature from the flag. The first cast keeps the compiler quiet.
    const auto untyped = reinterpret_cast<void (*)()>(function);
    static const std::string doc = name + signature(kFunction);
    return {name, reinterpret_cast<PyCFunction>(untyped), METH_FASTCALL, doc.c_str()};
  }

  // In the form that pybind11 gives its own functions.
  template <class Result, class... Parameters>
  static std::string signature(Result (*)(Parameters...)) {
    std::string text = "(";
    for (std::size_t i = 0; i < sizeof...(Parameters); ++i) {
      text += text_of(i > 0 ? ", arg" : "arg", i, ": object");
    }
    return text + (std::is_same_v<Result, py::none> ? ") -> None" : ") -> object");
  }

  template <bool kHasSelf>
  static PyObject* call(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
    const auto argument = [&](Index i) { return i < kHasSelf ? self : arguments[i - kHasSelf]; };
    try {
      return invoke(kFunction, argument, count + kHasSelf).release().ptr();
    } catch (py::error_already_set& error) {
      error.restore();
    } catch (const std::exception&) {
      py::detail::try_translate_exceptions();
    }
    return nullptr;
  }

  template <class Result, class... Parameters>
  static py::object invoke(Result (*)(Parameters...), auto argument, std::size_t count) {
    if (count != sizeof...(Parameters)) throw py::type_error("the number of arguments is wrong");
    return [&]<std::size_t... kPositions>(std::index_sequence<kPositions...>) {
      return kFunction(converted<Parameters>(argument(kPositions))...);
    }(std::index_sequence_for<Parameters...>());
  }

  template <class Parameter>
  static Parameter converted(py::handle argument) {
    if constexpr (std::is_reference_v<Parameter>) {
      return instance_in<std::remove_cvref_t<Parameter>>(argument);
    } else {
      return argument.cast<Parameter>();
    }
  }
};
