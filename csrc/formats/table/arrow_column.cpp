#include "formats/table/arrow_column.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "formats/table/json_cell.h"

namespace mrfast {
namespace {

// Above this size, the waste of a mostly unused last huge page is acceptable.
constexpr size_t kHugePageThreshold = size_t{1} << 20;
// Untouched pages use no memory, and this size holds a column of the largest typical batch.
constexpr size_t kMinMappingBytes = size_t{64} << 20;

// Owns the memory that an ArrowArray points to.
struct ArrayStorage {
  std::vector<ColumnBuffer> buffers;
  std::vector<OwnedArray> children;
  std::vector<const void*> buffer_list;
  std::vector<ArrowArray*> child_list;
};

// The first of `buffers`, if there are any, is the validity bitmap.
OwnedArray make_array(size_t length, size_t null_count, std::vector<ColumnBuffer> buffers,
                      std::vector<OwnedArray> children) {
  auto storage =
      std::make_unique<ArrayStorage>(ArrayStorage{std::move(buffers), std::move(children), {}, {}});
  for (const ColumnBuffer& buffer : storage->buffers) storage->buffer_list.push_back(buffer.data());
  if (null_count == 0 && !storage->buffers.empty()) storage->buffer_list.front() = nullptr;
  for (const OwnedArray& child : storage->children) storage->child_list.push_back(child.get());

  OwnedArray array(new ArrowArray{});
  array->length = static_cast<int64_t>(length);
  array->null_count = static_cast<int64_t>(null_count);
  array->n_buffers = std::ssize(storage->buffer_list);
  array->buffers = storage->buffer_list.data();
  array->n_children = std::ssize(storage->child_list);
  array->children = storage->child_list.data();
  array->private_data = storage.release();
  array->release = [](ArrowArray* self) {
    delete static_cast<ArrayStorage*>(self->private_data);
    self->release = nullptr;
  };
  return array;
}

// Grows `bitmap` to `bits` bits, and sets the new bits.
void extend_bits(ColumnBuffer& bitmap, size_t bits) {
  const size_t added_bytes = ((bits + 7) / 8) - bitmap.size();
  bitmap.commit(std::fill_n(bitmap.reserve(added_bytes), added_bytes, '\xFF'));
}

void clear_bit(ColumnBuffer& bitmap, size_t bit) {
  bitmap.data()[bit / 8] = static_cast<char>(bitmap.data()[bit / 8] & ~(1 << (bit % 8)));
}

// Converts an Int, or the text of a Decimal, to units of 10 ** -scale.
__int128 to_scaled_integer(Value value, uint32_t scale) {
  __int128 number = value.is(Tag::Int) ? value.as_int() : 0;
  if (value.is(Tag::Str)) {
    bool after_point = false;
    for (const char byte : value.text()) {
      if (byte >= '0') number = (number * 10) + (byte - '0');
      if (after_point) --scale;
      after_point |= byte == '.';
    }
    if (value.text().starts_with('-')) number = -number;
  }
  for (; scale > 0; --scale) number *= 10;
  return number;
}

bool has_data_buffer(TypeId type_id) {
  return type_id == TypeId::Str || type_id == TypeId::Bytes || type_id == TypeId::Json;
}

}  // namespace

char* ColumnBuffer::reserve(size_t bytes) {
  const size_t required_bytes = size_ + bytes;
  if (required_bytes <= kHugePageThreshold && !large_) {
    small_.resize(required_bytes);
  } else if (required_bytes > capacity_) {
    // The kernel aligns a mapping whose size is a multiple of the huge page size.
    capacity_ = std::bit_ceil(std::max(kMinMappingBytes, required_bytes + kPadding)) - kPadding;
    Mapping mapping = map_zeroed_pages(capacity_);
    ::madvise(mapping.get(), capacity_ + kPadding, MADV_HUGEPAGE);
    std::copy_n(data(), size_, mapping.get());
    large_ = std::move(mapping);
    small_ = {};
  }
  return data() + size_;
}

void ArrowArrayDeleter::operator()(ArrowArray* array) const {
  if (array->release != nullptr) array->release(array);
  delete array;
}

OwnedArray make_struct_array(int64_t length, std::vector<OwnedArray> children) {
  return make_array(length, 0, std::vector<ColumnBuffer>(1), std::move(children));
}

ArrowColumn::ArrowColumn(const ColumnType& type)
    : type_(&type), children_(type.children.begin(), type.children.end()) {
  start_array();
}

void ArrowColumn::start_array() {
  length_ = null_count_ = 0;
  const TypeId type_id = type_->type_id;
  if (has_data_buffer(type_id) || type_id == TypeId::List || type_id == TypeId::Map) {
    slots_.commit(std::fill_n(slots_.reserve(sizeof(int32_t)), sizeof(int32_t), 0));
  }
}

// Replaces each value of an extended type with its cell value. A JSON column keeps the original
// value unless the cell is a primitive or a container.
std::span<const Value> ArrowColumn::resolve_extended_values(std::span<const Value> values,
                                                            Arena& arena) const {
  auto* resolved = arena.allocate<Value>(values.size());
  std::ranges::transform(values, resolved, [&](Value value) {
    const Cell cell = to_cell(value, arena);
    return type_->type_id == TypeId::Json && !is_primitive(cell.type_id) &&
                   !is_container(cell.type_id)
               ? value
               : cell.value;
  });
  return {resolved, values.size()};
}

void ArrowColumn::record_nulls(std::span<const Value> values) {
  extend_bits(validity_, length_ + values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    if (!values[index].is(Tag::None)) continue;
    clear_bit(validity_, length_ + index);
    ++null_count_;
  }
}

template <class T, class Convert>
void ArrowColumn::append_numbers(std::span<const Value> values, Convert convert) {
  char* destination = slots_.reserve(values.size() * sizeof(T));
  for (const Value& value : values) {
    store(destination, static_cast<T>(convert(value)));
    destination += sizeof(T);
  }
  slots_.commit(destination);
}

// `append` adds one value to the data buffer or the child column, and returns its end offset there.
template <class Append>
void ArrowColumn::append_variable_length(std::span<const Value> values, Append append) {
  auto end = load<int32_t>(slots_.data() + slots_.size() - sizeof(int32_t));
  append_numbers<int32_t>(values, [&](Value value) {
    if (!value.is(Tag::None)) end = static_cast<int32_t>(append(value));
    return end;
  });
}

void ArrowColumn::append_strings(std::span<const Value> values) {
  size_t bytes = 0;
  for (const Value& value : values) {
    bytes += value.size();
    if (value.is(Tag::Str) && !value.is_ascii()) require_utf8(value.text());
  }
  char* destination = text_.reserve(bytes);
  const char* base = text_.data();
  append_variable_length(values, [&](Value value) {
    destination = copy_padded(destination, value.data(), value.size());
    return destination - base;
  });
  text_.commit(destination);
}

void ArrowColumn::append_fields(std::span<const Value> values, Arena& arena) {
  const size_t row_count = values.size();
  auto* cells = arena.allocate<Value>(row_count * children_.size());
  for (size_t row = 0; row < row_count; ++row)
    type_->flatten_value(values[row], cells + row, row_count, arena);
  for (size_t index = 0; index < children_.size(); ++index) {
    children_[index].append_values({cells + (index * row_count), row_count}, arena);
  }
}

void ArrowColumn::append_containers(std::span<const Value> values, Arena& arena) {
  append_variable_length(values, [&](Value value) {
    if (value.is(Tag::Dict)) {
      for (const Pair& entry : value.as<Dict>()->pairs()) {
        children_[0].append_values({&entry.key, 1}, arena);
        children_[1].append_values({&entry.value, 1}, arena);
      }
    } else {
      children_[0].append_values(value.items(), arena);
    }
    return children_[0].length_;
  });
}

void ArrowColumn::append_values(std::span<const Value> values, Arena& arena) {
  uint32_t tags = 0;
  for (const Value& value : values) tags |= 1U << static_cast<int>(value.tag());
  const bool has_extended_type = (tags & kExtendedTypeMask) != 0;
  if (has_extended_type) values = resolve_extended_values(values, arena);
  if (has_extended_type || null_count_ > 0 || (tags & 1U << static_cast<int>(Tag::None)) != 0) {
    record_nulls(values);
  }
  const auto to_int = [](Value value) { return value.as_int(); };
  switch (type_->type_id) {
    case TypeId::None:
      break;
    case TypeId::Bool:
      extend_bits(slots_, length_ + values.size());
      for (size_t index = 0; index < values.size(); ++index) {
        if (values[index].as_int() == 0) clear_bit(slots_, length_ + index);
      }
      break;
    case TypeId::Int:
    case TypeId::DateTime:
    case TypeId::Zoned:
    case TypeId::Duration:
      append_numbers<int64_t>(values, to_int);
      break;
    case TypeId::Date:
      append_numbers<int32_t>(values, to_int);
      break;
    case TypeId::Float:
      append_numbers<double>(values, [](Value value) {
        return value.is(Tag::Int) ? static_cast<double>(value.as_int()) : value.as_float();
      });
      break;
    case TypeId::Decimal:
      append_numbers<__int128>(values,
                               [&](Value value) { return to_scaled_integer(value, type_->scale); });
      break;
    case TypeId::Str:
    case TypeId::Bytes:
      append_strings(values);
      break;
    case TypeId::Json:
      append_variable_length(values, [&](Value value) {
        json_.clear();
        append_untyped_json(json_, value);
        text_.commit(copy_padded(text_.reserve(json_.size()), json_.data(), json_.size()));
        return text_.size();
      });
      break;
    case TypeId::Tuple:
    case TypeId::Dict:
      append_fields(values, arena);
      break;
    case TypeId::List:
    case TypeId::Map:
      append_containers(values, arena);
      break;
  }
  length_ += values.size();
}

size_t ArrowColumn::count_bytes() const {
  size_t total = validity_.size() + slots_.size() + text_.size();
  for (const ArrowColumn& child : children_) total += child.count_bytes();
  return total;
}

OwnedArray ArrowColumn::finish_array() {
  const TypeId type_id = type_->type_id;
  std::vector<OwnedArray> children;
  children.reserve(children_.size());
  for (ArrowColumn& child : children_) children.push_back(child.finish_array());
  if (type_id == TypeId::Map) {
    const int64_t entry_count = children.front()->length;
    OwnedArray entry_array = make_struct_array(entry_count, std::exchange(children, {}));
    children.push_back(std::move(entry_array));
  }
  std::vector<ColumnBuffer> buffers;
  buffers.push_back(std::exchange(validity_, {}));
  if (type_id != TypeId::Tuple && type_id != TypeId::Dict)
    buffers.push_back(std::exchange(slots_, {}));
  if (has_data_buffer(type_id)) buffers.push_back(std::exchange(text_, {}));
  if (type_id == TypeId::None) buffers.clear();
  OwnedArray array = make_array(length_, null_count_, std::move(buffers), std::move(children));
  start_array();
  return array;
}

}  // namespace mrfast
