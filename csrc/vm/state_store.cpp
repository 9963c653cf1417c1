#include "vm/state_store.h"

#include <algorithm>
#include <ranges>

#include "base/limits.h"
#include "value/decimal.h"
#include "vm/builtin.h"
#include "vm/execution_state.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

// A shift copies all the items, whereas CPython moves only pointers.
constexpr size_t kMaxShiftedItems = 64;
// The arena may grow to this multiple of the loaded size, which amortizes a store and reload.
constexpr size_t kGrowthFactor = 8;
// This size is large enough for the word counts of a large vocabulary without a store and reload.
constexpr size_t kMinArenaBytes = size_t{48} << 20;
// This many bytes are charged to the arena for each Object, so that the arena's limit also bounds
// the number of Objects.
constexpr size_t kObjectBytes = 128;

template <class T>
T* copy_array(const T* source, size_t size, size_t capacity, Arena& arena) {
  T* copy = arena.allocate<T>(capacity);
  std::copy_n(source, size, copy);
  return copy;
}

template <class T>
T* copy_with_metadata(const T& header, void* python_object, Arena& arena) {
  auto* metadata = new (arena.allocate(sizeof(StateStore::Metadata) + sizeof(T)))
      StateStore::Metadata{.python_object = python_object};
  return new (metadata + 1) T(header);
}

// Returns whether storing `table` reproduces exactly the dict or set that CPython would have built.
bool is_reproducible(Value table, bool has_python_object) {
  const uint8_t subtype = table.as<Dict>()->subtype;
  if (table.is(Tag::Set)) {
    return subtype == (has_python_object ? kExtendsPythonSet : kInsertionOrder);
  }
  if (table.is(Tag::DefaultDict)) return has_python_object || subtype < kOtherFactory;
  return !table.is(Tag::FrozenSet);
}

StateStore& get_store_for_mutation(Context& context) {
  ExecutionState& state = get_state(context);
  state.has_side_effects = true;
  return *state.state_store;
}

// Operands: the index of a persistent variable and, for store_variable(), its new value.
Value load_variable(Call call) {
  return get_state(call.context()).state_store->variables().items()[call[0].as_int()];
}

Value store_variable(Call call) {
  const Value variables = get_state(call.context()).state_store->variables();
  set_persistent_item(variables, call[0].as_int(), call[1], call.context());
  return Value::make_none();
}

const BuiltinTable kBuiltins{make_builtin<load_variable>("vm.load_persistent", ""),
                             make_builtin<store_variable>("vm.store_persistent", "")};

}  // namespace

bool begin_persistent_mutation(Value container, Mutation mutation, Context& context) {
  return is_persistent(container) &&
         get_store_for_mutation(context).begin_mutation(container, mutation, *context.arena);
}

Pair* get_persistent_entry(Value mapping, Value key, Context& context) {
  if (!is_persistent(mapping)) return nullptr;
  StateStore& store = get_store_for_mutation(context);
  Dict& dict = *mapping.as<Dict>();
  if (Pair* entry = find_entry(dict, key, *context.arena).entry) [[likely]] {
    store.log_overwrite(mapping, entry - dict.entries, entry->value);
    return entry;
  }
  store.begin_mutation(mapping, Mutation::Append, *context.arena);
  return find_or_add_entry(dict, key, *context.arena);
}

bool set_persistent_item(Value list, size_t index, Value item, Context& context) {
  if (!is_persistent(list)) return false;
  Value& slot = list.as<List>()->items[index];
  get_store_for_mutation(context).log_overwrite(list, index, slot);
  slot = item;
  return true;
}

void StateStore::begin_load(Value variables, size_t loaded_bytes, size_t memory_limit) {
  if (2 * loaded_bytes > memory_limit) throw ArenaFull();
  arena_.emplace(std::min(memory_limit, std::max(kMinArenaBytes, kGrowthFactor * loaded_bytes)));
  max_undo_entries_ = memory_limit / (2 * sizeof(UndoEntry));
  variables_ = make_persistent(variables, nullptr);
}

void StateStore::unload() {
  snapshots_ = {};
  undo_log_ = {};
  promoted_ = {};
  arena_.reset();
}

// The new container shares the storage of `container` until commit().
Value StateStore::make_persistent(Value container, void* python_object) {
  if (!arena_) throw ArenaFull();
  const auto [entry, is_new] = promoted_.try_emplace(container.data());
  if (is_new) {
    const void* header =
        container.is(Tag::List)
            ? static_cast<void*>(copy_with_metadata(*container.as<List>(), python_object, *arena_))
            : copy_with_metadata(*container.as<Dict>(), python_object, *arena_);
    entry->second = Value::make_pointer(container.tag(), header, 1).as_frozen();
    snapshots_.push_back({entry->second, {}, {}});
  }
  return entry->second;
}

bool StateStore::begin_mutation(Value container, Mutation mutation, Arena& scratch) {
  Metadata& metadata = get_metadata(container);
  List* list = container.is(Tag::List) ? container.as<List>() : nullptr;
  Dict* dict = container.as<Dict>();
  const size_t size = list != nullptr ? list->size : dict->size;
  if (mutation == Mutation::Shift && size > kMaxShiftedItems) return false;
  if (!std::exchange(metadata.has_snapshot, true)) {
    metadata.is_dirty = true;
    snapshots_.push_back(list != nullptr ? Snapshot{container, *list, {}}
                                         : Snapshot{container, {}, *dict});
  }
  if (mutation == Mutation::Append) return true;
  if (mutation == Mutation::PopLast) {
    log_overwrite(container, size - 1, list->items[size - 1]);
    metadata.committed_size = std::min<size_t>(metadata.committed_size, size - 1);
    return true;
  }
  metadata.committed_size = 0;
  if (mutation == Mutation::Shift && list != nullptr) {
    *list = *make_shallow_copy(container.items(), scratch);
  } else if (mutation == Mutation::Shift) {
    dict->entries = copy_array(dict->entries, size, size, scratch);
    dict->capacity = size;
  }
  return true;
}

