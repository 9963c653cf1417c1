#include "shuffle/run/pair_file.h"

#include "base/limits.h"
#include "value/text.h"
#include "value/value_codec.h"

namespace mrfast {
namespace {

constexpr size_t kMaxLocationKeyBytes = 200;

inline void decode_field(std::string_view bytes, Value& value, Arena& arena) {
  // Fast path for a short str, whose size follows from the record's framing. The call of
  // decode_value() would be most of its cost.
  const size_t size = bytes.size() - 1;
  if (size <= wire::kMaxShortStrBytes && static_cast<uint8_t>(bytes[0]) == wire::kShortStr + size) {
    value = Value::make_str({bytes.data() + 1, size}, true);
  } else {
    decode_value(bytes.data(), bytes.data() + bytes.size(), value, arena);
  }
}

}  // namespace

void PairSink::write(std::span<const Pair> pairs) {
  while (!pairs.empty()) {
    // Pairs are encoded in batches, since copying bytes right after their stores stalls the
    // processor.
    std::array<size_t, (2 * kBatchPairs) + 1> ends;  // NOLINT(*-member-init)
    size_t count = ends[0] = 0;
    encoded_.clear();
    for (; count < std::min(pairs.size(), kBatchPairs) && encoded_.size() < kBlockBytes; ++count) {
      encode_value(encoded_, pairs[count].key);
      ends[(2 * count) + 1] = encoded_.size();
      encode_value(encoded_, pairs[count].value);
      ends[(2 * count) + 2] = encoded_.size();
    }
    if (encoded_.size() > kMaxPairBytes + (2 * kBlockBytes)) throw RecordError(kPairTooLarge);
    const auto get_field = [&](size_t index) {
      return std::string_view(encoded_.data() + ends[index], ends[index + 1] - ends[index]);
    };
    for (size_t index = 0; index < 2 * count; index += 2)
      writer_.add_record({get_field(index), get_field(index + 1)});
    pairs = pairs.subspan(count);
  }
}

void PairSink::close() {
  run_ = writer_.finish_run();
  writer_.close();
}

std::span<const Pair> PairSource::next() {
  arena_.reset();
  size_ = 0;
  // Strings point into the reader's block, so a batch ends at the end of that block.
  size_t size = 0;
  for (; size < pairs_.size() && (size == 0 || !reader_.is_at_block_end()) && reader_.next();
       ++size) {
    decode_field(reader_.record().key, pairs_[size].key, arena_);
    decode_field(reader_.record().values, pairs_[size].value, arena_);
  }
  size_ = size;
  return {pairs_.data(), size};
}

std::string PairSource::get_location(size_t index) {
  if (index >= size_) return "byte " + std::to_string(reader_.position());
  Buffer key;
  append_json(key, pairs_[index].key);
  return "key " + std::string(key.view().substr(0, kMaxLocationKeyBytes));
}

}  // namespace mrfast
