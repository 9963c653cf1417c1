#include "frontends/streaming/byte_keys.h"

#include "base/utf8.h"
#include "io/utf8.h"
#include "value/text.h"

namespace mrfast {
namespace {

// This limit keeps a batch of large values in the L2 cache.
constexpr size_t kBatchBytes = size_t{64} << 10;

bool is_string(Value key) { return key.is(Tag::Bytes) || key.is(Tag::Str); }

inline Pair restore_pair(Value key, Value value) {
  if (!is_string(key)) return {key, value};
  if (!value.is(Tag::Tuple)) return {Value::make_bytes(key.text()), value};
  return {Value::make_bytes(key.text().substr(value.items()[0].as_int())), value.items()[1]};
}

uint32_t hash_signed_bytes(uint32_t hash, std::string_view bytes) {
  for (const char byte : bytes)
    hash = (31 * hash) + static_cast<uint32_t>(static_cast<int8_t>(byte));
  return hash;
}

// Computes Java's String.hashCode() of the UTF-8 `text`.
uint32_t hash_utf16(std::string_view text) {
  uint32_t hash = 0;
  for (const char* cursor = text.begin(); cursor != text.end();) {
    char32_t code_point = utf8::read_code_point(cursor);
    if (code_point > 0xFFFF) {
      hash = (31 * hash) + 0xD7C0 + (code_point >> 10);
      code_point = 0xDC00 | (code_point & 0x3FF);
    }
    hash = (31 * hash) + code_point;
  }
  return hash;
}

template <class Hash>
Partitioner make_key_partitioner(uint16_t partition_count, const Hash& hash) {
  return [partition_count, hash, arena = std::make_shared<Arena>()](Record record) {
    arena->reset();
    Value value;
    decode_value(record.values.begin(), record.values.end(), value, *arena);
    const Value key = restore_pair(decode_key(record.key, record.values, *arena), value).key;
    return (hash(key, *arena) & INT32_MAX) % partition_count;
  };
}

std::string_view format_key(Value key, Arena& arena) {
  if (key.is(Tag::Bytes)) return key.text();
  Buffer text;
  append_text(text, key);
  return arena.copy_string(text.view());
}

}  // namespace

void ByteKeys::rewrite_pairs(std::span<const Pair> pairs) {
  for (const auto& [key, value] : pairs) {
    if (!is_string(key) || !comparator_) {
      add_pair(is_string(key) ? make_byte_key(key.text()) : key, value);
      continue;
    }
    encoded_key_.clear();
    for (const KeyField& field : comparator_->fields()) {
      // A missing field sorts before all others, even before negative numbers.
      const std::string_view text = comparator_->select_field(key.text(), field);
      const bool is_missing = text.data() == key.text().end();
      encoded_key_.push(static_cast<char>(is_missing == field.reverse));
      encode_field(encoded_key_, text, field.order, field.reverse);
    }
    auto* items = arena().allocate<Value>(2);
    items[0] = Value::make_int(std::ssize(encoded_key_));
    items[1] = value;
    encoded_key_.append_padded(key.text());
    add_pair(make_byte_key(copy_to_arena(encoded_key_.view())), Value::make_tuple(items, 2));
  }
}

// A batch spans groups, so it holds copies of their strings.
std::span<const Pair> UngroupedSource::next() {
  arena_.reset();
  size_t size = 0;
  size_t bytes = 0;
  std::optional<Value> key;
  while (size < pairs_.size() && bytes + arena_.used_bytes() < kBatchBytes && !is_finished_) {
    Value value;
    if (!groups_->next_value(value, arena_)) {
      advance_group();
      key.reset();
      continue;
    }
    if (!key) detach_strings(key.emplace(groups_->key()), arena_);
    if (groups_->is_single_window()) detach_strings(value, arena_);
    pairs_[size++] = restore_pair(*key, value);
    bytes += key->size();
  }
  return {pairs_.data(), size};
}

Partitioner make_hadoop_hash_partitioner(uint16_t partition_count) {
  return make_key_partitioner(partition_count, [](Value key, Arena& arena) {
    return key.is(Tag::Int) ? static_cast<uint32_t>(key.as_int())
                            : hash_signed_bytes(1, format_key(key, arena));
  });
}

Partitioner make_key_field_partitioner(
    uint16_t partition_count, KeyFields fields,
    std::function<std::string(std::string_view)> replace_invalid_utf8) {
  return make_key_partitioner(
      partition_count,
      [fields = std::move(fields), replace_invalid_utf8 = std::move(replace_invalid_utf8)](
          Value key, Arena& arena) {
        std::string_view text = format_key(key, arena);
        if (!is_ascii(text) && !is_utf8(text)) text = arena.copy_string(replace_invalid_utf8(text));
        if (fields.fields().empty()) return hash_utf16(text);
        uint32_t hash = 0;
        for (const KeyField& field : fields.fields()) {
          hash = hash_signed_bytes(hash, fields.select_field(text, field));
        }
        return hash;
      });
}

}  // namespace mrfast
