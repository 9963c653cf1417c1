// The base class of the sources that read a byte range of a file.
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <string>
#include <utility>

#include "io/mapped_file.h"
#include "io/utf8.h"
#include "pipeline/source.h"

namespace mrfast {

// The position of a file in the user's input. Each chunk of a stream is a file of complete records.
struct Origin {
  uint64_t offset = 0;      // the offset of the file's first byte in the input
  uint64_t line_count = 0;  // the number of lines before the file's first byte
  bool is_decoded = false;  // the content is Str text, which may hold lone surrogates
};

// The user's file and its size when the job started, if a writer may append to it.
struct AppendWatch {
  std::string path;  // empty if no file is watched
  size_t size = 0;

  // If the file has grown, an unterminated last record was incomplete and is not read.
  bool has_grown() const {
    struct stat status{};
    return !path.empty() && ::stat(path.c_str(), &status) == 0 &&
           std::cmp_greater(status.st_size, size);
  }
};

// A span owns the records that start in [start, end), and reads its last record completely, even
// past `end`. A file can thus be split at any offsets, and each record is read exactly once.
struct Span {
  std::string path;
  size_t start = 0;
  size_t end = 0;
  Origin origin;
  std::string_view buffer;  // MappedFile describes `buffer` and `max_size`
  size_t max_size = SIZE_MAX;
  AppendWatch append_watch{};
};

enum class RecordMode : uint8_t {
  Text,     // (offset, str): UTF-8 after an optional BOM
  Bytes,    // (offset, bytes)
  RawKeys,  // (bytes, None)
};

inline constexpr std::string_view kBom = "\xEF\xBB\xBF";
inline constexpr const char* kNotUtf8 =
    "is not valid UTF-8; name the file's encoding with --encoding, or pass --encoding-errors "
    "replace";

class SpanSource : public Source {
 public:
  uint64_t bytes_read() const final { return std::min(position_, end_) - start_; }
  std::string_view rejected_record() const final { return rejected_record_; }

 protected:
  explicit SpanSource(const Span& span)
      : file_(span.path, span.buffer, span.max_size),
        append_watch_(span.append_watch),
        origin_(span.origin),
        start_(std::min(span.start, file_.size())),
        end_(std::clamp(span.end, start_, file_.size())),
        position_(start_) {}

  Value make_offset_key(size_t offset) const {
    return Value::make_int(static_cast<int64_t>(origin_.offset + offset));
  }
  bool is_valid_text(std::string_view text) const { return origin_.is_decoded || is_utf8(text); }
  size_t get_bom_size() const {
    return origin_.offset == 0 && file_.view().starts_with(kBom) ? kBom.size() : 0;
  }

  // Whether counting the lines before this span, to locate a record, would delay the task too much.
  bool exceeds_line_count_limit() const { return start_ > kMaxLineCountBytes; }
  static std::string format_byte_location(Value offset) {
    return "byte " + std::to_string(offset.as_int());
  }

  MappedFile file_;
  AppendWatch append_watch_;
  Origin origin_;
  size_t start_;
  size_t end_;
  size_t position_;  // the start of the next record
  std::string_view rejected_record_;

 private:
  static constexpr size_t kMaxLineCountBytes = size_t{1} << 30;
};

}  // namespace mrfast
