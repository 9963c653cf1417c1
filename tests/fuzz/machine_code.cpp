// Runs a mapper's machine code in the real VM, without CPython. Its driver is
// tests/compiler/jit/cross_architecture.py.
//
// Standard input has whitespace-separated tokens: the layout that the code assumes, the image, the
// program, and then the records. Standard output has a line for each record: the tier in which it
// finished, and its pairs. Bytes are "x" and hexadecimal digits. A value is its tag, and then its
// bytes, its item count and items, or its size and bits.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "vm/vm.h"

namespace mrfast::vm {
namespace {

constexpr size_t kMemoryLimit = size_t{64} << 20;

template <class T>
T read_token() {
  T token{};
  if (!(std::cin >> token)) throw std::runtime_error("the input is malformed");
  return token;
}

std::string read_bytes() {
  const auto digits = read_token<std::string>();
  std::string bytes;
  for (size_t index = 1; index < digits.size(); index += 2) {
    bytes.push_back(static_cast<char>(std::stoi(digits.substr(index, 2), nullptr, 16)));
  }
  return bytes;
}

Value read_value(Arena& arena) {
  const auto tag = static_cast<Tag>(read_token<int>());
  if (tag == Tag::Str || tag == Tag::Bytes) {
    const std::string_view text = arena.copy_string(read_bytes());
    const bool is_ascii = std::ranges::all_of(text, [](uint8_t byte) { return byte < 0x80; });
    return tag == Tag::Str ? Value::make_str(text, is_ascii) : Value::make_bytes(text);
  }
  const auto size = read_token<uint32_t>();
  if (tag != Tag::Tuple && tag != Tag::List) {
    return Value::make_scalar(tag, read_token<int64_t>(), size);
  }
  List* list = arena.allocate_list(size);
  for (Value& item : std::span(list->items, size)) item = read_value(arena);
  return tag == Tag::List ? Value::make_container(list) : Value::make_tuple(list->items, size);
}

void write_value(std::ostream& out, Value value) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  out << ' ' << static_cast<int>(value.tag()) << ' ';
  if (value.is(Tag::Str) || value.is(Tag::Bytes)) {
    out << 'x';
    for (const uint8_t byte : value.text()) out << kHexDigits[byte >> 4] << kHexDigits[byte & 15];
  } else if (is_sequence(value)) {
    out << value.items().size();
    for (const Value& item : value.items()) write_value(out, item);
  } else {
    const bool is_nan = value.is(Tag::Float) && std::isnan(value.as_float());
    out << value.size() << ' ' << (is_nan ? -1 : value.as_int());
  }
}

void check_layout() {
  std::map<std::string, int64_t> layout;
  for (auto count = read_token<size_t>(); count > 0; --count) {
    const auto name = read_token<std::string>();
    layout[name] = read_token<int64_t>();
  }
  if (layout != get_layout()) throw std::runtime_error("the layout differs from the host's");
}

// An opcode's index depends on the link order, so the input has its name, parameters and rank.
InstructionSpec read_instruction() {
  const std::tuple opcode{read_token<std::string>(), read_bytes(), read_token<int>()};
  const std::vector<Builtin>& builtins = BuiltinTable::get_entries();
  auto builtin = std::ranges::find_if(builtins, [&](const Builtin& entry) {
    return std::tie(entry.name, entry.parameters, entry.rank) == opcode;
  });
  // The overloads for regular expression matches are not linked.
  if (builtin == builtins.end())
    builtin = std::ranges::find(builtins, "vm.fallback", &Builtin::name);
  InstructionSpec spec;
  spec.builtin_index = builtin - builtins.begin();
  spec.out = read_token<size_t>();
  spec.operands.resize(read_token<size_t>());
  std::ranges::generate(spec.operands, read_token<size_t>);
  spec.target = read_token<int>();
  spec.jump_when = read_token<bool>();
  spec.slow_path = read_token<int>();
  spec.exception_handler = read_token<int>();
  return spec;
}

// Makes each record that needs CPython fall back.
class AbsentRuntime final : public CPythonRuntime {
 public:
  Value call_function(Value /*function*/, std::span<const Value> /*arguments*/, Value /*keywords*/,
                      Arena& /*arena*/) override {
    return fall_back();
  }
  bool matches_exception(Value /*classes*/) override { return false; }
  Value call_at_link_time(const char* /*module*/, const char* function,
                          std::span<const Value> /*arguments*/) override {
    return std::string_view(function) == "are_decimals_exact" ? Value::make_bool(true)
                                                              : fall_back();
  }
  Value to_list(Value /*iterable*/, Arena& /*arena*/) override { return fall_back(); }
  Value unpickle_value(Value /*opaque*/, Arena& /*arena*/) override { return fall_back(); }
  Value pickle_value(Value /*value*/, Arena& /*arena*/) override { return fall_back(); }
  void release_objects(std::span<const Value> /*live*/) override {}
  bool check_guards() override { return true; }
  void add_to_counter(std::string_view /*name*/, int64_t /*amount*/) override {}
  void report_progress() override {}
  uint64_t update_tier() override { return UINT64_MAX; }
};

class TextSink final : public Sink {
 public:
  void write(std::span<const Pair> pairs) override {
    for (const Pair& pair : pairs) {
      const std::array<Value, 2> items{pair.key, pair.value};
      write_value(text_, Value::make_tuple(items.data(), items.size()));
    }
  }
  void close() override {}
  std::string take_text() { return std::exchange(text_, {}).str(); }

 private:
  std::ostringstream text_;
};

void run_records() {
  check_layout();
  const std::string image = read_bytes();
  const auto variable_count = read_token<size_t>();
  Arena arena;
  std::vector<Value> constants{make_missing()};
  for (auto count = read_token<size_t>(); count > 0; --count) {
    constants.push_back(read_value(arena));
  }
  std::vector<InstructionSpec> specs(read_token<size_t>());
  std::ranges::generate(specs, read_instruction);

  AbsentRuntime python;
  TextSink sink;
  Emitter emitter(sink);
  Program program(specs, variable_count, constants, python);
  Vm::Options options;
  options.memory_limit = kMemoryLimit;
  Vm vm(program, python, options);
  vm.begin_input(emitter, false, false);
  if (!vm.get_jit_tier().install_code(image, "")) throw std::runtime_error("mprotect failed");

  while (!(std::cin >> std::ws).eof()) {
    const Pair record{Value::make_int(0), read_value(arena)};
    const uint64_t machine_code_count = vm.get_record_counts().machine_code;
    size_t index = 0;
    vm.map_batch({&record, 1}, index);
    const bool is_machine_code = vm.get_record_counts().machine_code > machine_code_count;
    const char* native_tier = is_machine_code ? "machine_code" : "vm";
    std::cout << (index == 0 ? "fallback" : native_tier) << sink.take_text() << '\n';
  }
}

}  // namespace
}  // namespace mrfast::vm

int main() {
  try {
    std::ios::sync_with_stdio(false);
    std::cin.tie(nullptr);
    mrfast::vm::run_records();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
