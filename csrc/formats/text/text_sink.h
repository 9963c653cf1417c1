// Text output: key TAB value LF. A key or value that is None is omitted, together with the tab.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "io/buffered_file.h"
#include "pipeline/sink.h"

namespace mrfast {

// How the sink handles tabs and line breaks (LF or CR) inside a key or value.
enum class FieldCheck : uint8_t {
  Strict,     // records tabs; a line break throws RecordError
  Multiline,  // records tabs and line feeds
  Disabled,   // does not examine the fields
};

// The properties that a reader needs to split the lines into the pairs that were written.
struct TextTraits {
  bool line_feed = false;   // some field contains a line feed
  bool two_fields = false;  // some pair has both a key and a value
  // A lone key is a key whose value is None, and a lone value is a value whose key is None.
  bool tab_in_key = false;
  bool tab_in_value = false;
  bool tab_in_lone_key = false;
  bool tab_in_lone_value = false;
};

class TextSink final : public Sink {
 public:
  TextSink(OutputStream stream, FieldCheck check) : file_(std::move(stream)), check_(check) {}

  void write(std::span<const Pair> pairs) override;
  void close() override { file_.close(); }

  const TextTraits& traits() const { return traits_; }

 private:
  void append_field(Buffer& out, Value field, bool& has_tab);
  void append_other_field(Buffer& out, Value field, bool& has_tab);
  // `text` is the lines of `pairs`, in which the sink wrote `separator_count` tabs.
  void check_lines(std::span<const Pair> pairs, std::string_view text, size_t separator_count);
  void check_line_breaks(std::string_view field);

  BufferedFile file_;
  FieldCheck check_;
  TextTraits traits_;
};

}  // namespace mrfast
