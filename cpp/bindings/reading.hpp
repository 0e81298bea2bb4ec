// The featurizer's two inner loops. In Python they would cost more than all the rest of a round.
#pragma once

#include "python.hpp"

// The dense features of a dict's plain numbers and known levels, and the lists of its sparse ids
// and values if it has any. None if a value is of another kind. `plan` has a key and its target for
// each column: a place, or a dict of the levels' places. Places from `width` up are ids.
inline py::object plain_row(const py::dict& row, const py::list& plan, Index width) {
  Array<double> dense(width);
  double* features = dense.mutable_data();
  std::fill_n(features, width, 0);
  py::list ids, values;
  for (Index i = 0; i + 1 < PyList_GET_SIZE(plan.ptr()); i += 2) {
    PyObject* value = PyDict_GetItem(row.ptr(), PyList_GET_ITEM(plan.ptr(), i));
    PyObject* target = PyList_GET_ITEM(plan.ptr(), i + 1);
    if (!value) return py::none();
    double number = 1;
    if (PyDict_Check(target)) {
      target = PyUnicode_CheckExact(value) || PyLong_CheckExact(value)
                   ? PyDict_GetItem(target, value)
                   : nullptr;
    } else {
      number = PyFloat_Check(value)  ? PyFloat_AS_DOUBLE(value)
               : PyLong_Check(value) ? PyLong_AsDouble(value)
                                     : NAN;
      if (number == -1 && PyErr_Occurred()) PyErr_Clear(), number = NAN;
    }
    if (!target || !(std::abs(number) <= 1e50)) return py::none();
    const Index place = PyLong_AsLongLong(target);
    if (place >= 0 && place < width) {
      features[place] = number;
    } else {
      ids.append(py::handle(target)), values.append(number);
    }
  }
  return ids.empty() ? py::object(dense) : py::make_tuple(dense, ids, values);
}

// FNV-1a, folded to 32 bits. Saved policies hold these, so it must never change.
inline std::int64_t hash_of(std::string_view key) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : key) hash = (hash ^ byte) * 0x100000001b3;
  return (hash ^ hash >> 32) & 0xffffffff;
}

// A short word in small ASCII letters is its own key.
inline std::optional<std::string_view> plain_word(PyObject* token) {
  if (!PyUnicode_Check(token) || !PyUnicode_IS_ASCII(token)) return std::nullopt;
  const std::string_view word(static_cast<const char*>(PyUnicode_DATA(token)),
                              PyUnicode_GET_LENGTH(token));
  bool plain = word.size() <= 64;
  for (const char letter : word) plain &= letter >= 'a' && letter <= 'z';
  return plain ? std::optional(word) : std::nullopt;
}

// The distinct ids, from `first` up, and their counts. `key_of` gives the bytes that stand for any
// other token. `names`, if it is not None, gains a token for each id that it lacks.
inline py::tuple token_ids(const py::list& tokens, std::int64_t first, py::handle key_of,
                           py::handle names) {
  std::vector<std::int64_t> ids, met(std::bit_ceil(4 * tokens.size() + 1), -1);
  std::vector<double> counts;
  ids.reserve(tokens.size()), counts.reserve(tokens.size());
  for (std::size_t i = 0, count = tokens.size(); i < std::min(count, tokens.size()); ++i) {
    const auto token = py::reinterpret_borrow<py::object>(PyList_GET_ITEM(tokens.ptr(), i));
    const auto word = plain_word(token.ptr());
    const std::int64_t id = first + (word ? hash_of(*word) : hash_of(py::bytes(key_of(token))));
    std::size_t at = id & (met.size() - 1);
    while (met[at] >= 0 && ids[met[at]] != id) at = (at + 1) & (met.size() - 1);
    if (met[at] >= 0) {
      ++counts[met[at]];
      continue;
    }
    met[at] = std::ssize(ids);
    ids.push_back(id), counts.push_back(1);
    if (!names.is_none() &&
        !PyDict_SetDefault(names.ptr(), py::int_(id - first).ptr(), token.ptr()))
      throw py::error_already_set();
  }
  return py::make_tuple(Array<std::int64_t>(ids.size(), ids.data()), array_of(counts));
}
