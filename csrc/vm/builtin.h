// How to implement a Python operation natively. Each file of csrc/vm/builtins/ covers one subject
// and ends with a BuiltinTable, whose constructor registers the entries:
//
//   Value str_zfill(Call call) {
//     if (!call[0].is(Tag::Str) || !call[1].is(Tag::Int)) return take_slow_path();
//     ...
//     return Value::make_str({buffer, size}, call[0].is_ascii());
//   }
//   const BuiltinTable kBuiltins{make_builtin<str_zfill>(".zfill", "self, width, /")};
//
// A builtin implements the common case and the common exceptions. It returns a result,
// make_failure(...) or take_slow_path(), and must have no side effect unless it returns a result.
// After take_slow_path() the VM tries the next entry of the same name, and finally calls CPython on
// the same arguments, which produces the exact value or exception. An argument can have any tag, so
// check every tag. The function is inlined into its handler: move rare paths to [[gnu::noinline]]
// functions that take the Call by value.
//
// Names
//   "int", "format"          a function of `builtins`; an f-string field is format(value, spec)
//                            after str, repr or ascii, with the spec omitted if it has none
//   "math.log", "re.sub"     a function or class of the standard library, by its public module,
//                            regardless of how the job imports it
//   "datetime.date.fromisoformat"   a class or static method, without the class as an argument
//   "operator.mod"           an operator, such as `%`; "operator.getitem" is `a[b]`
//   ".split"                 a method of any value, which is argument 0
//   "re.Pattern.match"       a method of a constant Object of that class, which is argument 0
//   "@year"                  an attribute of argument 0
// mrfast/compiler/library.py lists the operations for which the slow path may call CPython. For any
// other operation, take_slow_path() makes the whole record fall back.
//
// Parameters are written as in a def: "self, sep=, maxsplit=", "text, /, *, strict=", "self,
// *rest". Keyword arguments are passed by position, and an omitted argument is Tag::Missing. With
// "**names" last, the keyword values follow the other arguments, and the last operand is a constant
// Tuple of their names. "[items]" marks an iterable that CPython exhausts before any other effect:
// a generator passed for it is materialized as a List. The compiler skips an entry whose parameters
// do not match the call.
//
// Constants (literals, globals, string.punctuation, a translate table) are passed like any other
// value. A constant whose type has no tag, such as a re.Pattern, is a Tag::Object.
//
// Files: operators, comparisons, subscripts, lists, dicts, sets, sorting and sums implement the
// core language, including len and slices. The other files each cover a library subject: str and
// bytes methods, int() and float(), formatting and round(), re, json, csv, dates, math.
//
// A VM-internal type, such as Tag::Match, is a tag in value/tag.h and a Value::make_pointer() into
// the arena. Add entries for its methods and operators; any other use of such a value makes the
// record fall back.
#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/simd.h"
#include "vm/instruction.h"
#include "vm/objects/containers.h"

namespace mrfast::vm {

// The arguments of one builtin call. Strings are padded, and all values stay valid for the record.
class Call {
 public:
  Call(const Instruction* instruction, Context& context, size_t lane = 0)
      : instruction_(instruction), context_(&context), lane_(lane) {}

  size_t size() const { return instruction_->operand_count; }
  Value operator[](size_t index) const { return instruction_->operands[index][lane_]; }
  bool has_argument(size_t index) const { return !(*this)[index].is(Tag::Missing); }

  // The arena for results. The arena throws ArenaFull at the task's memory limit, and the record
  // falls back.
  Arena& arena() const { return *context_->arena; }
  Context& context() const { return *context_; }

  // The state that the entry's PrepareFunction created for this call site.
  template <class T>
  T& site_state() const {
    return *static_cast<T*>(instruction_->site_state);
  }

  // Returns the items of the iterable argument `index` as a Tuple or List, which may be the
  // argument itself, or a Failure for the caller to return. This exhausts an iterator, so
  // afterwards the builtin must use fall_back() instead of take_slow_path(), unless the parameter
  // is marked "[items]".
  Value to_sequence(size_t index) const { return as_sequence((*this)[index], *context_); }

  // Returns the register of operand `index`, for an instruction that has several results. Its
  // entry must declare them with Builtin::with_outputs().
  Value& get_register(size_t index) const { return instruction_->operands[index][lane_]; }

 private:
  const Instruction* instruction_;
  Context* context_;
  size_t lane_;
};

// The template argument for a builtin that has no native implementation of its uncommon cases.
inline Value always_take_slow_path(Call /*call*/) { return take_slow_path(); }

// The link-time information about a call site, for a PrepareFunction.
class CallSiteInfo {
 public:
  CallSiteInfo(std::span<const Value* const> constants, CPythonRuntime& python)
      : constants_(constants), python_(&python) {}

  size_t argument_count() const { return constants_.size(); }

  // Returns argument `index` if it is constant (Tag::Missing if omitted), or else null. The value
  // lives as long as the call site.
  const Value* get_constant(size_t index) const { return constants_[index]; }

