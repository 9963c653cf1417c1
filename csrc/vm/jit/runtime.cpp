#include "vm/jit/runtime.h"

#include <sys/mman.h>

#include <cstring>

#include "value/decimal.h"

namespace mrfast::vm {
namespace {

template <class Work>
uint64_t catch_exception(Frame& frame, Work work) noexcept {
  try {
    return work(*frame.state);
  } catch (...) {
    *frame.exception = std::current_exception();
    return 0;
  }
}

uint64_t run_stub(Frame& frame, size_t stub_offset) {
  return catch_exception(frame, [&](ExecutionState& state) {
    if (++frame.handler_call_count % kDispatchesPerPoll == 0) [[unlikely]]
      state.poll_progress();
    const char* stub = reinterpret_cast<const char*>(frame.stubs) + stub_offset;
    return static_cast<uint64_t>(reinterpret_cast<const InstructionStub*>(stub)->run(state));
  });
}

uint64_t reserve_arena_bytes(Frame& frame, size_t byte_count) {
  return catch_exception(frame, [=](ExecutionState& state) {
    state.memory.trim_last(state.memory.allocate(byte_count));
    return 1;
  });
}

uint64_t reserve_list_item(Frame& frame, List& list) {
  return catch_exception(frame, [&](ExecutionState& state) {
    reserve_items(list, 1, state.memory);
    return 1;
  });
}

uint64_t reserve_output_pair(Frame& frame) {
  return catch_exception(frame, [](ExecutionState& state) {
    if (state.next_pair == state.capacity_end) state.ensure_pair_capacity();
    state.python->report_progress();
    return 1;
  });
}

uint64_t compare_bytes(Frame& /*frame*/, const char* left, const char* right, size_t size) {
  return std::memcmp(left, right, size) == 0 ? 1 : 0;
}

template <class Object, class Field>
int64_t compute_offset(const Object& object, const Field* field) {
  return reinterpret_cast<const char*>(field) - reinterpret_cast<const char*>(&object);
}

}  // namespace

Frame::Frame(ExecutionState& execution_state, Value* register_file,
             const InstructionStub* all_stubs)
    : state(&execution_state),
      registers(register_file),
      stubs(all_stubs),
      call_handler(run_stub),
      reserve_bytes(reserve_arena_bytes),
      grow_list(reserve_list_item),
      reserve_pair(reserve_output_pair),
      are_bytes_equal(compare_bytes) {}

std::map<std::string, int64_t> get_layout() {
  const ExecutionState state(0);
  const Arena::Cursor& arena = state.memory.cursor();
  const InstructionStub stub;
  return {
      {"state.next_pair", compute_offset(state, &state.next_pair)},
      {"state.record_pairs", compute_offset(state, &state.record_pairs)},
      {"state.batch_end", compute_offset(state, &state.batch_end)},
      {"state.capacity_end", compute_offset(state, &state.capacity_end)},
      {"state.record", compute_offset(state, &state.record)},
      {"state.records_end", compute_offset(state, &state.records_end)},
      {"state.has_side_effects", compute_offset(state, &state.has_side_effects)},
      {"state.uncopied_tags", compute_offset(state, &state.uncopied_tags.end)},
      {"state.arena_start", compute_offset(state, &arena.start)},
      {"state.arena_next", compute_offset(state, &arena.next)},
      {"state.arena_end", compute_offset(state, &arena.end)},
      {"state.arena_earlier_bytes", compute_offset(state, &arena.earlier_chunk_bytes)},
      {"frame.state", offsetof(Frame, state)},
      {"frame.registers", offsetof(Frame, registers)},
      {"frame.stubs", offsetof(Frame, stubs)},
      {"frame.budget", offsetof(Frame, budget)},
      {"frame.columns", offsetof(Frame, columns)},
      {"frame.first_key", offsetof(Frame, first_key)},
      {"frame.row", offsetof(Frame, row)},
      {"frame.row_end", offsetof(Frame, row_end)},
      {"frame.call_handler", offsetof(Frame, call_handler)},
      {"frame.reserve_bytes", offsetof(Frame, reserve_bytes)},
      {"frame.grow_list", offsetof(Frame, grow_list)},
      {"frame.reserve_pair", offsetof(Frame, reserve_pair)},
      {"frame.are_bytes_equal", offsetof(Frame, are_bytes_equal)},
      {"column.cells", offsetof(ColumnView, cells)},
      {"column.validity", offsetof(ColumnView, validity)},
      {"column.values", offsetof(ColumnView, values)},
      {"column.data", offsetof(ColumnView, data)},
      {"column.offset", offsetof(ColumnView, offset)},
      {"column_bytes", sizeof(ColumnView)},
      {"list.items", offsetof(List, items)},
      {"list.size", offsetof(List, size)},
      {"list.capacity", offsetof(List, capacity)},
      {"list_bytes", sizeof(List)},
      {"dict.size", offsetof(Dict, size)},
      {"stub.float_function", compute_offset(stub, &stub.float_function)},
      {"stub_bytes", sizeof(InstructionStub)},
      {"outcome.next", static_cast<int64_t>(Outcome::Next)},
      {"outcome.target", static_cast<int64_t>(Outcome::Target)},
      {"outcome.slow_path", static_cast<int64_t>(Outcome::SlowPath)},
      {"outcome.exception_handler", static_cast<int64_t>(Outcome::ExceptionHandler)},
      {"exit.finished", kExitFinished},
      {"exit.fallback", kExitFallback},
      {"ascii_flag", Value::make_str({}, true).header() ^ Value::make_str({}, false).header()},
      {"batch_arena_bytes", kBatchArenaBytes},
      {"heartbeat_iterations", kHeartbeatIterations},
      {"max_decimal_digits", Decimal::kMaxDigits},
      {"max_decimal_scale", Decimal::kMaxScale},
  };
}

MachineCode::MachineCode(std::string_view image) : size_(image.size()) {
  void* address = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) return;
  auto* start = static_cast<char*>(address);
  __builtin___clear_cache(start, std::ranges::copy(image, start).out);
  if (mprotect(address, size_, PROT_READ | PROT_EXEC) == 0) {
    address_ = address;
  } else {
    munmap(address, size_);
  }
}

MachineCode::~MachineCode() {
  if (is_mapped()) munmap(address_, size_);
}

int32_t MachineCode::run(Frame& frame) const {
  std::exception_ptr exception;
  frame.exception = &exception;
  const int32_t exit_code = reinterpret_cast<int32_t (*)(Frame&)>(address_)(frame);
  frame.exception = nullptr;
  if (exception) std::rethrow_exception(exception);
  if (frame.budget <= 0 && exit_code == kExitFinished) {
    frame.budget = kHeartbeatIterations;
    frame.state->python->report_progress();
  }
  return exit_code;
}

}  // namespace mrfast::vm
