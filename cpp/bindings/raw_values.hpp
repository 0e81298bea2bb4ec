// What can be told of a raw value without running Python code. The rules themselves are those of
// python/ulmc/features/: these functions apply them to the usual cases, and decline any other.
#pragma once

#include "python.hpp"
// This header needs Python's own to come first.
#include <datetime.h>

// As LONGEST in python/ulmc/features/spelling.py.
constexpr Index kLongestKey = 100;

// Returns a dict's entry, or null if it has none or the key cannot be hashed.
inline py::object entry_of(const py::dict& entries, py::handle key) {
  PyObject* found = PyDict_GetItemWithError(entries.ptr(), key.ptr());
  if (!found) PyErr_Clear();
  return py::reinterpret_borrow<py::object>(found);
}

inline py::object unboxed_rare(const py::object& same);

// Returns a NumPy scalar as Python's own type, a UUID as text, and a missing value as None.
[[gnu::always_inline]] inline py::object unboxed(py::handle value) {
  PyObject* given = value.ptr();
  auto same = py::reinterpret_borrow<py::object>(value);
  if (PyUnicode_CheckExact(given) || PyLong_Check(given)) return same;
  if (PyFloat_Check(given)) return std::isnan(PyFloat_AS_DOUBLE(given)) ? py::none() : same;
  return unboxed_rare(same);
}

// The same for the rarer types, which are told by their names.
inline py::object unboxed_rare(const py::object& same) {
  PyObject* given = same.ptr();
  const std::string_view type = Py_TYPE(given)->tp_name;
  if (type == "numpy.str_") return owned(PyUnicode_FromObject(given));
  if (type == "UUID") return py::str(same);
  if (type == "numpy.bool") return py::bool_(same);
  if (type.starts_with("numpy.float")) return unboxed(py::float_(same));
  if (type.starts_with("numpy.int") || type.starts_with("numpy.uint")) return py::int_(same);
  return type.ends_with("NAType") || type.ends_with("NaTType") ? py::none() : same;
}

// Returns the characters of a string in ASCII, and none for any other value.
inline std::string_view ascii_of(py::handle value) {
  PyObject* text = value.ptr();
  if (!PyUnicode_CheckExact(text) || !PyUnicode_IS_ASCII(text)) return {};
  return {static_cast<const char*>(PyUnicode_DATA(text)), std::size_t(PyUnicode_GET_LENGTH(text))};
}

// Whether a value is text that is no numeral or time, and whose key is itself in lower case.
inline bool is_plain_word(py::handle value) {
  const std::string_view text = ascii_of(value);
  if (text.empty() || std::ssize(text) > kLongestKey) return false;
  if (text.front() <= ' ' || text.back() <= ' ' || text.back() == '.') return false;
  const bool may_be_numeral = text.find_first_not_of("0123456789+-.eE") == text.npos;
  const bool may_be_time = text.find_first_of("0123456789T") == 0 && text.find(':') != text.npos;
  return !may_be_numeral && !may_be_time;
}

// Whether a word has a capital after a small letter, so that its key may keep its case.
inline bool may_be_exact(py::handle word) {
  const std::string_view text = ascii_of(word);
  const auto small = std::ranges::find_if(text, [](char letter) { return Py_ISLOWER(letter); });
  return std::any_of(small, text.end(), [](char letter) { return Py_ISUPPER(letter); });
}

// Whether a value is an int or a string of digits, whose key is its text.
inline bool is_plain_code(py::handle value) {
  if (PyLong_CheckExact(value.ptr())) return !std::isnan(plain_number(value));
  const std::string_view text = ascii_of(value);
  if (text.empty() || std::ssize(text) > kLongestKey) return false;
  return text.find_first_not_of("0123456789") == text.npos;
}

// Returns the key of a plain word or code.
inline py::str plain_key(py::handle value) {
  const py::str text(value);
  std::string lower(ascii_of(text));
  for (char& letter : lower) letter = Py_TOLOWER(letter);
  return lower == ascii_of(text) ? text : py::str(lower);
}

// Whether a name ends like `store_id`, so that a whole number under it may be a level.
inline bool may_name_an_id(std::string_view name) {
  return name.ends_with("id") || name.ends_with("Id") || name.ends_with("ID");
}

// Returns the levels of a datetime: its weekday and its hour. A date counts as its midnight, a time
// has no weekday, and any other value has no levels. Saved policies hold these names.
inline std::vector<py::handle> moment_levels(py::handle value) {
  constexpr int kDays = 7;
  if (!PyDateTimeAPI && !(PyDateTime_IMPORT)) throw py::error_already_set();
  // The weekdays and then the hours, as Python strings that are never freed.
  static const std::vector<py::handle> levels = [] {
    std::vector<py::handle> names;
    for (const auto* day : {"Sun", "Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur"}) {
      names.push_back(PyUnicode_FromFormat("%sday", day));
    }
    for (int hour = 0; hour < 24; ++hour) names.push_back(PyUnicode_FromFormat("%02dh", hour));
    return names;
  }();
  PyObject* moment = value.ptr();
  if (PyTime_Check(moment)) return {levels[kDays + PyDateTime_TIME_GET_HOUR(moment)]};
  if (!PyDate_Check(moment)) return {};
  const std::chrono::weekday weekday(std::chrono::year(PyDateTime_GET_YEAR(moment)) /
                                     PyDateTime_GET_MONTH(moment) / PyDateTime_GET_DAY(moment));
  const int hour = PyDateTime_Check(moment) ? PyDateTime_DATE_GET_HOUR(moment) : 0;
  return {levels[weekday.c_encoding()], levels[kDays + hour]};
}
