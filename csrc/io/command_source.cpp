#include "io/command_source.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <chrono>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/simd.h"

namespace mrfast {
namespace {

// The transfer size of one system call: calls are few, and the bytes stay in the L2 cache.
constexpr size_t kChunkBytes = size_t{128} << 10;
// Most programs read and write 4 KiB at a time, and waking this thread for each transfer costs them
// a tenth of their time. After a round that transfers less than kSmallTransferBytes, the thread
// therefore sleeps for kPollDelay while the pipes fill and drain.
constexpr size_t kSmallTransferBytes = size_t{16} << 10;
constexpr std::chrono::microseconds kPollDelay{500};
constexpr size_t kMinLinesForDelay = 10'000;  // shorter tasks never sleep
constexpr const char* kPipeName = "the pipe to the command";

// Appends the available bytes of `pipe` to `buffer`. At end of file, sets `pipe` to -1, which
// poll() ignores.
void read_pipe(int& pipe, Buffer& buffer) {
  char* destination = buffer.reserve(kChunkBytes);
  const ssize_t read_bytes = ::read(pipe, destination, kChunkBytes);
  if (read_bytes > 0) return buffer.commit(destination + read_bytes);
  if (read_bytes == 0) {
    pipe = -1;
  } else if (errno != EAGAIN && errno != EINTR) {
    throw FileError(kPipeName);
  }
}

}  // namespace

std::span<const Pair> CommandSource::next() {
  lines_before_batch_ += std::exchange(size_, 0);
  for (scan_lines(); size_ == 0 && !is_finished_; scan_lines()) {
    if (child_.stdin_descriptor >= 0 || child_.stdout_descriptor >= 0 ||
        child_.stderr_descriptor >= 0) {
      poll_pipes();
    } else {
      is_finished_ = true;
      child_.on_end();
      if (line_start_ < output_buffer_.size()) emit_line(output_buffer_.size());
    }
  }
  return {pairs_.data(), size_};
}

std::string CommandSource::get_location(size_t index) {
  return "line " + std::to_string(lines_before_batch_ + index + 1) + " of the command's output";
}

inline void CommandSource::emit_line(size_t end) {
  pairs_[size_++].value =
      Value::make_bytes({output_buffer_.data() + line_start_, end - line_start_});
  line_start_ = end + 1;
}

void CommandSource::scan_lines() {
  while (scanned_bytes_ < output_buffer_.size() && size_ < kBatchPairs) {
    const size_t step = std::min<size_t>(64, output_buffer_.size() - scanned_bytes_);
    uint64_t ends = simd::Bytes64(output_buffer_.data() + scanned_bytes_).match_equal('\n') &
                    simd::mask_low_bits(step);
    for (; ends != 0; ends &= ends - 1) emit_line(scanned_bytes_ + std::countr_zero(ends));
    scanned_bytes_ += step;
  }
}

void CommandSource::poll_pipes() {
  if (line_start_ > 0) {
    scanned_bytes_ -= line_start_;
    std::memmove(output_buffer_.data(), output_buffer_.data() + line_start_, scanned_bytes_);
    output_buffer_.resize(scanned_bytes_);
    line_start_ = 0;
  }
  if (output_buffer_.size() > kMaxRecordBytes) {
    throw std::length_error(std::string("a line of the command's output ") + kRecordTooLarge);
  }
  if (child_.stdin_descriptor >= 0 && sent_bytes_ == input_buffer_.size()) return prepare_input();

  std::array<pollfd, 3> pipes = {{{child_.stdin_descriptor, POLLOUT, 0},
                                  {child_.stdout_descriptor, POLLIN, 0},
                                  {child_.stderr_descriptor, POLLIN, 0}}};
  const size_t bytes_before = sent_bytes_ + output_buffer_.size();
  if (::poll(pipes.data(), pipes.size(), -1) < 0 && errno != EINTR) throw FileError(kPipeName);
  Buffer stderr_bytes;
  if (pipes[0].revents != 0) write_input();
  if (pipes[1].revents != 0) read_pipe(child_.stdout_descriptor, output_buffer_);
  if (pipes[2].revents != 0) read_pipe(child_.stderr_descriptor, stderr_bytes);
  child_.on_activity(stderr_bytes.view());
  const size_t transferred_bytes =
      sent_bytes_ + output_buffer_.size() + stderr_bytes.size() - bytes_before;
  const bool is_large = input_line_count_ + lines_before_batch_ > kMinLinesForDelay;
  if (is_large && transferred_bytes > 0 && transferred_bytes < kSmallTransferBytes)
    std::this_thread::sleep_for(kPollDelay);
}

void CommandSource::prepare_input() {
  input_buffer_.clear();
  sent_bytes_ = 0;
  while (input_buffer_.size() < kChunkBytes) {
    const std::span<const Pair> lines = lines_->next();
    if (lines.empty()) break;
    for (const Pair& line : lines) {
      char* destination = input_buffer_.reserve(line.value.size() + 1);
      destination = copy_padded(destination, line.value.data(), line.value.size());
      *destination = '\n';
      input_buffer_.commit(destination + 1);
    }
    input_line_count_ += lines.size();
  }
  if (!input_buffer_.empty()) return;
  child_.stdin_descriptor = -1;
  child_.close_input();
}

void CommandSource::write_input() {
  const ssize_t written_bytes = ::write(child_.stdin_descriptor, input_buffer_.data() + sent_bytes_,
                                        input_buffer_.size() - sent_bytes_);
  if (written_bytes >= 0) {
    sent_bytes_ += written_bytes;
  } else if (errno == EPIPE) {
    child_.stdin_descriptor = -1;
  } else if (errno != EAGAIN && errno != EINTR) {
    throw FileError(kPipeName);
  }
}

}  // namespace mrfast