// Copies `value` into the store's arena. Throws ArenaFull if `value` could not be stored to Python
// exactly.
void StateStore::promote_value(Value& value, int depth) {
  if (is_nan(value) || !arena_) throw ArenaFull();  // containers compare NaNs by identity
  if (is_text(value)) {
    value = value.with_data(arena_->copy_string(value.text()).data());
  } else if (is_primitive(value.tag()) || is_unboxed_extended_type(value.tag())) {
    return;
  } else if (value.is(Tag::Tuple)) {
    // A nested tuple is copied even if it is already frozen, because the traversal checks its
    // depth.
    if (value.is_frozen() && depth == 0) return;
    if (depth >= kMaxNesting) throw ArenaFull();
    const std::span items(copy_array(value.as<Value>(), value.size(), value.size(), *arena_),
                          value.size());
    for (Value& item : items) promote_value(item, depth + 1);
    value = Value::make_tuple(items.data(), items.size()).as_frozen();
  } else if (value.is(Tag::List) || is_mapping(value) || is_set(value)) {
    if (!value.is_frozen()) value = make_persistent(value, nullptr);
  } else if (value.is(Tag::Object)) {
    arena_->allocate(kObjectBytes);
    retain_object(value);
  } else {
    throw ArenaFull();
  }
}

void StateStore::commit_list(const Snapshot& snapshot, Arena& arena) {
  List& list = *snapshot.container.as<List>();
  if (list.items != snapshot.list.items) {
    list.items = copy_array(list.items, list.size, list.capacity, arena);
  }
  for (size_t index = get_metadata(snapshot.container).committed_size; index < list.size; ++index) {
    promote_value(list.items[index]);
  }
  get_metadata(snapshot.container).committed_size = list.size;
}

void StateStore::commit_dict(const Snapshot& snapshot, Arena& arena) {
  Metadata& metadata = get_metadata(snapshot.container);
  Dict& dict = *snapshot.container.as<Dict>();
  if (!is_reproducible(snapshot.container, metadata.python_object != nullptr)) throw ArenaFull();
  if (dict.entries != snapshot.dict.entries) {
    dict.entries = copy_array(dict.entries, dict.size, dict.capacity, arena);
  }
  for (size_t index = metadata.committed_size; index < dict.size; ++index) {
    promote_value(dict.entries[index].key);
    promote_value(dict.entries[index].value);
  }
  metadata.committed_size = dict.size;
  // Otherwise a read-only lookup would build the index in the arena of a single record.
  if (dict.slots == nullptr) {
    build_index(dict, arena);
  } else if (dict.slots != snapshot.dict.slots) {
    const size_t count = size_t{dict.slot_mask} + 1;
    dict.slots = copy_array(dict.slots, count, count, arena);
  }
}

void StateStore::commit() {
  if (!arena_) return;
  Arena& arena = *arena_;
  for (const UndoEntry& entry : undo_log_) {
    Metadata& metadata = get_metadata(entry.container);
    metadata.is_dirty = true;
    if (entry.index >= metadata.committed_size) continue;
    Value& item = entry.container.is(Tag::List)
                      ? entry.container.as<List>()->items[entry.index]
                      : entry.container.as<Dict>()->entries[entry.index].value;
    if (!is_none_or_integer(item.tag())) promote_value(item);
  }
  // Committing a container promotes the containers inside it, so snapshots_ grows during the loop.
  for (size_t index = 0; index < snapshots_.size(); ++index) {  // NOLINT(modernize-loop-convert)
    const Snapshot snapshot = snapshots_[index];
    if (snapshot.container.is(Tag::List)) {
      commit_list(snapshot, arena);
    } else {
      commit_dict(snapshot, arena);
    }
    get_metadata(snapshot.container).has_snapshot = false;
  }
  snapshots_.clear();
  undo_log_.clear();
  // clear() would zero all the buckets left by a large load, after every record.
  if (!promoted_.empty()) promoted_ = decltype(promoted_)();
}

void StateStore::roll_back() {
  for (const UndoEntry& entry : undo_log_ | std::views::reverse) *entry.address = entry.old_value;
  for (const Snapshot& snapshot : snapshots_) {
    Metadata& metadata = get_metadata(snapshot.container);
    metadata.has_snapshot = false;
    if (snapshot.container.is(Tag::List)) {
      *snapshot.container.as<List>() = snapshot.list;
      metadata.committed_size = snapshot.list.size;
      continue;
    }
    Dict& dict = *snapshot.container.as<Dict>();
    const Dict mutated = std::exchange(dict, snapshot.dict);
    // Any mutation other than an append resets committed_size to 0.
    const uint32_t committed_size = std::exchange(metadata.committed_size, dict.size);
    if (committed_size == dict.size && committed_size != 0) {
      unindex_entries(dict, mutated.pairs().subspan(dict.size));
    } else {
      truncate_index(dict);
    }
  }
  snapshots_.clear();
  undo_log_.clear();
}

}  // namespace mrfast::vm