  // Calls a Python function, such as ("builtins", "getattr", {pattern, name}) or a helper in
  // the mrfast package. The result lives as long as the call site, and is a Failure if the function
  // raised.
  Value call_python(const char* module, const char* function,
                    std::initializer_list<Value> arguments) const {
    return python_->call_at_link_time(module, function, {arguments.begin(), arguments.size()});
  }

 private:
  std::span<const Value* const> constants_;
  CPythonRuntime* python_;
};

// Creates a call site's state: a compiled regex, a parsed format, an empty cache. A null result
// disables the entry at this call site, at no cost per record.
using PrepareFunction = std::unique_ptr<CallSiteState> (*)(const CallSiteInfo&);

template <class T>
std::unique_ptr<CallSiteState> make_site_state(const CallSiteInfo& /*call_site*/) {
  return std::make_unique<T>();
}

// The properties of an opcode that the compiler's analyses read, as a bit mask. They describe the
// operation including its slow path, so one entry declares them for all entries of the same name.
// kEffectNames lists them for mrfast/compiler/ir/opcodes.py.
enum Effect : uint16_t {
  kIsTerminator = 1 << 0,  // the instruction never continues with the next instruction
  kEndsRecord = 1 << 1,
  kReadsOutputs = 1 << 2,  // the instruction updates its output operands in place
  kMovesObjects = 1 << 3,  // the instruction can run the garbage collector of a streaming group
  kEmits = 1 << 4,         // the instruction yields pairs
  kIsScalarOnly = 1 << 5,  // a record that reaches the instruction cannot run in lanes
  // An entry must declare each of the next three effects that applies, or an analysis is unsound.
  kMutatesFirstOperand = 1 << 6,
  kIsInPlace = 1 << 7,       // the opcode mutates and returns its first operand if that is mutable
  kInsertsDefault = 1 << 8,  // the opcode adds a missing key if its first operand is a defaultdict
  // The remaining effects are optional, and enable optimizations.
  kIsPure = 1 << 9,  // the opcode neither mutates an operand nor depends on a set's order
  kReturnsNewObject = 1 << 10,  // mutating the result cannot change an existing object
  kReturnsItem = 1 << 11,       // the result is an item of the first operand
  kReturnsInt = 1 << 12,        // the result is an int of any size
  kPreservesInts = 1 << 13,     // the result is an int if all operands are ints
  kHashesKeys = 1 << 14,        // the opcode looks up keys if its first operand is a hash table
};

inline constexpr std::pair<const char*, Effect> kEffectNames[] = {
    {"is_terminator", kIsTerminator},
    {"ends_record", kEndsRecord},
    {"reads_outputs", kReadsOutputs},
    {"moves_objects", kMovesObjects},
    {"emits", kEmits},
    {"is_scalar_only", kIsScalarOnly},
    {"mutates_first_operand", kMutatesFirstOperand},
    {"is_in_place", kIsInPlace},
    {"inserts_default", kInsertsDefault},
    {"is_pure", kIsPure},
    {"returns_new_object", kReturnsNewObject},
    {"returns_item", kReturnsItem},
    {"returns_int", kReturnsInt},
    {"preserves_ints", kPreservesInts},
    {"hashes_keys", kHashesKeys},
};

// Computes a builtin on floats; a unary builtin ignores the second argument. The result is valid
// only if the result and the arguments are finite.
using FloatFunction = double (*)(double, double);

struct Builtin {
  std::string_view name;
  std::string_view parameters;
  Handler handler = nullptr;
  Handler branch_handler = nullptr;  // branches on the result instead of storing it
  PrepareFunction prepare = nullptr;
  LaneHandler lane_handler = nullptr;  // lane handlers are optional optimizations
  LaneHandler lane_branch_handler = nullptr;
  int rank = 0;  // among entries of one name, the lowest rank is tried first
  uint16_t effects = 0;
  // Bit i is set if this entry can return tag i; 0 if unknown. A slow path can return any tag.
  uint32_t result_tags = 0;
  // The builtin writes its operands from this index on; -1 if it writes none.
  int first_output = -1;
  FloatFunction float_function = nullptr;  // machine code calls this function directly

  // Returns how many of its `operand_count` operands the builtin reads; the inputs come first.
  size_t count_inputs(size_t operand_count) const {
    return first_output < 0 || (effects & kReadsOutputs) != 0 ? operand_count : first_output;
  }

  Builtin with_effects(unsigned added_effects) const noexcept {
    Builtin entry = *this;
    entry.effects |= added_effects;
    return entry;
  }

  Builtin with_result(std::same_as<Tag> auto... tags) const noexcept {
    Builtin entry = *this;
    entry.result_tags = ((1U << static_cast<int>(tags)) | ...);
    return entry;
  }

  Builtin with_outputs(int first_operand) const noexcept {
    Builtin entry = *this;
    entry.first_output = first_operand;
    return entry;
  }

  Builtin with_float_function(FloatFunction function) const noexcept {
    Builtin entry = *this;
    entry.float_function = function;
    return entry;
  }

