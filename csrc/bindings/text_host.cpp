// Implements text/host.h with mrfast._native.callbacks.characters and
// mrfast._native.callbacks.patterns.

#include <pybind11/stl.h>

#include "bindings/module.h"
#include "text/host.h"

namespace mrfast {
namespace {

template <class Result, class... Arguments>
Result call_callback(const char* module, const char* function, const Arguments&... arguments) {
  return call_python([&] {
    return py::module_::import(module).attr(function)(arguments...).template cast<Result>();
  });
}

RegexRuns read_regex_plan(const py::handle plan) {
  using Step = std::tuple<std::string, uint32_t, uint32_t, std::string>;
  RegexRuns runs;
  for (const auto& [members, min_count, max_count, literal] :
       plan.attr("steps").cast<std::vector<Step>>()) {
    runs.add_step(members, min_count, max_count, literal);
  }
  using Mark = std::pair<uint32_t, uint32_t>;
  for (const auto& [position_index, offset] : plan.attr("marks").cast<std::vector<Mark>>()) {
    runs.marks.push_back({position_index, offset});
  }
  runs.first_bytes = AsciiSet(plan.attr("first_bytes").cast<std::string>());
  runs.is_start_anchored = plan.attr("is_start_anchored").cast<bool>();
  runs.is_end_anchored = plan.attr("is_end_anchored").cast<bool>();
  runs.is_failure_final = plan.attr("is_failure_final").cast<bool>();
  runs.is_single_run = plan.attr("is_single_run").cast<bool>();
  return runs;
}

class PythonTextHost final : public TextHost {
 public:
  CharacterInfo get_character_info(char32_t code_point) override {
    auto [properties, mappings] = call_callback<std::pair<uint16_t, std::vector<std::string>>>(
        "mrfast._native.callbacks.characters", "get_character_info",
        static_cast<uint32_t>(code_point));
    return {properties, std::move(mappings)};
  }

  std::optional<PatternInfo> analyze_pattern(std::string_view pattern, int flags) override {
    using Names = decltype(PatternInfo::group_names);
    auto analysis = call_callback<std::optional<std::tuple<uint32_t, Names, py::object>>>(
        kPatternsModule, "analyze_pattern", to_py_object(Value::make_str(pattern, false)), flags);
    if (!analysis) return std::nullopt;
    auto& [group_count, names, plan] = *analysis;
    return PatternInfo{group_count, std::move(names),
                       plan.is_none() ? std::nullopt : std::optional(read_regex_plan(plan))};
  }

  std::string translate_pattern(std::string_view pattern, int flags, char32_t limit) override {
    return call_callback<std::string>(kPatternsModule, "translate_pattern",
                                      to_py_object(Value::make_str(pattern, false)), flags,
                                      static_cast<uint32_t>(limit));
  }

 private:
  static constexpr const char* kPatternsModule = "mrfast._native.callbacks.patterns";
};

}  // namespace

void install_text_host() {
  static PythonTextHost host;
  TextHost::get_instance() = &host;
}

}  // namespace mrfast
