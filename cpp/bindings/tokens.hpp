// A bag's tokens as sparse entries: the hash of each distinct token, with its count.
#pragma once

#include "python.hpp"

// FNV-1a, folded to 32 bits. Saved policies hold these, so it must never change.
struct Hash {
  void add(unsigned char byte) { state = (state ^ byte) * 0x100000001b3; }
  std::int64_t value() const { return (state ^ state >> 32) & 0xffffffff; }

  std::uint64_t state = 0xcbf29ce484222325;
};

// Hashes a token's key. A word of up to 64 lowercase ASCII letters is its own key. For any other
// token, the Python function `key_of` returns the key as bytes.
inline std::int64_t token_hash(py::handle token, py::handle key_of) {
  PyObject* text = token.ptr();
  if (PyUnicode_Check(text) && PyUnicode_IS_ASCII(text) && PyUnicode_GET_LENGTH(text) <= 64) {
    Hash hash;
    const char* first = static_cast<const char*>(PyUnicode_DATA(text));
    const char* letter = first;
    // The text ends in a zero byte, which stops the loop.
    for (; *letter >= 'a' && *letter <= 'z'; ++letter) hash.add(*letter);
    if (letter - first == PyUnicode_GET_LENGTH(text)) return hash.value();
  }
  Hash hash;
  for (const char byte : std::string(py::bytes(key_of(token)))) hash.add(byte);
  return hash.value();
}

struct CountedToken {
  std::uint32_t hash;
  std::int32_t count;
  py::handle token;  // its first spelling
};
using Bag = std::vector<CountedToken>;

// Returns the distinct ones of these strings, in order of first appearance.
inline Bag count_tokens(const py::list& tokens, py::handle key_of) {
  Bag bag;
  bag.reserve(tokens.size());
  for (const py::handle token : tokens) bag.emplace_back(token_hash(token, key_of), 0, token);
  // A hash table with linear probing, at most an eighth full. It holds positions in `bag`.
  constexpr std::uint32_t kEmpty = -1;
  std::vector<std::uint32_t> buckets(std::bit_ceil(8 * bag.size() + 1), kEmpty);
  const std::size_t mask = buckets.size() - 1;
  std::uint32_t distinct = 0;
  for (const CountedToken next : bag) {
    // A token is as likely new as not, so that must not be a branch. Each is written to the next
    // free position, and an empty bucket stands for that position.
    bag[distinct] = next;
    std::size_t at = next.hash & mask;
    while (bag[std::min(buckets[at], distinct)].hash != next.hash) at = (at + 1) & mask;
    buckets[at] = std::min(buckets[at], distinct);
    ++bag[buckets[at]].count;
    distinct += buckets[at] == distinct;
  }
  bag.resize(distinct);
  return bag;
}

// Counts the strings of a list, a tuple or a set. An update usually follows a decision on the same
// strings, so the latest count is kept.
class TokenCounter {
 public:
  // It holds the strings that its bag refers to.
  struct Counted {
    py::list tokens;
    Bag bag;
  };

  explicit TokenCounter(py::function key_of) : key_of_(key_of) {}

  // Returns null for any other value.
  std::shared_ptr<const Counted> count(py::handle value) {
    const bool is_set = PyAnySet_Check(value.ptr());
    if (!is_set && !PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) return nullptr;
    if (is_latest(value)) return latest_;
    const py::list tokens = owned(PySequence_List(value.ptr()));
    for (const py::handle token : tokens) {
      if (!PyUnicode_Check(token.ptr())) return nullptr;
    }
    // A set's order differs between processes, and sums would be rounded differently.
    if (is_set && PyList_Sort(tokens.ptr()) != 0) throw py::error_already_set();
    const auto counted =
        std::make_shared<const Counted>(Counted{tokens, count_tokens(tokens, key_of_)});
    latest_ = counted;
    return counted;
  }

 private:
  // Strings cannot change, so it is enough that they are the same objects.
  bool is_latest(py::handle value) const {
    if (!latest_ || !(PyList_CheckExact(value.ptr()) || PyTuple_CheckExact(value.ptr())))
      return false;
    return std::ranges::equal(items_of(value), items_of(latest_->tokens));
  }

  static std::span<PyObject*> items_of(py::handle sequence) {
    return {PySequence_Fast_ITEMS(sequence.ptr()), std::size_t(Py_SIZE(sequence.ptr()))};
  }

  py::function key_of_;
  std::shared_ptr<const Counted> latest_;
};
