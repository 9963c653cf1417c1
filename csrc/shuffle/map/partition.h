// With several partitions, each key in the shuffle starts with its big-endian partition index. The
// radix sort then also partitions, and a partition is a key range.
#pragma once

#include <cstdint>
#include <functional>

#include "shuffle/map/hash.h"
#include "shuffle/run/run.h"

namespace mrfast {

inline constexpr size_t kPartitionBytes = 2;

// Returns the partition index of a record's key. The function is empty for a single partition.
using Partitioner = std::function<uint16_t(Record)>;

// Wraps a Partitioner in a class, so that Python can hold a reference.
struct NativePartitioner {
  Partitioner partitioner;
};

inline Partitioner make_hash_partitioner(uint16_t partition_count) {
  return [partition_count](Record record) { return hash_bytes(record.key) % partition_count; };
}

}  // namespace mrfast
