// The jobs edit_distance and minhash of bench/workloads, with the same algorithms, for ASCII input.
// Usage: JOB INPUT OUTPUT WORKERS. Each thread maps a range of lines into a private histogram, and
// allocates nothing per line.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using Histogram = std::vector<uint64_t>;

void add_count(Histogram& histogram, size_t key, uint64_t count) {
  if (key >= histogram.size()) histogram.resize(key + 1);
  histogram[key] += count;
}

// The ASCII characters at which Python's str.split() splits.
constexpr bool is_space(char character) {
  constexpr uint64_t kSpaceMask = 0x1'F000'3E00;
  const auto byte = static_cast<uint8_t>(character);
  return byte <= ' ' && (kSpaceMask >> byte & 1) != 0;
}

template <class Visitor>
void for_each_word(std::string_view line, Visitor visit_word) {
  for (const char *cursor = line.data(), *end = cursor + line.size(); cursor < end; ++cursor) {
    const char* start = cursor;
    while (cursor != end && !is_space(*cursor)) ++cursor;
    if (cursor != start) visit_word(std::string_view(start, cursor));
  }
}

class EditDistanceMapper {
 public:
  void map_line(std::string_view line, Histogram& histogram) {
    if (row_.size() < line.size()) row_.resize(line.size());
    std::string_view previous_word;
    for_each_word(line, [&](std::string_view word) {
      if (!previous_word.empty()) add_count(histogram, compute_distance(previous_word, word), 1);
      previous_word = word;
    });
  }

 private:
  // Updates one row in place; the left and the diagonal cell stay in registers.
  int compute_distance(std::string_view source, std::string_view target) {
    int* const row = row_.data();
    std::iota(row, row + target.size(), 1);
    int source_index = 0;
    for (const char source_character : source) {
      int diagonal = source_index;
      int left = ++source_index;
      for (size_t index = 0; index < target.size(); ++index) {
        const int substitution = diagonal + (source_character != target[index] ? 1 : 0);
        diagonal = row[index];
        row[index] = left = std::min(std::min(diagonal + 1, substitution), left + 1);
      }
    }
    return row[target.size() - 1];
  }

  std::vector<int> row_;
};

class MinHashMapper {
 public:
  void map_line(std::string_view line, Histogram& histogram) {
    std::array<uint64_t, kHashCount> signature;
    signature.fill(kPrime);
    for_each_word(line, [&](std::string_view word) {
      uint64_t hash = 0;
      for (const uint8_t byte : word) hash = reduce_modulo_prime(hash * 31 + byte);
      for (uint64_t index = 1; index <= kHashCount; ++index) {
        const uint64_t value = reduce_modulo_prime((7919 * index + 13) * hash + 104729 * index + 7);
        signature[index - 1] = std::min(signature[index - 1], value);
      }
    });
    if (signature[0] == kPrime) return;  // the line has no word
    add_count(histogram, std::reduce(signature.begin(), signature.end()) % 256, 1);
  }

 private:
  static constexpr uint64_t kPrime = (uint64_t{1} << 31) - 1;
  static constexpr size_t kHashCount = 32;

  // kPrime is a Mersenne prime, so a `value` below 2^61 needs no multiplication or division.
  static uint64_t reduce_modulo_prime(uint64_t value) {
    const uint64_t sum = (value & kPrime) + (value >> 31);
    return std::min(sum, sum - kPrime);
  }
};

template <class Mapper>
Histogram map_lines(std::string_view text) {
  Mapper mapper;
  Histogram histogram;
  while (!text.empty()) {
    const size_t length = std::min(text.find('\n'), text.size());
    mapper.map_line(text.substr(0, length), histogram);
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return histogram;
}

template <class Mapper>
Histogram run_job(std::string_view text, size_t thread_count) {
  std::vector<Histogram> histograms(thread_count);
  {
    std::vector<std::jthread> threads;
    for (size_t index = 0, start = 0; index < thread_count; ++index) {
      const size_t boundary = text.size() * (index + 1) / thread_count;
      const size_t end = std::min(text.find('\n', boundary), text.size());
      threads.emplace_back(
          [&histogram = histograms[index], split = text.substr(start, end - start)] {
            histogram = map_lines<Mapper>(split);
          });
      start = end;
    }
  }
  Histogram total;
  for (const Histogram& histogram : histograms) {
    for (size_t key = 0; key < histogram.size(); ++key) add_count(total, key, histogram[key]);
  }
  return total;
}

[[noreturn]] void exit_with_errno(const char* path) {
  std::perror(path);
  std::exit(1);
}

std::string_view map_file(const char* path) {
  struct stat status = {};
  const int descriptor = open(path, O_RDONLY);
  if (descriptor < 0 || fstat(descriptor, &status) != 0) exit_with_errno(path);
  if (status.st_size == 0) return {};
  void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) exit_with_errno(path);
  return {static_cast<const char*>(data), static_cast<size_t>(status.st_size)};
}

}  // namespace

int main(int argument_count, char** arguments) {
  const std::string_view job = argument_count == 5 ? arguments[1] : "";
  if (job != "edit_distance" && job != "minhash") {
    std::fputs("usage: kernels edit_distance|minhash INPUT OUTPUT WORKERS\n", stderr);
    return 2;
  }
  const std::string_view text = map_file(arguments[2]);
  const size_t thread_count = std::max(1, std::atoi(arguments[4]));
  const Histogram histogram = job == "minhash" ? run_job<MinHashMapper>(text, thread_count)
                                               : run_job<EditDistanceMapper>(text, thread_count);
  std::FILE* output = std::fopen(arguments[3], "w");
  if (output == nullptr) exit_with_errno(arguments[3]);
  for (size_t key = 0; key < histogram.size(); ++key) {
    if (histogram[key] != 0) std::fprintf(output, "%zu\t%lu\n", key, histogram[key]);
  }
  if (std::fclose(output) != 0) exit_with_errno(arguments[3]);
}
