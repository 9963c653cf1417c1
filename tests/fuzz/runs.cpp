// Checks RunReader: a corrupted run either reads back unchanged or throws CorruptDataError, and
// arbitrary blocks with valid checksums cause no memory error.

#include <utility>

#include "base/error.h"
#include "harness.h"
#include "shuffle/map/hash.h"
#include "shuffle/reduce/merger.h"
#include "shuffle/run/block_codec.h"
#include "shuffle/run/pair_file.h"

namespace mrfast::fuzz {
namespace {

using Records = std::vector<std::pair<std::string, std::string>>;

std::string_view consume_string(std::string_view& input) {
  const uint8_t size = consume_byte(input);
  const std::string_view text = input.substr(0, size);
  input.remove_prefix(text.size());
  return text;
}

Records read_records(const Run& run, const KeyRange& range) {
  Records records;
  for (Merger merger({&run, 1}, range); !merger.is_done(); merger.pop()) {
    records.emplace_back(merger.top().key, merger.top().values);
  }
  return records;
}

void check_arbitrary_blocks(std::string_view input, const KeyRange& range) {
  std::string file;
  Run run;
  while (!input.empty()) {
    const uint32_t compressed_flag = (consume_byte(input) & 3) == 1 ? kCompressedFlag : 0;
    const std::string_view payload = consume_string(input);
    const uint64_t size_field = payload.size() | compressed_flag;
    const uint64_t header = size_field | (hash_bytes(payload) ^ size_field) << 32;
    run.index_offset = file.size();
    file.append(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
  }
  run.path = write_memory_file(file);
  try {
    read_records(run, range);
  } catch (const CorruptDataError& error) {
    assert_true(error.what() == run.path);
  }
  try {
    for (PairSource pairs(run); !pairs.next().empty();) {
    }
  } catch (const CorruptDataError&) {  // NOLINT(bugprone-empty-catch): a valid outcome
  }
}

void check_corrupted_run(std::string_view input, const KeyRange& range, bool allow_compression) {
  const size_t high_byte = consume_byte(input);
  const size_t relative_offset = high_byte << 8 | consume_byte(input);
  const uint8_t xor_mask = consume_byte(input);
  Records records;
  while (!input.empty() && records.size() < 32) {
    const std::string_view key = consume_string(input);
    const size_t size_seed = consume_byte(input);
    records.emplace_back(
        key, std::string(1 + (size_seed * size_seed / 2), static_cast<char>(size_seed)));
  }
  std::ranges::sort(records);
  RunWriter writer(write_memory_file(""), allow_compression);
  for (const auto& [key, values] : records) {
    writer.add_record({PaddedString(key, 0).view(), PaddedString(values, 0).view()});
  }
  const Run run = writer.finish_run();
  std::erase_if(records, [&](const auto& record) {
    return record.first < range.lower || (range.upper && record.first >= *range.upper);
  });
  assert_true(read_records(run, range) == records);

  const File file = File::open(run.path);
  std::string bytes(file.size(), 0);
  file.read_at(0, bytes.data(), bytes.size());
  const size_t offset = (relative_offset * bytes.size()) >> 16;
  bytes[offset] = static_cast<char>(bytes[offset] ^ xor_mask);
  write_memory_file(std::string_view(bytes).substr(0, xor_mask == 0 ? offset : bytes.size()));
  try {
    assert_true(read_records(run, range) == records);
  } catch (const CorruptDataError& error) {
    assert_true(error.what() == run.path);
  }
}

}  // namespace

void test_input(std::string_view input) {
  enable_spill_compression();
  const uint8_t mode = consume_byte(input);
  KeyRange range;
  if ((mode & 1) != 0) range.lower = consume_string(input);
  if ((mode & 2) != 0) range.upper = std::max(range.lower, std::string(consume_string(input)));
  if ((mode & 4) != 0) {
    check_corrupted_run(input, range, (mode & 8) != 0);
  } else {
    check_arbitrary_blocks(input, range);
  }
}

}  // namespace mrfast::fuzz
