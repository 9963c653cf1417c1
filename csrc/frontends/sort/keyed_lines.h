// Lines in a shuffle with raw keys. Each line is encoded as one of these pairs:
//
//   (line, None)                          the line is the key
//   (fields + line, size of fields)       the line breaks ties between equal fields
//   (fields + reversed line, ~size)       the line breaks ties in descending order
//   (fields, line)                        equal fields stay in input order
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontends/sort/key_fields.h"
#include "io/buffered_file.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"

namespace mrfast {

// The order of lines whose key fields are equal.
enum class TieBreak : uint8_t { InputOrder, Line, ReversedLine };

// Computes the sort keys of the (line, None) pairs of another source.
class KeyedLineSource final : public Source {
 public:
  KeyedLineSource(std::shared_ptr<Source> lines, KeyFields fields, TieBreak tie_break)
      : lines_(std::move(lines)), fields_(std::move(fields)), tie_break_(tie_break) {}

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override { return lines_->get_location(index); }
  uint64_t bytes_read() const override { return lines_->bytes_read(); }

 private:
  std::shared_ptr<Source> lines_;
  KeyFields fields_;
  TieBreak tie_break_;
  Buffer keys_;
  std::vector<Pair> pairs_;
};

// Writes the line of each pair, followed by `terminator`. With `unique`, writes only the first of
// adjacent pairs with equal keys.
class KeyedLineSink final : public Sink {
 public:
  KeyedLineSink(OutputStream stream, std::string terminator, bool unique)
      : file_(std::move(stream)), terminator_(std::move(terminator)), unique_(unique) {}

  void write(std::span<const Pair> pairs) override;
  void close() override { file_.close(); }

 private:
  BufferedFile file_;
  std::string terminator_;
  bool unique_;
  std::optional<Buffer> last_key_;
};

// Finds the first pair that is out of order in a sequence of sources.
class OrderCheck {
 public:
  // With `strict`, equal keys are out of order too.
  explicit OrderCheck(bool strict) : strict_(strict) {}

  // Checks one batch. Returns false at the end of `source`, or if it finds an unsorted line.
  bool check_batch(Source& source);

  // The number of lines read, including the unsorted line if there is one.
  uint64_t line_count() const { return line_count_; }
  const std::optional<std::string>& unsorted_line() const { return unsorted_line_; }

 private:
  bool strict_;
  uint64_t line_count_ = 0;
  Buffer last_key_;
  std::optional<std::string> unsorted_line_;
};

}  // namespace mrfast
