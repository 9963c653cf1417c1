// Stores the persistent state of a function, which outlives a record: a table of counts, a top ten.
//
//   Python objects --load_from_python()--> persistent containers
//                  <--store_to_python()--  (updates the same objects in place)
//
// Only one of the two copies is current. The VM loads before a native record, and stores before
// CPython runs any job code. A persistent container is frozen, so a builtin can mutate it only
// through the functions at the end of this file, which write an undo log. At a record's end:
//   commit()     copies the values that the record inserted out of its arena and its input;
//   roll_back()  applies the undo log, before a fallback or a restart.
// No memory is freed between loads. When the store's arena is full, the record falls back and the
// state is loaded again.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "vm/objects/containers.h"

namespace mrfast::vm {

struct ExecutionState;

// The effect of a mutation on the existing items of a container.
enum class Mutation : uint8_t {
  Append,   // existing items are unaffected
  PopLast,  // removes the last item of a list
  Shift,    // may move or remove any item
  Replace,  // switches to new storage and leaves the old storage intact
};

// A container's Value does not use its size field, so a nonzero size marks it as persistent.
inline bool is_persistent(Value value) {
  return value.is_frozen() && !value.is(Tag::Tuple) && value.size() != 0;
}

class StateStore {
 public:
  // Immediately precedes each persistent List or Dict in memory.
  struct Metadata {
    void* python_object = nullptr;  // null for a new container until it is stored
    uint32_t committed_size = 0;    // items below this index are committed or in the undo log
    bool has_snapshot = false;
    bool is_dirty = false;  // mutated since the load
  };

  virtual ~StateStore() = default;

  // Returns false if the state has no exact native form or is too large. Allocates temporaries in
  // the arena of `state`.
  virtual bool load_from_python(ExecutionState& state) = 0;
  // Returns the number of items written to Python objects.
  virtual size_t store_to_python() = 0;
  bool is_loaded() const { return arena_.has_value(); }

  // The List of the function's persistent variables.
  Value variables() const { return variables_; }
  bool has_uncommitted_changes() const { return !snapshots_.empty() || !undo_log_.empty(); }

  // The next three methods throw ArenaFull if the record must fall back.
  bool begin_mutation(Value container, Mutation mutation, Arena& scratch);
  void log_overwrite(Value container, size_t index, Value& item) {
    if (index >= get_metadata(container).committed_size) return;
    if (undo_log_.size() == max_undo_entries_) [[unlikely]]
      throw ArenaFull();
    undo_log_.push_back({container, item, &item, index});
  }
  void commit();
  // Undoes the current record's mutations. If the record or its commit() threw, the containers may
  // afterwards only be stored.
  void roll_back();

 protected:
  static Metadata& get_metadata(Value container) { return container.as<Metadata>()[-1]; }

  // A load calls begin_load(), then make_persistent() on each copied container, then commit().
  void begin_load(Value variables, size_t loaded_bytes, size_t memory_limit);
  Value make_persistent(Value container, void* python_object);
  void unload();
  // Keeps a reference to `object` until store_to_python().
  virtual void retain_object(Value object) = 0;

 private:
  struct Snapshot {
    Value container;
    List list;  // the header before the mutation: `list` or `dict`, by the container's tag
    Dict dict;
  };
  struct UndoEntry {
    Value container;
    Value old_value;
    Value* address;
    size_t index;
  };

  void promote_value(Value& value, int depth = 0);
  void commit_list(const Snapshot& snapshot, Arena& arena);
  void commit_dict(const Snapshot& snapshot, Arena& arena);

  std::optional<Arena> arena_;
  Value variables_;
  size_t max_undo_entries_ = 0;
  std::vector<Snapshot> snapshots_;
  std::vector<UndoEntry> undo_log_;
  std::unordered_map<const void*, Value> promoted_;  // keyed by address in the record's arena
};

bool begin_persistent_mutation(Value container, Mutation mutation, Context& context);
Pair* get_persistent_entry(Value mapping, Value key, Context& context);
bool set_persistent_item(Value list, size_t index, Value item, Context& context);

// Prepares a list, dict or set for `mutation`. Returns false if the builtin must not mutate
// `container`.
inline bool prepare_mutation(Value container, Mutation mutation, Context& context) {
  return !container.is_frozen() || begin_persistent_mutation(container, mutation, context);
}

// Like find_or_add_entry(), for an entry whose value the caller may set. Also returns null if
// `mapping` is a constant.
inline Pair* get_writable_entry(Value mapping, Value key, Context& context) {
  if (mapping.is_frozen()) return get_persistent_entry(mapping, key, context);
  return find_or_add_entry(*mapping.as<Dict>(), key, *context.arena);
}

}  // namespace mrfast::vm
