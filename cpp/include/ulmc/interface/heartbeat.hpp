// Lets the host regain control during a long call, to release a lock or to cancel by throwing.
#pragma once

#include <utility>

namespace ulmc_interface {

class Heartbeat {
 public:
  // While it exists, this is its thread's listener. Listeners nest.
  Heartbeat() : outer_(std::exchange(current_, this)) {}
  Heartbeat(const Heartbeat&) = delete;
  virtual ~Heartbeat() { current_ = outer_; }

  // Loops report their work in multiply-adds, from places where an exception is safe.
  static void report(double work) {
    Heartbeat* listener = current_;
    if (listener && (listener->work_ += work) > kWorkPerBeat) {
      listener->work_ = 0;
      listener->beat();
    }
  }

  // The rest of this call changes a policy in place, so it must not be cancelled.
  static void commit() {
    if (current_ && !current_->undoable_) current_->committed_ = true;
  }

  // While the caller keeps a copy that it can restore, no change commits the call.
  static void set_undoable(bool undoable) {
    if (current_) current_->undoable_ = undoable;
  }

 protected:
  Heartbeat* outer_;
  bool committed_ = false;

 private:
  virtual void beat() = 0;

  static constexpr double kWorkPerBeat = 1e7;
  static inline thread_local Heartbeat* current_ = nullptr;
  double work_ = 0;
  bool undoable_ = false;
};

}  // namespace ulmc_interface