  // Returns a copy that is tried after the other entries of the same name. Use it for less common
  // receiver types, such as datetime's replace or Match's getitem.
  Builtin with_lower_priority() const noexcept {
    Builtin entry = *this;
    ++entry.rank;
    return entry;
  }

  Builtin with_lane_handler(LaneHandler vectorized_handler) const noexcept {
    Builtin entry = *this;
    entry.lane_handler = vectorized_handler;
    return entry;
  }
};

template <Value (*Function)(Call)>
const Instruction* run_builtin(const Instruction* instruction, Context& context) {
  const Value result = Function(Call(instruction, context));
  if (is_failure(result)) [[unlikely]]
    return context.handle_failure(instruction, get_failure(result));
  *instruction->out = result;
  return dispatch_next(instruction, context);
}

template <Value (*Function)(Call)>
const Instruction* branch_on_builtin(const Instruction* instruction, Context& context) {
  const Value result = Function(Call(instruction, context));
  if (is_failure(result)) [[unlikely]]
    return context.handle_failure(instruction, get_failure(result));
  if ((result.as_int() != 0) == instruction->jump_when) {
    return dispatch_target(instruction, context);
  }
  return dispatch_next(instruction, context);
}

template <Value (*Function)(Call)>
Builtin make_builtin(std::string_view name, std::string_view parameters,
                     PrepareFunction prepare = nullptr) noexcept {
  return {name, parameters, run_builtin<Function>, nullptr, prepare};
}

// Defines a builtin whose result is always a Bool, so that it can be fused with a branch.
template <Value (*Function)(Call)>
Builtin make_predicate(std::string_view name, std::string_view parameters,
                       PrepareFunction prepare = nullptr) noexcept {
  const Builtin entry{name, parameters, run_builtin<Function>, branch_on_builtin<Function>,
                      prepare};
  return entry.with_result(Tag::Bool);
}

// Calls `handle_lane(lane)` for each set bit of `lanes`, and returns the mask of the lanes for
// which it returned false.
template <class LaneFunction>
[[gnu::always_inline]] inline LaneMask for_each_lane(LaneMask lanes, LaneFunction handle_lane) {
  LaneMask unhandled = 0;
  for (; lanes != 0; lanes &= lanes - 1) {
    if (!handle_lane(simd::find_first_bit(lanes))) [[unlikely]]
      unhandled |= lanes & (0 - lanes);
  }
  return unhandled;
}

template <Value (*FastPath)(Call)>
[[gnu::flatten]] LaneResult run_in_lanes(const Instruction* instruction, LaneMask lanes,
                                         Context& context) {
  return {for_each_lane(lanes, [&, out = instruction->out] [[gnu::flatten]] (size_t lane) {
    const Value result = FastPath(Call(instruction, context, lane));
    if (is_failure(result)) return false;
    out[lane] = result;
    return true;
  })};
}

template <Value (*FastPath)(Call)>
[[gnu::flatten]] LaneResult branch_in_lanes(const Instruction* instruction, LaneMask lanes,
                                            Context& context) {
  LaneMask true_lanes = 0;
  const LaneMask unhandled = for_each_lane(lanes, [&] [[gnu::flatten]] (size_t lane) {
    const Value result = FastPath(Call(instruction, context, lane));
    if (is_failure(result)) return false;
    true_lanes |= static_cast<LaneMask>(result.as_int()) << lane;
    return true;
  });
  return {unhandled, instruction->jump_when ? true_lanes : lanes & ~unhandled & ~true_lanes};
}

// Defines a builtin that is short and frequent enough to be inlined into a loop over lanes as well.
// `FastPath` returns the same result as `Function` or take_slow_path(), and is fastest if it makes
// no calls.
template <Value (*Function)(Call), Value (*FastPath)(Call) = Function>
Builtin make_vectorized(std::string_view name, std::string_view parameters) noexcept {
  return make_builtin<Function>(name, parameters).with_lane_handler(run_in_lanes<FastPath>);
}

// Like make_vectorized(), for a predicate. `FastPath` should not branch on its result.
template <Value (*Function)(Call), Value (*FastPath)(Call) = Function>
Builtin make_vectorized_predicate(std::string_view name, std::string_view parameters) noexcept {
  Builtin entry = make_predicate<Function>(name, parameters);
  entry.lane_branch_handler = branch_in_lanes<FastPath>;
  return entry;
}

// Defines a VM instruction with a custom handler. Only the compiler refers to its name.
inline Builtin make_instruction(std::string_view name, Handler handler) noexcept {
  return {name, "", handler};
}

// The registry of all builtins. A static instance appends its entries when the module is loaded.
class BuiltinTable {
 public:
  BuiltinTable(std::initializer_list<Builtin> entries) noexcept {
    get_entries().insert(get_entries().end(), entries.begin(), entries.end());
  }

  static std::vector<Builtin>& get_entries() {
    static std::vector<Builtin> entries;
    return entries;
  }
};

}  // namespace mrfast::vm
