// Taking and releasing the GIL, in a way that is safe while the interpreter exits.
//
// Before version 3.14, Python ends a daemon thread that asks for the GIL at exit by unwinding its
// stack. That aborts the process if it happens inside a destructor, as in pybind11's own guards. So
// such a thread is put to sleep instead, as later versions do.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <thread>

// Runs a call that may wait for the GIL. The end of a thread is no standard exception.
auto unless_exiting(auto call) {
  try {
    return call();
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

class GilTaken {
 public:
  GilTaken() : state_(unless_exiting([] { return PyGILState_Ensure(); })) {}
  GilTaken(const GilTaken&) = delete;
  ~GilTaken() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

class GilReleased {
 public:
  GilReleased() : thread_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  ~GilReleased() {
    unless_exiting([&] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_;
};
