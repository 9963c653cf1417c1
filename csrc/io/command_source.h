// A source of the lines on a child process's stdout, which writes another source's lines to its
// stdin.
//
// One thread serves all three pipes and blocks only in poll(), so no order of the child's reads and
// writes can deadlock. The child may stop reading early, as `head` does.
#pragma once

#include <array>
#include <functional>
#include <memory>

#include "base/bytes.h"
#include "pipeline/source.h"

namespace mrfast {

// Descriptors and callbacks from the owner of the child process and its pipes.
struct ChildProcess {
  // Non-blocking descriptors for the child's stdin, stdout and stderr.
  int stdin_descriptor;
  int stdout_descriptor;
  int stderr_descriptor;
  std::function<void()> close_input;
  // Called after each poll(), with the bytes that were read from stderr.
  std::function<void(std::string_view)> on_activity;
  // Called after both stdout and stderr reach end of file. Throws if the child failed.
  std::function<void()> on_end;
};

// Reads (any key, Bytes) pairs and returns (None, Bytes) pairs. Lines end with LF.
class CommandSource final : public Source {
 public:
  CommandSource(std::shared_ptr<Source> lines, ChildProcess child)
      : lines_(std::move(lines)), child_(std::move(child)) {}

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override;
  uint64_t bytes_read() const override { return lines_->bytes_read(); }

  uint64_t input_line_count() const { return input_line_count_; }

 private:
  void scan_lines();
  void emit_line(size_t end);
  void poll_pipes();
  void prepare_input();
  void write_input();

  std::shared_ptr<Source> lines_;
  ChildProcess child_;
  bool is_finished_ = false;

  Buffer input_buffer_;
  size_t sent_bytes_ = 0;
  uint64_t input_line_count_ = 0;

  Buffer output_buffer_;
  size_t line_start_ = 0;
  size_t scanned_bytes_ = 0;
  uint64_t lines_before_batch_ = 0;
  std::array<Pair, kBatchPairs + 64> pairs_;  // one scan step can find 64 lines
  size_t size_ = 0;
};

}  // namespace mrfast
