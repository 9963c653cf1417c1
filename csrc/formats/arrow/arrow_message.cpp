// The field indices are those of Message.fbs in https://github.com/apache/arrow/tree/main/format.
#include "formats/arrow/arrow_message.h"

#include <algorithm>
#include <stdexcept>

#include "base/bytes.h"

namespace mrfast {
namespace {

constexpr uint32_t kContinuationMarker = 0xFFFFFFFF;
constexpr int kSchema = 1;
constexpr int kDictionaryBatch = 2;
constexpr int kRecordBatch = 3;
// A header takes about 100 bytes for each column. Text read as a length is over 500 MB.
constexpr uint64_t kMaxHeaderBytes = 256 << 20;
// Measuring a larger body would load pages that only another task needs.
constexpr uint64_t kMaxMeasuredBodyBytes = 64 << 10;
constexpr uint64_t kUnmeasured = UINT64_MAX;

std::string_view get_slice(std::string_view data, uint64_t offset, uint64_t size) {
  if (offset > data.size() || size > data.size() - offset) {
    throw std::out_of_range("the slice exceeds the data");
  }
  return data.substr(offset, size);
}

template <class T>
T read_number(std::string_view data, uint64_t offset) {
  return load<T>(get_slice(data, offset, sizeof(T)).data());
}

// A table of a FlatBuffer. Throws std::out_of_range if it is malformed.
class FlatTable {
 public:
  FlatTable(std::string_view data, uint64_t reference_offset)
      : data_(data),
        offset_(reference_offset + read_number<uint32_t>(data, reference_offset)),
        vtable_(offset_ - static_cast<uint64_t>(read_number<int32_t>(data, offset_))) {}

  // The field's offset in the data, or 0 if it is absent.
  uint64_t find_field(uint64_t index) const {
    const uint64_t entry = 4 + (2 * index);
    if (entry >= read_number<uint16_t>(data_, vtable_)) return 0;
    const auto relative_offset = read_number<uint16_t>(data_, vtable_ + entry);
    return relative_offset == 0 ? 0 : offset_ + relative_offset;
  }

  template <class T>
  T get_number(uint64_t index) const {
    const uint64_t offset = find_field(index);
    return offset == 0 ? 0 : read_number<T>(data_, offset);
  }

  FlatTable get_table(uint64_t index) const { return {data_, find_required_field(index)}; }

  std::string_view get_vector(uint64_t index, uint64_t item_size) const {
    const uint64_t reference_offset = find_required_field(index);
    const uint64_t start = reference_offset + read_number<uint32_t>(data_, reference_offset);
    return get_slice(data_, start + 4, item_size * read_number<uint32_t>(data_, start));
  }

 private:
  uint64_t find_required_field(uint64_t index) const {
    const uint64_t offset = find_field(index);
    if (offset == 0) throw std::out_of_range("a required field is absent");
    return offset;
  }

  std::string_view data_;
  uint64_t offset_;
  uint64_t vtable_;
};

// Each non-empty buffer starts with its decompressed size, or with -1 if it is uncompressed.
uint64_t estimate_decode_bytes(const FlatTable& batch, std::string_view body) {
  constexpr uint64_t kEntryBytes = 16;
  if (body.size() > kMaxMeasuredBodyBytes) return kUnmeasured;
  const std::string_view entries = batch.get_vector(2, kEntryBytes);
  uint64_t total = body.size();
  for (uint64_t entry = 0; entry < entries.size(); entry += kEntryBytes) {
    if (read_number<uint64_t>(entries, entry + 8) == 0) continue;
    const auto size = read_number<int64_t>(body, read_number<uint64_t>(entries, entry));
    if (__builtin_add_overflow(total, std::max<int64_t>(size, 0), &total)) return kUnmeasured;
  }
  return total;
}

ArrowMessage parse_message(std::string_view file, uint64_t offset) {
  // Arrow before 0.15 wrote no marker.
  if (read_number<uint32_t>(file, offset) == kContinuationMarker) offset += 4;
  const auto header_size = read_number<uint32_t>(file, offset);
  ArrowMessage message;
  message.body_offset = message.end = offset + 4 + header_size;
  if (header_size == 0) return message;
  if (header_size > kMaxHeaderBytes) throw std::out_of_range("the header is too large");
  const FlatTable table(get_slice(file, offset + 4, header_size), 0);
  const std::string_view body = get_slice(file, message.body_offset, table.get_number<uint64_t>(3));
  message.end += body.size();
  message.type = table.get_number<uint8_t>(1);
  if (message.type == kSchema) return message;
  FlatTable batch = table.get_table(2);
  if (message.type == kDictionaryBatch) {
    message.dictionary_id = batch.get_number<int64_t>(0);
    message.is_delta = batch.get_number<uint8_t>(2) != 0;
    batch = batch.get_table(1);
  } else if (message.type == kRecordBatch) {
    message.row_count = batch.get_number<uint64_t>(0);
  } else {
    throw std::out_of_range("the message type is unknown");
  }
  if (batch.find_field(3) != 0) message.max_decode_bytes = estimate_decode_bytes(batch, body);
  return message;
}

}  // namespace

std::optional<ArrowMessage> read_arrow_message(std::string_view file, uint64_t offset) {
  try {
    return parse_message(file, offset);
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
}

}  // namespace mrfast
