// Instructions that move values, jump, handle exceptions, call CPython and end a record.

#include <vector>

#include "vm/builtin.h"
#include "vm/execution_state.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

const Instruction* move_register(const Instruction* instruction, Context& context) {
  *instruction->out = *instruction->operands[0];
  return dispatch_next(instruction, context);
}

Value get_first_operand(Call call) { return call[0]; }

const Instruction* take_jump(const Instruction* instruction, Context& context) {
  return dispatch_target(instruction, context);
}

LaneResult jump_in_lanes(const Instruction* /*instruction*/, LaneMask lanes, Context& /*context*/) {
  return {.branch_taken = lanes};
}

const Instruction* stop_for_fallback(const Instruction* /*instruction*/, Context& /*context*/) {
  return nullptr;
}

Value to_bool(Call call) {
  const Tristate truth_value = test_truth(call[0]);
  if (truth_value != Tristate::Unknown) return Value::make_bool(truth_value == Tristate::True);
  return call.has_argument(0) ? take_slow_path() : Value::make_bool(false);
}

Value is_bound(Call call) { return Value::make_bool(call.has_argument(0)); }

// Operands: a bit mask of the native exceptions that the except clause catches, and its classes.
Value match_exception(Call call) {
  const Context& context = call.context();
  if (context.last_exception == Failure::PythonException) {
    return Value::make_bool(context.python->matches_exception(call[1]));
  }
  return Value::make_bool((call[0].as_int() >> static_cast<int>(context.last_exception) & 1) != 0);
}

const Instruction* raise_exception(const Instruction* instruction, Context& context) {
  return context.handle_failure(instruction, get_failure(*instruction->operands[0]));
}

const Instruction* reraise_exception(const Instruction* instruction, Context& /*context*/) {
  return instruction->exception_handler;
}

struct ArgumentBuffer : CallSiteState {
  std::vector<Value> values;
};

// Operands: the function or method name, the keyword names, then the arguments.
Value call_cpython(Call call) {
  std::vector<Value>& arguments = call.site_state<ArgumentBuffer>().values;
  arguments.resize(call.size() - 2);
  for (size_t index = 2; index < call.size(); ++index) arguments[index - 2] = call[index];
  return get_state(call.context())
      .enter_cpython()
      .call_function(call[0], arguments, call[1], call.arena());
}

struct CounterCache : CallSiteState {
  Counters::Counter* last_counter = nullptr;
};

Value increment_counter(Call call) {
  if (!call[0].is(Tag::Str) || !call[1].is(Tag::Int)) return fall_back();
  ExecutionState& state = get_state(call.context());
  Counters::Counter*& counter = call.site_state<CounterCache>().last_counter;
  if (counter == nullptr || counter->name != call[0].text()) {
    counter = &state.counters.get_or_create(call[0].text());
  }
  state.has_side_effects = true;
  ++state.progress_event_count;
  return state.counters.add_pending(*counter, call[1].as_int()) ? Value::make_none() : fall_back();
}

Value record_progress(Call call) {
  ++get_state(call.context()).progress_event_count;
  return Value::make_none();
}

const Instruction* end_group(const Instruction* /*instruction*/, Context& context) {
  get_state(context).is_finished = true;
  return nullptr;
}

// Loads the next record and restarts at `target`, unless the VM must first commit, flush or copy
// arguments. `out` is the first of the mapper's two parameter registers.
const Instruction* end_record(const Instruction* instruction, Context& context) {
  ExecutionState& state = get_state(context);
  const Pair* record = state.record + 1;
  if (record == state.records_end || state.has_side_effects || state.is_batch_full() ||
      !is_primitive(record->key.tag()) || !state.uncopied_tags.contains(record->value.tag()))
      [[unlikely]] {
    return end_group(instruction, context);
  }
  state.record = record;
  state.record_pairs = state.next_pair;
  Value* parameters = instruction->out;
  parameters[0] = record->key;
  parameters[1] = record->value;
  return instruction->target;
}

const BuiltinTable kBuiltins{
    make_instruction("vm.move", move_register)
        .with_lane_handler(run_in_lanes<get_first_operand>)
        .with_effects(kIsPure | kPreservesInts),
    make_instruction("vm.jump", take_jump)
        .with_effects(kIsTerminator | kIsPure)
        .with_lane_handler(jump_in_lanes),
    make_instruction("vm.fallback", stop_for_fallback).with_effects(kIsTerminator | kIsScalarOnly),
    make_instruction("vm.raise", raise_exception).with_effects(kIsTerminator | kIsScalarOnly),
    make_instruction("vm.reraise", reraise_exception).with_effects(kIsTerminator | kIsScalarOnly),
    make_instruction("vm.end_group", end_group)
        .with_effects(kIsTerminator | kEndsRecord | kIsScalarOnly),
    make_instruction("vm.end_record", end_record).with_effects(kIsTerminator | kEndsRecord),
    make_vectorized_predicate<to_bool>("bool", "value=, /").with_effects(kIsPure),
    make_predicate<is_bound>("vm.is_bound", ""),
    make_predicate<match_exception>("vm.match_exception", ""),
    make_builtin<call_cpython>("vm.call", "", make_site_state<ArgumentBuffer>)
        .with_effects(kIsScalarOnly),
    make_builtin<increment_counter>("vm.count", "", make_site_state<CounterCache>)
        .with_effects(kIsScalarOnly),
    make_builtin<record_progress>("vm.progress", ""),
};

}  // namespace
}  // namespace mrfast::vm
