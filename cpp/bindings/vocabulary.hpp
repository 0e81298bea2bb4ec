// The names that one column has learned: its levels, the keys of its dicts, or its tokens.
//
// A name's place is the feature that stands for it: a position in the dense row, or the id of a
// sparse feature. Its key is the text that all its spellings share.
#pragma once

#include <unordered_map>

#include "object_cache.hpp"
#include "raw_values.hpp"

class Vocabulary {
 public:
  // New names get the ids from `first` up, and there are at most `most` of them. Each appends
  // (column, place) to `learned`. `keys_of(value)` lists the keys under which a value may be known,
  // its own key last, and `checksum(key)` hashes one.
  Vocabulary(std::int64_t first, Index most, py::list learned, py::function keys_of,
             py::function checksum)
      : first_(first), most_(most), learned_(learned), keys_of_(keys_of), checksum_(checksum) {}

  // Finds the place of a spelling that `place` has found lately, which takes one look-up.
  [[gnu::always_inline]] bool recall(py::handle value, std::int64_t& found) const {
    return recent_.find(value, found);
  }

  bool knows(py::handle value) const {
    std::int64_t found;
    return recall(value, found) || look_up(value).first;
  }

  // Returns a name's place. An unknown name is added if `learn`, and otherwise hashed.
  std::int64_t place(py::handle value, bool learn) {
    if (std::int64_t recalled; recall(value, recalled)) return recalled;
    auto [found, key] = look_up(value);
    if (!found) {
      while (names_.contains(first_ + least_free_)) ++least_free_;
      // In a full vocabulary, a new name shares an old one's feature.
      if (least_free_ >= most_) return first_ + checksum_(key).cast<std::int64_t>() % most_;
      if (!learn) return first_ + kFirstUnseen + checksum_(key).cast<std::int64_t>() % kFirstUnseen;
      found = first_ + least_free_;
      const bool is_short = PyUnicode_Check(value.ptr()) && !is_long_text(value);
      add(*found, is_short ? owned(PyUnicode_FromObject(value.ptr())) : key, key);
      report(*found);
    }
    // A name has any number of spellings, so their cache needs a bound.
    if (recent_.size() > 4 * Index(places_.size()) + 1000) recent_.clear();
    if (!is_long_text(value)) recent_.add(value, *found);
    return *found;
  }

  // A token's place is its hash, so it has no key, and its name is only for reports.
  void note_token(std::int64_t place, py::handle token) {
    if (noted_.size() <= 2 * names_.size()) noted_.assign(std::bit_ceil(2 * names_.size() + 1), 0);
    if (std::exchange(noted_[place & (noted_.size() - 1)], place) == place) return;
    if (names_.contains(place) || std::ssize(names_) >= most_) return;
    add(place, py::reinterpret_borrow<py::object>(token), py::none());
    report(place);
  }

  // Gives a key a place that was laid out in advance, and is never forgotten.
  void fix(py::object key, std::int64_t place) { places_[key] = place; }

  void add(std::int64_t place, py::object name, py::object key) {
    if (!key.is_none()) places_[key] = place;
    names_[place] = {name, key};
  }

  // Adds saved names at the places from `first` up. A None leaves its place free.
  void add_all(std::int64_t first, const py::list& saved) {
    names_.reserve(names_.size() + saved.size());
    for (std::int64_t place = first; const py::handle name : saved) {
      if (!name.is_none()) add(place, name.cast<py::str>(), own_key(keys_for(name)));
      ++place;
    }
  }

  // Undoes `add`. A later name reuses the place.
  void forget(std::int64_t place) {
    const py::object key = names_.at(place).key;
    if (places_.contains(key)) PyDict_DelItem(places_.ptr(), key.ptr());
    names_.erase(place);
    recent_.clear();
    noted_.clear();
    least_free_ = std::min<Index>(least_free_, place - first_);
  }

  // The places of the names that were added, in order.
  std::vector<std::int64_t> places() const {
    std::vector<std::int64_t> all;
    for (const auto& [place, name] : names_) all.push_back(place);
    std::ranges::sort(all);
    return all;
  }

  py::object name(std::int64_t place) const {
    return names_.contains(place) ? names_.at(place).text : py::none();
  }

  // The names at the places from `first` up, as `add_all` takes them.
  py::list names(std::int64_t first) const {
    std::vector<py::handle> by_index;
    for (const auto& [place, name] : names_) {
      if (place < first) continue;
      if (place - first >= std::ssize(by_index)) by_index.resize(place - first + 1, Py_None);
      by_index[place - first] = name.text;
    }
    return py::cast(by_index);
  }

 private:
  // No learned name has an index from here up.
  static constexpr std::int64_t kFirstUnseen = std::int64_t(1) << 31;

  struct Name {
    py::object text, key;
  };

  static bool is_long_text(py::handle value) {
    return PyUnicode_Check(value.ptr()) && PyUnicode_GET_LENGTH(value.ptr()) > kLongestKey;
  }

  // As `keys_of`, which a plain value does not need.
  py::tuple keys_for(py::handle value) const {
    const bool is_plain = (is_plain_word(value) && !may_be_exact(value)) || is_plain_code(value);
    return is_plain ? py::tuple(py::make_tuple(plain_key(value))) : py::tuple(keys_of_(value));
  }

  static py::object own_key(const py::tuple& keys) { return keys[keys.size() - 1]; }

  // Returns a value's place, if it is known, and its key.
  std::pair<std::optional<std::int64_t>, py::object> look_up(py::handle value) const {
    const py::tuple keys = keys_for(value);
    const py::object own = own_key(keys);
    for (const py::handle key : keys) {
      if (const py::object found = entry_of(places_, key)) return {found.cast<std::int64_t>(), own};
    }
    return {std::nullopt, own};
  }

  void report(std::int64_t place) { learned_.append(py::make_tuple(column_of(first_) - 1, place)); }

  std::int64_t first_;
  Index most_;
  py::list learned_;
  py::function keys_of_, checksum_;
  std::unordered_map<std::int64_t, Name> names_;  // by place
  py::dict places_;                               // by key
  ObjectCache<std::int64_t> recent_;              // places by spelling
  Index least_free_ = 0;                          // every index below this one has a name
  // The places of tokens that were noted lately, by their low bits. It spares searching `names_`.
  std::vector<std::int64_t> noted_;
};
