// Vectors padded with zeros to whole SIMD registers, and the two kernels that rely on it.
// At a bandit's usual dimensions, handling a loop's leftover elements costs as much as the loop.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <new>
#include <utility>

#include "ulmc/interface/core.hpp"
#include "ulmc/interface/heartbeat.hpp"

namespace ulmc {

using namespace ulmc_interface;
using Matrix = Eigen::MatrixXd;

// A Pack is one SIMD register, of kPack doubles.
#if defined(__AVX512F__)
inline constexpr Index kPack = 8;
#elif defined(__AVX__)
inline constexpr Index kPack = 4;
#else
inline constexpr Index kPack = 2;
#endif

using Pack = double __attribute__((vector_size(kPack * sizeof(double))));

constexpr Index padded(Index size) { return (size + kPack - 1) / kPack * kPack; }

// A Pack at any double's address, for unaligned loads and stores. With memcpy instead, GCC would
// move an AVX register through the stack, in halves.
typedef double LoosePack
    __attribute__((vector_size(sizeof(Pack)), aligned(sizeof(double)), may_alias));

inline Pack load(const double* source) { return *reinterpret_cast<const LoosePack*>(source); }
inline void store(double* target, Pack pack) { *reinterpret_cast<LoosePack*>(target) = pack; }

inline double sum(Pack pack) {
  using Packet = Eigen::internal::packet_traits<double>::type;
  if constexpr (sizeof(Packet) == sizeof(Pack)) {
    return Eigen::internal::predux(reinterpret_cast<Packet>(pack));
  } else {
    return pack[0] + pack[1];
  }
}

inline bool is_zero(Pack pack) {
  const auto differs = pack != 0;
  std::int64_t any = 0;
  for (Index i = 0; i < kPack; ++i) any |= differs[i];
  return any == 0;
}

// Reads padded(size) values of each. The padding must be finite, and zero in one of the two.
inline double dot(const double* a, const double* b, Index size) {
  Pack total{};
  for (Index i = 0; i < size; i += kPack) total += load(a + i) * load(b + i);
  return sum(total);
}

// target += scale * source, over padded(size) values.
inline void add_scaled(double* target, double scale, const double* source, Index size) {
  for (Index i = 0; i < size; i += kPack) {
    store(target + i, load(target + i) + scale * load(source + i));
  }
}

// An Eigen vector, zero at first, that owns its padding.
class Vector : public Eigen::Map<Eigen::VectorXd, Eigen::AlignedMax> {
  using View = Eigen::Map<Eigen::VectorXd, Eigen::AlignedMax>;

 public:
  Vector() : View(nullptr, 0) {}
  [[gnu::noinline]] explicit Vector(Index size) : Vector() {
    storage_.setZero(padded(size));
    remap(size);
  }
  Vector(const Vector& other) : Vector() { *this = other; }
  Vector(Vector&& other) noexcept : Vector() { *this = std::move(other); }

  [[gnu::noinline]] Vector& operator=(const Vector& other) {
    storage_ = other.storage_;
    remap(other.size());
    return *this;
  }
  Vector& operator=(Vector&& other) noexcept {
    const Index old_size = size();
    storage_.swap(other.storage_);
    remap(other.size());
    other.remap(old_size);
    return *this;
  }
  template <class Expression>
  Vector& operator=(const Eigen::DenseBase<Expression>& values) {
    View::operator=(values);
    return *this;
  }

  // Needed after add_scaled from a source whose padding is not zero.
  void clear_padding() {
    for (Index i = size(); i < storage_.size(); ++i) storage_[i] = 0;
  }

 private:
  // Placement new is how an Eigen::Map is pointed at other memory.
  void remap(Index size) { new (static_cast<View*>(this)) View(storage_.data(), size); }

  Eigen::VectorXd storage_;
};

inline double dot(const Vector& a, const Vector& b) { return dot(a.data(), b.data(), a.size()); }

inline Eigen::Map<const Eigen::VectorXd> view(Values values) {
  return {values.data(), std::ssize(values)};
}

struct Normal {
  // The sum of two that are independent.
  Normal operator+(Normal other) const { return {mean + other.mean, variance + other.variance}; }

  double mean = 0, variance = 0;
};

constexpr double square(double value) { return value * value; }

}  // namespace ulmc
