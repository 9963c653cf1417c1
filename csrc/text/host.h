// The interface from text processing to Python, implemented in csrc/bindings/text_host.cpp. Callers
// cache the results. Call the TextHost only from the thread that runs the task.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/regex/regex_runs.h"

namespace mrfast {

class TextHost {
 public:
  struct CharacterInfo {
    uint16_t properties = 0;
    std::vector<std::string> mappings;  // indexed by unicode::Case; empty if all are identities
  };

  struct PatternInfo {
    uint32_t group_count = 0;
    std::vector<std::pair<std::string, uint32_t>> group_names;
    std::optional<RegexRuns> runs;
  };

  virtual ~TextHost() = default;
  virtual CharacterInfo get_character_info(char32_t code_point) = 0;
  // Returns nullopt if `pattern` is invalid or only CPython can match it exactly.
  virtual std::optional<PatternInfo> analyze_pattern(std::string_view pattern, int flags) = 0;
  // Translates a pattern that analyze_pattern() accepted to PCRE2 syntax, for subjects whose code
  // points are all below `limit`.
  virtual std::string translate_pattern(std::string_view pattern, int flags, char32_t limit) = 0;

  // The process-wide instance, which the bindings install on import.
  static TextHost*& get_instance() {
    static TextHost* host = nullptr;
    return host;
  }
};

}  // namespace mrfast
