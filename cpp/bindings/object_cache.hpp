// A hash table from Python objects to plain C++ values. It finds a string several times as fast as
// a dict does, and its values need no unboxing.
//
// Unlike in a dict, objects of different types never match, so True is not 1.
#pragma once

#include "python.hpp"

template <class Value>
class ObjectCache {
 public:
  Index size() const { return size_; }

  // Returns whether the key is there, and if so sets `value`. One that cannot be hashed never is.
  [[gnu::always_inline]] bool find(py::handle key, Value& value) const {
    const Py_hash_t hash = hash_of(key);
    for (std::size_t at = start_of(hash); buckets_[at & mask_].key; ++at) {
      const Bucket& bucket = buckets_[at & mask_];
      if (bucket.hash != hash) continue;
      value = bucket.value;  // A comparison may run Python code, which may move the bucket.
      if (bucket.key.is(key) || are_equal(bucket.key, key)) return true;
    }
    return false;
  }

  // Adds a key that was not found.
  void add(py::handle key, Value value) {
    const Py_hash_t hash = hash_of(key);
    if (hash == kNoHash) return;
    // A collision is a mispredicted branch, so the table is kept at most a quarter full.
    if (4 * ++size_ > std::ssize(buckets_)) {
      std::vector<Bucket> old = std::exchange(buckets_, std::vector<Bucket>(2 * buckets_.size()));
      mask_ = buckets_.size() - 1;
      for (Bucket& bucket : old) {
        if (bucket.key) place(std::move(bucket));
      }
    }
    place({py::reinterpret_borrow<py::object>(key), hash, value});
  }

  void clear() {
    // The keys are released last, since that may run Python code.
    if (size_ > 0) std::exchange(*this, {});
  }

 private:
  static constexpr Py_hash_t kNoHash = -1;  // as in Python
  static constexpr std::size_t kFirstBuckets = 4;

  struct Bucket {
    py::object key;  // null if the bucket is empty
    Py_hash_t hash;
    Value value;
  };

  [[gnu::always_inline]] static Py_hash_t hash_of(py::handle key) {
    // A string keeps its hash once it has one.
    const auto* text = reinterpret_cast<PyASCIIObject*>(key.ptr());
    if (PyUnicode_CheckExact(key.ptr()) && text->hash != kNoHash) return text->hash;
    const Py_hash_t hash = PyObject_Hash(key.ptr());
    if (hash == kNoHash) PyErr_Clear();
    return hash;
  }

  [[gnu::noinline]] static bool are_equal(py::object known, py::handle key) {
    if (Py_TYPE(known.ptr()) != Py_TYPE(key.ptr())) return false;
    const int answer = PyObject_RichCompareBool(known.ptr(), key.ptr(), Py_EQ);
    if (answer < 0) PyErr_Clear();
    return answer > 0;
  }

  // An int is its own hash, so the bits are mixed.
  static std::size_t start_of(std::uint64_t hash) { return hash * 0x9e3779b97f4a7c15 >> 32; }

  void place(Bucket bucket) {
    std::size_t at = start_of(bucket.hash);
    while (buckets_[at & mask_].key) ++at;
    buckets_[at & mask_] = std::move(bucket);
  }

  std::vector<Bucket> buckets_ = std::vector<Bucket>(kFirstBuckets);  // a power of two of them
  std::size_t mask_ = kFirstBuckets - 1;
  Index size_ = 0;
};
