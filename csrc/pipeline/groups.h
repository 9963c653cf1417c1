// The input of a combiner or reducer: keys, each with a single-pass stream of values.
#pragma once

#include <string_view>
#include <utility>

#include "base/arena.h"
#include "value/key_codec.h"
#include "value/value_codec.h"

namespace mrfast {

// Values are delivered in windows of encoded bytes. Most groups fit in one window; a larger group
// streams through several, so its memory use is bounded by the window size.
class Groups {
 public:
  virtual ~Groups() = default;

  // Advances to the next key and skips any unread values. Returns false after the last group.
  virtual bool next_group() = 0;

  // Seeks to the first value of the current group. Slow unless is_single_window().
  virtual void rewind() = 0;

  // The key as it first occurred (1, 1.0 and True share a group); valid until next_group().
  Value key() const { return key_; }

  // Whether the current group fits in one window.
  bool is_single_window() const { return is_single_window_; }

  // Returns false after the last value. `value` is valid until next_group() or until `arena` is
  // reset.
  bool next_value(Value& value, Arena& arena) {
    if (cursor_ == end_ && (is_single_window_ || !next_window())) return false;
    cursor_ = decode_value(cursor_, end_, value, arena);
    if (!is_single_window_) detach_strings(value, arena);
    return true;
  }

  // Returns the unread encoded values of the current window, valid until the next call; empty after
  // the last value.
  std::string_view read_window() {
    if (cursor_ == end_ && (is_single_window_ || !next_window())) return {};
    return {std::exchange(cursor_, end_), end_};
  }

 protected:
  // Calls set_window() with the next window of the current group, or returns false if there is
  // none.
  virtual bool next_window() = 0;

  void start_group(Value key, std::string_view window, bool is_complete) {
    key_ = key;
    is_single_window_ = is_complete;
    set_window(window);
  }

  // `key_bytes` must stay valid until the next group starts.
  void start_group(std::string_view key_bytes, std::string_view window, bool is_complete) {
    key_arena_.reset();
    start_group(decode_key(key_bytes, window, key_arena_), window, is_complete);
  }

  void set_window(std::string_view window) {
    cursor_ = window.data();
    end_ = cursor_ + window.size();
  }

 private:
  Arena key_arena_;
  Value key_;
  const char* cursor_ = nullptr;
  const char* end_ = nullptr;
  bool is_single_window_ = true;
};

}  // namespace mrfast
