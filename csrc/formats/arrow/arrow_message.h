// Reads the header of an Arrow IPC message. Each task reads all headers of its file.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace mrfast {

// Message in mrfast/formats/table/arrow_messages.py describes the fields.
struct ArrowMessage {
  uint64_t body_offset = 0;
  uint64_t end = 0;
  int type = 0;
  uint64_t row_count = 0;
  uint64_t max_decode_bytes = 0;
  int64_t dictionary_id = 0;
  bool is_delta = false;
};

// Returns nullopt if the message at `offset` is truncated or malformed.
std::optional<ArrowMessage> read_arrow_message(std::string_view file, uint64_t offset);

}  // namespace mrfast
